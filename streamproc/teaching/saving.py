"""Writing a model, a report or an example, so that no other file is lost and a failure loses nothing."""

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from streamproc.disk import check_writable, private, writing
from streamproc.errors import ArgumentError, SinkError
from streamproc.sources.locations import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from streamproc.teaching.folder import Folder, as_path


class FileKind(NamedTuple):
    """What an output is, and so the only thing that it may replace."""

    name: str
    matches: Callable[[Path], bool]


def checked_output(given: Folder, kind: FileKind, *inputs: Path | None) -> Path:
    """The path, if it can be written, is none of the `inputs`, and is free, empty or of this kind."""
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
        if path.exists() and path.stat().st_size and not kind.matches(path):
            raise ArgumentError(f"{path} exists, and is not {kind.name}: choose another name, or delete it")
    return path


def save(path: Path, data: bytes, *, has_pictures: bool = True) -> None:
    """A file with pictures is private. Any other keeps the permissions of the one that it replaces."""
    with writing(path):
        real = path.resolve()
        partial = real.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with open(partial, "xb", opener=private if has_pictures else None) as file:
                if not has_pictures and real.exists():
                    shutil.copymode(real, partial)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
