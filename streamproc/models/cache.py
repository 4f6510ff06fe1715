"""Files that take time to make and are kept between runs."""

import atexit
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

from streamproc import host
from streamproc.disk import write_whole
from streamproc.errors import ModelError

log = logging.getLogger(__name__)

_uncached: dict[Path, Path] = {}  # where a file belongs, and where it went instead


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
    return path if host.file_stamp(path) else None


def store(name: str, data: bytes) -> Path:
    """Save a file in the cache. The write is atomic, so other processes never see part of it."""
    path = host.cache_folder() / "models" / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    except OSError as error:
        log.warning("cannot write to %s (%s): set STREAMPROC_CACHE", path.parent, error.strerror)
        try:
            write_whole(scratch_folder() / name, data)
        except OSError as second:
            raise ModelError(f"there is nowhere to write {name}: {second.strerror}") from None
        _uncached[path] = scratch_folder() / name
    return _uncached.get(path, path)
