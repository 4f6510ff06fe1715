"""A record of events in SQLite, with their pictures beside it, kept within its days and its quota."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from streamproc.events import Event, Result
from streamproc.settings.values import File, Positive
from streamproc.sinks.album import own_names, write_new
from streamproc.sinks.alerts.base import ChoosingSink, Sent
from streamproc.sinks.alerts.spans import Span, Spans
from streamproc.sinks.alerts.when import OUTAGES
from streamproc.sinks.base import StreamInfo
from streamproc.sinks.files import check_folder
from streamproc.sinks.text import UNKNOWN, to_json

if TYPE_CHECKING:
    import sqlite3

_UPKEEP_SECONDS = 5.0  # also the most of a state's time that `kill -9` loses
_MOST_DELETED = 2000  # in one go, so that events do not wait behind a large clearing
_LOG_BYTES = 220_000  # SQLite's log and its index, at their largest
_EMPTY_BYTES = 60_000  # a database with no event
_PICTURE = own_names(".jpg")


class History(Sent):
    """A record of events and their pictures, which `streamproc history` reads."""

    lone = "folder"

    folder: File
    days: Positive = 30
    quota_mb: Positive = 2000


class HistorySink(ChoosingSink):
    """A picture is written before its row, so no row ever names half a picture."""

    keys = History
    needs_clock = True

    def __init__(self, keys: History) -> None:
        from streamproc.sinks.alerts import database  # SQLite is loaded only if it is used

        super().__init__(keys, identity=())
        self.name, self.takes_stills = f"history {keys.folder}", keys.picture
        self._database, self._keys = database, keys
        self._folder, self._path = keys.folder, keys.folder / database.FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._spans, self._ended = Spans(), list[Span]()
        self._last_picture: tuple[bytes, str] | None = None  # events of one frame share a file
        self._upkeep_at = self._sweep_at = 0.0

    @property
    def folder(self) -> Path:
        return self._folder

    def memory_folder(self) -> Path:
        return self._folder / "states"

    def files(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        return [self._path]

    def check(self, streams: Mapping[str, StreamInfo]) -> None:
        if not self.ticks:  # a disk that has filled since the start must not stand in the way of an update
            check_folder(self._folder)
            self._database.has_events(self._path)

    def start(self) -> None:
        super().start()
        self._upkeep()

    def on_event(self, event: Event) -> None:
        self._ended += self._spans.hear(event)
        super().on_event(event)
        self._save_lengths([])

    def catch_up(self, event: Event) -> None:
        self._spans.hear(event)
        super().catch_up(event)

    def take(self, event: Event, news: bool) -> None:
        with self._database.using(self._path):
            connection = self._connected()
            if not connection.execute("SELECT 1 FROM events WHERE id = ?", [event.id]).fetchone():
                self._add(connection, event, news)
        self._spans.choose(event)
        self.dealt_with(event)

    def write(self, result: Result) -> None:
        self._spans.advance(result)
        super().write(result)

    def tick(self) -> None:
        super().tick()
        if time.monotonic() >= self._upkeep_at:
            self._upkeep()

    def link(self, events: Sequence[Event], clip: Path) -> None:
        """These events are in this clip, which is whole. It is safe on any thread, and after `close`."""
        name = os.path.relpath(clip.resolve(), self._folder.resolve())  # the two folders may move together
        with (
            self._database.using(self._path),
            closing(self._database.for_writing(self._path, start_log=False)) as own,
            own,
        ):
            rows = [(event.id, event.timestamp, name) for event in events]
            own.executemany("INSERT OR IGNORE INTO clips VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        try:
            self._take_chosen()
            self._save_lengths(self._spans.chosen())
        finally:
            super().close()
            if self._connection:
                with closing(self._connection), suppress(Exception):  # refused while another has it open
                    # With no log, it is one file that can be read from a read-only folder.
                    self._connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")

    def _connected(self) -> "sqlite3.Connection":
        if self._connection and not self._path.exists():  # the user has deleted it
            self._connection.close()
            self._connection = self._last_picture = None
        self._connection = self._connection or self._database.for_writing(self._path)
        return self._connection

    def _add(self, connection: "sqlite3.Connection", event: Event, news: bool) -> None:
        jpeg, written, name = event.jpeg(), None, None
        if jpeg and self._last_picture and jpeg is self._last_picture[0]:
            jpeg, name = None, self._last_picture[1]
        fits = self._make_room(connection, len(jpeg or b""))
        if jpeg and fits:
            written = write_new(self._folder / "pictures" / _day(event.timestamp), event, ".jpg", jpeg)
            name = written.relative_to(self._folder).as_posix()
        state = None if event.kind in OUTAGES else event.state or UNKNOWN
        seconds = {"change": 0.0 if event.state else None, "leave": event.duration}.get(event.kind)
        row = [event.id, event.timestamp, event.kind, event.stream, event.region, state, news, seconds]
        row += [
            event.timestamp,
            name,
            len(jpeg) if jpeg and written else 0,
            to_json(event.to_dict()).decode(),
        ]
        try:
            with connection:
                connection.execute(f"INSERT INTO events VALUES ({', '.join('?' * len(row))})", row)
        except BaseException:
            if written:
                written.unlink()
            raise
        if jpeg and name:
            self._last_picture = jpeg, name

    def _save_lengths(self, still_open: list[Span]) -> None:
        if spans := [*self._ended, *still_open]:
            rows = [(span.seconds, span.timestamp, span.chosen.id) for span in spans if span.chosen]
            with self._database.using(self._path), self._connected() as connection:
                connection.executemany("UPDATE events SET seconds = ?, ended = ? WHERE id = ?", rows)
            self._ended = []

    def _upkeep(self) -> None:
        with self._database.using(self._path):
            connection, oldest = self._connected(), time.time() - 86400 * self._keys.days
            self._save_lengths(self._spans.chosen())
            # A state that is still being seen is kept, however long ago it began.
            limit = min(oldest, time.time() - 2 * _UPKEEP_SECONDS)
            deleted = self._delete(connection, "timestamp < ? AND ended < ?", [oldest, limit], _MOST_DELETED)
            self._make_room(connection, 0)
            if time.monotonic() >= self._sweep_at:
                self._sweep(connection, oldest)
                self._sweep_at = time.monotonic() + 3600
        self._upkeep_at = time.monotonic() + (0 if deleted == _MOST_DELETED else _UPKEEP_SECONDS)

    def _make_room(self, connection: "sqlite3.Connection", size: int) -> bool:
        """Delete the oldest events until so many more bytes fit. Returns whether they ever could."""
        quota = self._keys.quota_mb * 1e6
        room = max(quota - _LOG_BYTES, _EMPTY_BYTES + quota / 2)  # SQLite alone would fill a tiny one
        fits = size <= room - _EMPTY_BYTES
        held = "SELECT bytes + page_count * page_size FROM pictures, pragma_page_count, pragma_page_size"
        while (over := connection.execute(held).fetchone()[0] + size * fits - room) > 0:
            if not self._delete(connection, "1", [], min(1 + int(over) // 200_000, _MOST_DELETED)):
                break
        return fits

    def _delete(
        self, connection: "sqlite3.Connection", condition: str, values: list[float], most: int
    ) -> int:
        """Pictures go first, which frees the room that a full disk needs for the rest."""
        oldest = (
            f"SELECT id, picture, bytes FROM events WHERE {condition} ORDER BY timestamp, rowid LIMIT {most}"
        )
        rows = connection.execute(oldest, values).fetchall()
        for path in (self._folder / picture for _, picture, size in rows if size):
            if _PICTURE.fullmatch(path.name):
                path.unlink(missing_ok=True)
        with connection:
            for table in ("events", "clips"):
                connection.executemany(f"DELETE FROM {table} WHERE id = ?", [row[:1] for row in rows])
        return len(rows)

    def _sweep(self, connection: "sqlite3.Connection", oldest: float) -> None:
        """Remove what no row names: a picture that `kill -9` orphaned, a past day's folder, a clip's link."""
        with connection:
            connection.execute(
                "DELETE FROM clips WHERE timestamp < ? AND id NOT IN (SELECT id FROM events)", [oldest]
            )
        first = _day(connection.execute("SELECT min(timestamp) FROM events").fetchone()[0] or time.time())
        last_kept = min(first, _day(max(0.0, oldest)))
        for folder in (self._folder / "pictures").glob("*"):
            if re.fullmatch(r"\d{4}-\d\d-\d\d", folder.name) and folder.name < first:
                with suppress(OSError):
                    for path in folder.iterdir() if folder.name < last_kept else ():
                        if _PICTURE.fullmatch(path.name):
                            path.unlink()
                    folder.rmdir()


def _day(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d}"
