"""Writes a model, a report or an example, so that no other file is lost and a failure loses nothing."""

import os
from collections.abc import Callable
from pathlib import Path

from streamproc.disk import check_writable, write_whole, writing
from streamproc.errors import ArgumentError, SinkError
from streamproc.sources.locations import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from streamproc.teaching.folder import Folder, as_path


def checked_output(given: Folder, kind: str, is_kind: Callable[[Path], bool], *inputs: Path | None) -> Path:
    """The path, if it can be written, is none of the `inputs`, and is free, empty or of this `kind`."""
    path = as_path(given)
    with writing(path):
        real = Path(os.path.realpath(path))
        if real.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            raise ArgumentError(f"{path} is named like a picture or a video, and those are never overwritten")
        if real in [each.resolve() for each in inputs if each]:
            raise ArgumentError(f"cannot write {path}: the same command uses that file for something else")
        check_writable(path)
        if path.exists() and not path.is_file():
            raise SinkError(f"cannot write {path}: it is not an ordinary file")
        if path.exists() and path.stat().st_size and not is_kind(path):
            raise ArgumentError(f"{path} exists, and is not {kind}: choose another name, or delete it")
    return path


def save(path: Path, data: bytes, *, has_pictures: bool = True) -> None:
    """A file with pictures is private. Any other keeps the permissions of the one that it replaces."""
    with writing(path):
        write_whole(path, data, is_private=has_pictures)
