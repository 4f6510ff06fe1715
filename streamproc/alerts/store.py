"""The file in which one pipeline's rules and waiting messages outlast the process, and how it is found."""

import json
import logging
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from streamproc.disk import make_private_folder, write_whole
from streamproc.host import state_folder

log = logging.getLogger(__name__)

VERSION = 1
_UNUSED_SECONDS = 180 * 86400  # after which another pipeline's store is deleted
# A commit outlasts `kill -9`. A power cut may undo the last few, each with both its rule's step and message.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4000000;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS rules (id TEXT PRIMARY KEY, signature TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS messages (
    number INTEGER PRIMARY KEY, rule TEXT NOT NULL, destination TEXT NOT NULL, json TEXT NOT NULL,
    copies INTEGER NOT NULL DEFAULT 0, picture BLOB);
CREATE TABLE IF NOT EXISTS silence (until REAL NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Owner:
    """Which pipeline a store belongs to. All but `file` are hashes."""

    file: str | None
    question: str  # of its sources, preprocessing, regions and models
    cameras: list[str]
    destinations: list[str]

    def likeness(self, stored: "Owner") -> int:
        """0 if the store is another pipeline's. Among the rest, more is a better match.

        A file stays the same pipeline through any edit that keeps a camera. Without a file, or once the file
        has moved, it must ask the same question, and still tell one of the same destinations.
        """
        same_question = self.question == stored.question
        shares_destination = not set(self.destinations).isdisjoint(stored.destinations)
        if self.file and self.file == stored.file and not set(self.cameras).isdisjoint(stored.cameras):
            return 2 + 2 * same_question + shares_destination
        moved = bool(self.file and stored.file and not Path(stored.file).exists())
        return same_question and shares_destination and (moved or self.file is stored.file is None)


class Store:
    """It is safe on any thread. One that cannot be opened or written says so in `trouble`, and stops nothing.

    SQLite's exclusive lock keeps other processes out, and ends with the process.
    """

    def __init__(self) -> None:
        self.trouble: str | None = None
        self._connection: sqlite3.Connection | None = None
        self._path: Path | None = None
        self._owner: Owner | None = None
        self._lock = threading.RLock()

    def open(self, owner: Owner) -> bool:
        """Take this pipeline's store, or a new one, and note its owner. Returns whether there is one."""
        folder = state_folder() / "alerts"
        with self._lock, self._reporting():
            if self._connection is None:
                make_private_folder(folder)
                for path in *_candidates(folder, owner), folder / f"{uuid.uuid4().hex}.db":
                    if self._connect(path):
                        break
            if self._path and owner != self._owner:
                stored = json.dumps({"version": VERSION, "owner": asdict(owner)}).encode()
                write_whole(self._path.with_suffix(".json"), stored, is_private=True)
                self._owner = owner
        return self._connection is not None

    def read(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            if self._connection:
                with self._reporting(clears=False):
                    return self._connection.execute(sql, values).fetchall()
        return []

    def write(self, statements: list[tuple[Any, ...]]) -> bool:
        """Run each SQL statement with the values that follow it, all or none. Returns whether it worked."""
        with self._lock:
            if self._connection:
                with self._reporting(), self._connection as connection:
                    for sql, *values in statements:
                        connection.execute(sql, values)
                    connection.commit()
                    return True
        return False

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _connect(self, path: Path) -> bool:
        with suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)  # SQLite gives its log the same permissions
        connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            connection.executescript(_SCHEMA)
        except sqlite3.Error as error:
            connection.close()
            if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                log.error("%s is damaged, so a message may be repeated or lost. The file is kept", path)
                path.with_suffix(".json").unlink(missing_ok=True)
            elif error.sqlite_errorname != "SQLITE_BUSY":  # else another process is running that pipeline
                raise
            return False
        self._connection, self._path = connection, path
        return True

    @contextmanager
    def _reporting(self, clears: bool = True) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            trouble = f"cannot store alerts in {state_folder()} ({cause}), so a restart may lose messages"
            if trouble != self.trouble:
                log.error("%s. STREAMPROC_STATE_DIR names another folder", trouble)
            self.trouble = trouble
        else:
            self.trouble = None if clears else self.trouble


@contextmanager
def skipping_damage() -> Iterator[None]:
    """A row that cannot be understood must not end all alerts, at this start and every later one."""
    try:
        yield
    except (ValueError, TypeError, LookupError):
        log.error("a stored alert is damaged, so a message may be repeated or lost")


def _candidates(folder: Path, owner: Owner) -> list[Path]:
    """The stores that may be this pipeline's, the best first. Each has a JSON file that names its owner."""
    found = []
    for label in folder.glob("*.json"):
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored, path = json.loads(label.read_bytes()), label.with_suffix(".db")
            if stored["version"] == VERSION:
                used = max(each.stat().st_mtime for each in folder.glob(f"{label.stem}.*"))
                if likeness := owner.likeness(Owner(**stored["owner"])):
                    found.append((likeness, used, path))
                elif time.time() - used > _UNUSED_SECONDS:
                    _delete_if_empty(path)
    return [path for *_, path in sorted(found, reverse=True)]


def _delete_if_empty(path: Path) -> None:
    """A store that is in use cannot be read, and so stays."""
    with suppress(sqlite3.Error):
        with closing(sqlite3.connect(path, timeout=0)) as connection:
            waiting = connection.execute("SELECT count(*) FROM messages").fetchone()[0]
        for each in () if waiting else path.parent.glob(f"{path.stem}.*"):
            each.unlink()
