"""Choosing the source for a `uri`. Those that need PyAV or OpenCV are imported only when used."""

import math
import re
import stat
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamproc.errors import ConfigError
from streamproc.sources.base import Source, SourceOptions
from streamproc.sources.files import FileSource
from streamproc.sources.generated import DemoSource, SyntheticSource
from streamproc.sources.locations import IMAGE_SUFFIXES, camera_index, is_mistyped_url, url_scheme
from streamproc.sources.options import TAGS, allow_only
from streamproc.sources.pipes import PipeSource
from streamproc.sources.v4l2.camera import V4L2Source, v4l2_cameras
from streamproc.sources.v4l2.modes import Camera

_CAMERA_OPTIONS = (*TAGS, "size", "format", "fps", "realtime")
_MAY_BE_SECURE = ("http", "https", "rtsps", "rtmps")


def make_source(options: SourceOptions) -> Source:
    """The source that `options` describe, not yet open. An option that cannot apply to it is an error."""
    uri = options.uri
    if options.fps is not None and not 0.001 <= options.fps < math.inf:
        raise ConfigError(f"fps must be a number from 0.001 up, not {options.fps}")
    if options.end is not None and options.end <= (options.start or 0):
        raise ConfigError(f"end ({options.end:g}) must be after start ({options.start or 0:g})")
    if options.recorded is not None and (options.loop or options.realtime):
        if "recorded" not in options.inherited:
            why = "`loop`, which has no end" if options.loop else "`realtime`, which is dated by the clock"
            raise ConfigError(f"`recorded` does not go with {why}: leave out one of them")
        options = replace(options, recorded=None)
    if uri == "" or "\0" in str(uri):
        raise ConfigError("the source must name a camera, a file, a folder or a URL")
    if uri == "demo":
        allow_only(options, "the demo", *TAGS, "fps", "realtime", "loop")
        return DemoSource(options)
    if uri == "synthetic":
        allow_only(options, "the synthetic camera", *_CAMERA_OPTIONS, "loop")
        return SyntheticSource(options)
    if (index := camera_index(uri)) is not None:
        return _numbered_camera(options, index)
    if url_scheme(uri):
        from streamproc.sources.network import NetworkSource

        secure = ("ca", "fingerprint") if url_scheme(uri) in _MAY_BE_SECURE else ()
        if options.substream is not None:
            return _with_substream(options, options.substream, secure)
        dated = ["recorded"] if url_scheme(uri) in ("http", "https") else []
        allow_only(options, "a URL", *TAGS, "fps", "realtime", "loop", "start", "end", *secure, *dated)
        return NetworkSource(options)
    if is_mistyped_url(uri):  # not quoted, since it may hold a password
        raise ConfigError("the source is not a file that exists, nor a URL, which starts like rtsp://")
    return _at_path(options, Path(str(uri)))


def _with_substream(options: SourceOptions, substream: str, secure: tuple[str, ...]) -> Source:
    from streamproc.sources.substream import SubstreamSource

    if not url_scheme(substream):  # not quoted, since it may hold a password
        raise ConfigError("`substream` must be a URL, which starts like rtsp://")
    if substream == options.uri:
        raise ConfigError("`substream` is the same address as the main stream's: give the smaller stream's")
    secure = ("ca", "fingerprint") if url_scheme(substream) in _MAY_BE_SECURE else secure
    allow_only(options, "a camera with a substream", *TAGS, "substream", "fps", "realtime", *secure)
    return SubstreamSource(options)


def _numbered_camera(options: SourceOptions, index: int) -> Source:
    if index < 0:
        raise ConfigError(f"cameras are numbered from 0, so there is no camera {index}")
    if sys.platform == "linux":
        allow_only(options, "a camera", *_CAMERA_OPTIONS)
        return V4L2Source(options, f"/dev/video{index}")
    from streamproc.sources.opencv import OpenCVSource

    allow_only(options, "a camera on this system", "orientation", "size", "fps", "realtime")
    return OpenCVSource(options, index)


def _at_path(options: SourceOptions, path: Path) -> Source:
    mode = 0  # why a path cannot be read is for `open` to say
    with suppress(OSError):
        mode = path.stat().st_mode
    if options.uri == "-" or stat.S_ISFIFO(mode):
        allow_only(options, "a pipe", *TAGS, "raw", "fps", "realtime", "recorded")
        return _dated(PipeSource(options), options)
    if sys.platform == "linux" and (stat.S_ISCHR(mode) or re.match(r"/dev/(video|v4l/by-\w+/)", str(path))):
        allow_only(options, "a camera", *_CAMERA_OPTIONS)
        return V4L2Source(options, str(path))
    if path.suffix.lower() in IMAGE_SUFFIXES and not options.raw:
        allow_only(options, "an image", "orientation", "fps", "realtime", "loop", "recorded")
    kind, own = (
        ("a folder", ["recursive"]) if stat.S_ISDIR(mode) else ("a file", ["start", "end", "recorded"])
    )
    own += [] if mode else ["recursive"]  # a missing path may be meant as a folder
    allow_only(options, kind, *TAGS, "raw", "fps", "realtime", "loop", *own)
    return _dated(FileSource(options), options) if "recorded" in own else FileSource(options)


def _dated(source: Source, options: SourceOptions) -> Source:
    source.recorded = options.recorded
    return source


def list_cameras() -> list[Camera]:
    """The cameras that are attached, with their modes."""
    if sys.platform == "linux":
        return v4l2_cameras()
    from streamproc.sources.opencv import opencv_cameras

    return opencv_cameras()
