"""The cache of each example's features. It is keyed by the file's content, and lies outside the folder."""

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
_SIZE = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_DROP_OLDEST = "DELETE FROM entries WHERE key = (SELECT key FROM entries ORDER BY used LIMIT 1) RETURNING 1"


def digest(file: Path) -> bytes:
    """A hash of the file's content. It is read again only if it has changed."""
    return _digest(file, host.file_stamp(file))


@lru_cache(maxsize=MAX_FILES)
def _digest(file: Path, stamp: Hashable) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


class Cache:
    """Stores bytes by key, for any threads and processes. Past `limit`, the least recently used are dropped.

    With no `path`, or once its file fails, it is kept in memory: teaching never fails for want of a cache.
    """

    def __init__(self, path: Path | None, limit: int = MAX_BYTES) -> None:
        self._path, self._limit, self._lock = path, limit, threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        for value, used in self._run("SELECT value, used FROM entries WHERE key = ?", key):
            if used < time.time() - _DAY:  # seldom, so that reading costs no writing
                self._run("UPDATE entries SET used = ? WHERE key = ?", time.time(), key)
            return bytes(value)
        return None

    def put(self, key: bytes, value: bytes) -> None:
        self._run("REPLACE INTO entries VALUES (?, ?, ?)", key, time.time(), value)
        while self._run(_SIZE)[0][0] > self._limit and self._run(_DROP_OLDEST):
            pass

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            try:
                self._database = self._database or _connect(self._path)
                return self._database.execute(statement, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                cause, path = getattr(error, "strerror", error), self._path
                log.warning("cannot use the cache %s (%s): delete it, or set STREAMPROC_CACHE", path, cause)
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
