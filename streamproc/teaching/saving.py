"""Writing a model or a page so that a failure leaves the older file as it was."""

import os
import secrets
from pathlib import Path

from streamproc.disk import check_writable, writing
from streamproc.errors import ArgumentError, SinkError
from streamproc.sources.locations import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from streamproc.teaching.folder import Folder, as_path


def checked_output(given: Folder, *inputs: Path | None) -> Path:
    """The path, if a file can be written there and would replace none of the `inputs`, nor a picture."""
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
    return path


def save(path: Path, data: bytes) -> None:
    with writing(path):
        real = path.resolve()
        partial = real.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)
