"""Writes a history's database and pictures. A call that raises SinkError may be repeated."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from streamproc.disk import make_private_folder
from streamproc.errors import SinkError
from streamproc.events import Event
from streamproc.history import database
from streamproc.history.file_names import write_new
from streamproc.history.folder import LOCK_NAME, InUseError, lock, make_private
from streamproc.history.retention import MOST_DELETED, Retention, day_of
from streamproc.history.spans import Span
from streamproc.text import OUTAGES, UNKNOWN, to_json


class HistoryWriter:
    def __init__(self, folder: Path, days: float | None, quota_mb: float | None) -> None:
        self._folder, self._limits, self.path = folder, (days, quota_mb), folder / database.FILE_NAME
        self._lock: Connection | None = None
        self._open: tuple[Connection, Retention] | None = None
        self._files: list[tuple[int, int] | None] = []  # which lock file and database it last opened
        self._last_picture: tuple[bytes, str] | None = None  # events of one frame share a file

    def check(self) -> None:
        """Raise unless the database is ours and can be read, or does not exist yet."""
        database.version_of(self.path)

    def reserve(self) -> None:
        """Raise if another pipeline has the history, or else keep others out. Nothing on disk changes."""
        try:
            with database.using(self.path):
                self._lock = lock(self._folder) if (self._folder / LOCK_NAME).exists() else None
        except InUseError:
            raise
        except SinkError:
            pass  # the first write will report it

    def add(self, event: Event, news: bool, camera: str) -> None:
        """A picture is written before its row, so no row ever names half a picture."""
        with self._using() as (connection, retention):
            if connection.execute("SELECT 1 FROM events WHERE id = ?", [event.id]).fetchone():
                return
            jpeg, written, name = event.jpeg(), None, None
            if jpeg and self._last_picture and jpeg is self._last_picture[0]:
                jpeg, name = None, self._last_picture[1]
            if retention.make_room(len(jpeg or b"")) and jpeg:
                make_private_folder(folder := self._folder / "pictures" / day_of(event.timestamp))
                written = write_new(folder, event, ".jpg", jpeg)
                name = written.relative_to(self._folder).as_posix()
            state = None if event.kind in OUTAGES else event.state or UNKNOWN
            seconds = {"change": 0.0 if event.state else None, "leave": event.duration}.get(event.kind)
            row = [event.id, event.timestamp, event.kind, event.stream, event.region, state, news, seconds]
            row += [event.timestamp, name, len(jpeg) if jpeg and written else 0]
            row += [to_json(event.to_dict()).decode(), retention.now(), camera]
            try:
                with connection:
                    connection.execute(f"INSERT INTO events VALUES ({', '.join('?' * len(row))})", row)
            except BaseException:
                if written:
                    written.unlink()
                raise
            if jpeg and name:
                self._last_picture = jpeg, name

    def save_lengths(self, spans: Sequence[Span]) -> None:
        """A state's age counts from here, so one that is still in view is kept however long ago it began."""
        if spans:
            with self._using() as (connection, retention), connection:
                connection.executemany(
                    "UPDATE events SET seconds = ?, ended = ?, seen = ? WHERE id = ?",
                    [(s.seconds, s.timestamp, retention.now(), s.chosen.id) for s in spans if s.chosen],
                )

    def upkeep(self) -> bool:
        """Apply the limits. Returns whether that is done, or needs another call."""
        with self._using() as (_, retention):
            self.check()  # the open connection's cache would hide damage
            deleted = retention.delete_expired()
            retention.make_room(0)
        return deleted < MOST_DELETED

    def link(self, events: Sequence[Event], clip: Path) -> None:
        name = os.path.relpath(clip.resolve(), self._folder.resolve())  # the two folders may move together
        rows = [(event.id, event.timestamp, name) for event in events]
        self.check()
        with database.using(self.path), closing(database.connect(self.path, "mode=rw")) as own, own:
            own.executemany("INSERT OR IGNORE INTO clips VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        if self._open:
            with suppress(Exception):  # refused while another has it open
                # With no log, it is one file that can be read from a read-only folder.
                self._open[0].executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        self._disconnect()
        self._unlock()

    @contextmanager
    def _using(self) -> Iterator[tuple[Connection, Retention]]:
        try:
            with database.using(self.path):
                self._notice_moves()
                self._open = self._open or self._connect()
                yield self._open
        except database.DiskFullError:
            raise  # a new connection would need room, and this one can still delete what is old
        except SinkError:
            self._disconnect()  # the next try starts afresh, as a disk that was mounted again needs
            raise

    def _notice_moves(self) -> None:
        """The database may be moved away to start a new one. A folder that has gone is not made again."""
        if self._files and (files := self._identities()) != self._files:
            self._disconnect()
            if files[0] != self._files[0]:
                self._unlock()
            if not any(files):
                raise SinkError(
                    f"the history in {self._folder} has gone: put it back, or restart to begin a new one"
                )

    def _connect(self) -> tuple[Connection, Retention]:
        self.check()
        make_private_folder(self._folder)
        self._lock = self._lock or lock(self._folder)
        make_private(self._folder)
        connection = database.for_writing(self.path)
        try:
            self._files = self._identities()
            return connection, Retention(connection, self._folder, *self._limits)
        except BaseException:
            connection.close()
            raise

    def _identities(self) -> list[tuple[int, int] | None]:
        found = [path.stat() if path.exists() else None for path in (self._folder / LOCK_NAME, self.path)]
        return [(each.st_dev, each.st_ino) if each else None for each in found]

    def _disconnect(self) -> None:
        if self._open:
            self._open[0].close()
        self._open = self._last_picture = None

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None
