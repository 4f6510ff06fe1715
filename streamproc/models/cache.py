"""Files that take time to make and are kept between runs."""

import atexit
import logging
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from streamproc import host
from streamproc.errors import ModelError

log = logging.getLogger(__name__)


@cache
def scratch_folder() -> Path:
    """A temporary folder to use when the cache is read-only. It is deleted when the process ends."""
    folder = tempfile.mkdtemp(prefix="streamproc-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def find(name: str) -> Path | None:
    """The file that `store` kept under this name, if there is one."""
    path = host.cache_folder() / "models" / name
    path = _uncached.get(path, path)
    try:
        return path if path.is_file() else None
    except OSError:  # a folder that this user may not enter
        return None


def store(name: str, data: bytes) -> Path:
    """Save a file in the cache. The write is atomic, so other processes never see part of it."""
    path = host.cache_folder() / "models" / name
    try:
        _write(path, data)
    except OSError as error:
        log.warning("cannot write to %s (%s): set STREAMPROC_CACHE", path.parent, error.strerror)
        try:
            _write(scratch_folder() / name, data)
        except OSError as second:
            raise ModelError(f"there is nowhere to write {name}: {second.strerror}") from None
        _uncached[path] = scratch_folder() / name
    return _uncached.get(path, path)


_uncached: dict[Path, Path] = {}  # where a file belongs, and where it went instead


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
