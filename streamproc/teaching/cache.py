"""What has been worked out from each example file, kept by the file's content and outside its folder."""

import hashlib
import logging
import sqlite3
import threading
import time
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path

from streamproc import host
from streamproc.disk import make_private_folder
from streamproc.teaching.folder import MAX_FILES

log = logging.getLogger(__name__)

FILE_NAME = "embeddings-v1.sqlite"  # a new layout takes a new name
MAX_BYTES = 512 << 20

_DAY = 86_400


def digest(file: Path) -> bytes:
    """A hash of the file's content. It is read again only if it has changed."""
    return _digest(file, host.version_of(file.stat()))


@lru_cache(maxsize=MAX_FILES)
def _digest(file: Path, version: Hashable) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


class Cache:
    """Bytes by key. Past `limit` bytes, those unused for longest go. Threads and processes may share it.

    With no `path`, or once its file fails, it is kept in memory: teaching never fails for want of a cache.
    """

    def __init__(self, path: Path | None, limit: int = MAX_BYTES) -> None:
        self._path, self._limit, self._lock = path, limit, threading.RLock()
        self._database: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        for value, used in self._run("SELECT value, used FROM entries WHERE key = ?", key):
            if used < time.time() - _DAY:  # seldom, so that reading costs no writing
                self._run("UPDATE entries SET used = ? WHERE key = ?", time.time(), key)
            return bytes(value)
        return None

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            self._run("REPLACE INTO entries VALUES (?, ?, ?)", key, time.time(), value)
            while self._size() > self._limit and self._run(
                "DELETE FROM entries WHERE key = (SELECT key FROM entries ORDER BY used LIMIT 1) RETURNING 1"
            ):
                pass

    def _size(self) -> int:
        pages, free, size = (
            self._run(f"PRAGMA {n}")[0][0] for n in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            try:
                self._database = self._database or _connect(self._path)
                return self._database.execute(statement, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                cause = getattr(error, "strerror", error)
                log.warning(
                    "cannot use the cache %s (%s): delete it, or set STREAMPROC_CACHE", self._path, cause
                )
                self._path, self._database = None, _connect(None)
                return self._database.execute(statement, values).fetchall()


def shared_cache() -> Cache:
    return _cache_at(host.cache_folder() / "teaching" / FILE_NAME)


_cache_at = lru_cache(maxsize=1)(Cache)


def _connect(path: Path | None) -> sqlite3.Connection:
    """The cache holds thumbnails, so it is private. SQLite gives its log the same permissions."""
    if path:
        make_private_folder(path.parent)
        path.touch(0o600)
        path.chmod(0o600)
    database = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    database.executescript(
        """
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = NORMAL;
        CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used REAL, value BLOB);
        CREATE INDEX IF NOT EXISTS by_use ON entries (used);
        """
    )
    return database
