"""Recordings of the picture with its overlay."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamproc import disk
from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import ArgumentError, SinkError
from streamproc.events import Picture
from streamproc.names import slug
from streamproc.settings.section import Section
from streamproc.settings.values import File, Positive
from streamproc.sinks.base import Output, RunContext

if TYPE_CHECKING:
    from streamproc.sinks.video_file import VideoFile

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_LONGEST_GAP = 3600.0  # seconds offline within one file: MP4 cannot hold a frame for many hours
_USUAL_FPS = 30.0


class Record(Section):
    """The video with its overlay."""

    lone = "path"

    path: File
    """The file to write. With several streams, include {stream}, which becomes each one's name."""
    segment: Positive | None = None
    """Start a new file after so many seconds. Each has its start time in its name."""


class RecordSink(Output):
    """Records each stream to `path`, in which `{stream}` stands for its name.

    With `segment`, a new file starts every so many seconds, each with its start time in its name.
    """

    keys = Record

    def __init__(self, keys: Record, run: RunContext) -> None:
        from streamproc.sinks.video_file import CONTAINERS

        super().__init__(keys, run)
        self.name, self._path, self._segment = f"record {keys.path}", keys.path, keys.segment
        self._streams: dict[str, StreamInfo] = {}
        self._recorders: dict[str, _Recorder] = {}
        if self._path.suffix.lower() not in CONTAINERS:
            raise ArgumentError(
                f"cannot record to {self._path}: the name must end in one of {', '.join(CONTAINERS)}"
            )

    def check(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        if len(streams) > 1 and "{stream}" not in str(self._path):
            raise SinkError(f"several streams would record to {self._path}: put {{stream}} in the path")
        for path in map(self._path_of, streams):
            if "{stream}" in str(self._path.parent) and not path.parent.is_dir():
                disk.check_folder(path.parent)
            else:
                disk.check_writable(path)
        return [] if self._segment else [self._path_of(stream) for stream in streams]

    def open(self) -> None:
        self._written = set(self.run.claimed)

    def add_stream(self, stream: StreamInfo) -> None:
        self._streams[stream.name] = stream

    def remove_stream(self, name: str) -> None:
        del self._streams[name]
        if recorder := self._recorders.pop(name, None):
            recorder.finish()

    def watches(self, stream: str) -> bool:
        return True

    def show(self, picture: Picture) -> None:
        from streamproc.images import with_square_pixels

        if (name := picture.stream) not in self._recorders:
            path = self._path_of(name)
            taken = path.resolve() in self._written
            self._recorders[name] = _Recorder(path, self._segment, self._streams[name], taken)
            self._written.add(path.resolve())
        rgb = with_square_pixels(picture.rgb, self._streams[name].pixel_aspect)
        self._recorders[name].add(replace(picture, rgb=rgb))

    def close(self) -> None:
        with ExitStack() as closing:  # one file's failure must not cost the others their ending
            for recorder in self._recorders.values():
                closing.callback(recorder.finish)

    def _path_of(self, stream: str) -> Path:
        return Path(str(self._path).replace("{stream}", slug(stream)))


class _Recorder:
    """One stream's run of files. Nothing is opened before a picture, so a failed start costs nothing."""

    def __init__(self, path: Path, segment: float | None, stream: StreamInfo, taken: bool) -> None:
        self._path, self._segment = path, segment
        self._fps = stream.fps if stream.fps and 0.01 <= stream.fps <= 1000 else _USUAL_FPS
        self._indexed = bool(segment) or not stream.live
        self._live = not stream.repeatable
        self._stamped = bool(segment) or taken  # whether the next file needs a name of its own
        self._file: VideoFile | None = None
        self._failure: str | None = None
        self._retry_at = -math.inf

    def add(self, picture: Picture) -> None:
        if picture.time >= self._retry_at:
            try:
                self._write(picture)
            except SinkError:
                self._retry_at = picture.time + _RETRY_SECONDS
                raise
        if self._failure and self._file and self._file.holds_video:
            log.info("Recording again, to %s", self._file.path)
            self._failure = None
        if self._failure:
            raise SinkError(self._failure)

    def finish(self) -> None:
        if self._file:
            with self._guarded():
                self._file.close()
            self._file = None

    def _write(self, picture: Picture) -> None:
        from streamproc.sinks.video_file import VideoFile

        if self._file and self._is_over(self._file, picture.time):
            self.finish()
        with self._guarded():
            if self._file is None:
                self._file = VideoFile(self._next_path(picture), picture, self._fps, self._indexed)
            self._file.add(picture)

    def _is_over(self, file: "VideoFile", time: float) -> bool:
        length = time - file.start + 1e-6  # a frame that is due on the boundary starts the next file
        return length >= (self._segment or math.inf) or time - file.latest > _LONGEST_GAP

    def _next_path(self, picture: Picture) -> Path:
        path, stamped, self._stamped = self._path, self._stamped, True
        disk.make_private_folder(path.parent)
        kept = path.is_file() and path.stat().st_size and (self._live or disk.is_marked_as_live(path))
        if stamped or kept:
            path = disk.claim(path.parent, f"{path.stem}-", picture.timestamp, path.suffix)
            if not stamped:
                log.info("%s is kept, and this recording goes to %s", self._path, path.name)
        elif not path.exists():
            path.touch(mode=0o600)
        if self._live:
            disk.mark_as_live(path)
        return path

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """On a failure, keep what the file holds and leave the next picture to start another."""
        import av

        try:
            with disk.writing(self._path):
                try:
                    yield
                except av.FFmpegError as error:
                    raise OSError(error.errno, error.strerror) from error
        except SinkError as error:
            if self._file:
                self._file.abandon()
            self._file, self._failure = None, str(error)
            raise
