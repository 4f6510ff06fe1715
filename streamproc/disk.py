"""Writing files: checks beforehand, errors in words, and names made from the time."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from streamproc.errors import DiskError

STAMP_PATTERN = r"\d{8}T\d{6}\.\d{3}Z"
_LIVE_MARK = "user.streamproc.live"  # an extended attribute, which stays with a file when it is moved


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn the system's refusal into one line that names the file and the cause."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
        raise DiskError(f"cannot write {path}: {cause}") from error


def check_writable(path: Path) -> None:
    """Raise DiskError unless this file could be written. Nothing on disk changes."""
    with writing(path):
        if path.is_dir():
            raise DiskError(f"cannot write {path}: it is a folder")
        if path.exists():
            if not os.access(path, os.W_OK):
                raise DiskError(f"cannot write {path}: it is read-only")
        elif not path.parent.exists():
            raise DiskError(f"cannot write {path}: there is no folder {path.parent}")
        else:
            tempfile.TemporaryFile(dir=path.parent).close()


def check_folder(folder: Path) -> None:
    """Raise DiskError unless this folder takes files, or could be made. Nothing on disk changes."""
    with writing(folder):
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        if not nearest.is_dir():
            raise DiskError(f"cannot write in {folder}: {nearest} is not a folder")
        tempfile.TemporaryFile(dir=nearest).close()


def make_private_folder(folder: Path) -> None:
    """Make the folder, and any missing parents, for the owner alone. Existing ones are left as they are."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`, with which a new file can be read by its owner alone."""
    return os.open(path, flags, 0o600)


def write_whole(path: Path, data: bytes, *, is_private: bool = False) -> None:
    """Replace or make a file in one step, so that a crash leaves the old content or the new. Raises OSError.

    A link stays a link. Unless it `is_private`, the file keeps its permissions, and its owner if we may.
    """
    real = path.resolve()
    partial = real.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb", opener=private if is_private else None) as file:
            if not is_private and real.exists():
                shutil.copymode(real, partial)
                with suppress(PermissionError, AttributeError):  # only root may, and Windows has no owners
                    os.chown(partial, real.stat().st_uid, real.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(real)
    finally:
        partial.unlink(missing_ok=True)


def mark_as_live(path: Path) -> None:
    """Note that this file holds what a camera saw, so that a later run on a video does not replace it."""
    with suppress(OSError, AttributeError):  # only Linux has extended attributes, and not on every disk
        os.setxattr(path, _LIVE_MARK, b"1")


def is_marked_as_live(path: Path) -> bool:
    with suppress(OSError, AttributeError):
        return bool(os.getxattr(path, _LIVE_MARK) and path.stat().st_size)
    return False


def stamp(moment: datetime) -> str:
    """A UTC time as a file's name has it, which `STAMP_PATTERN` matches."""
    return f"{moment:%Y%m%dT%H%M%S}.{moment.microsecond // 1000:03}Z"


def free_name(folder: Path, before: str, timestamp: float, after: str) -> Path:
    """A path with a UTC time in its name, or with the next millisecond that no file has."""
    moment = datetime.fromtimestamp(timestamp, UTC)
    while os.path.lexists(path := folder / f"{before}{stamp(moment)}{after}"):
        moment += timedelta(milliseconds=1)
    return path


def claim(folder: Path, before: str, timestamp: float, after: str) -> Path:
    """Make an empty, private file with a `free_name`, so that no other writer can take that name."""
    while True:
        with suppress(FileExistsError):
            (path := free_name(folder, before, timestamp, after)).touch(mode=0o600, exist_ok=False)
            return path
