"""Frames in: cameras, streams, files, pipes and generated pictures. Importing this loads no decoder."""

from streamproc.sources.base import Capture, Offline, Source, SourceOptions, Undecoded
from streamproc.sources.factory import list_cameras, make_source
from streamproc.sources.iterable import IterableSource
from streamproc.sources.locations import is_location, media_files, redact
from streamproc.sources.v4l2.modes import Camera, CameraMode

__all__ = [
    "Camera",
    "CameraMode",
    "Capture",
    "IterableSource",
    "Offline",
    "Source",
    "SourceOptions",
    "Undecoded",
    "is_location",
    "list_cameras",
    "make_source",
    "media_files",
    "redact",
]
