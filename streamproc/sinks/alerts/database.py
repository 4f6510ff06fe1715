"""A history's SQLite file: its format, and how it is read."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.errors import SinkError
from streamproc.sinks.files import writing

FILE_NAME = "history.db"
VERSION = 1
_OURS = 0x53504831  # SQLite's application id: "SPH1"

# `seconds` is the state's or visit's length in stream time, and `ended` the Unix time when it was last seen.
# `state` is 'unknown' for a change to no state, which has no `seconds`.
# `news` is 0 for an event that only restates a state after an outage or a restart.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id TEXT NOT NULL UNIQUE, timestamp REAL NOT NULL, kind TEXT NOT NULL, stream TEXT NOT NULL, region TEXT,
    state TEXT, news INTEGER NOT NULL, seconds REAL, ended REAL NOT NULL, picture TEXT,
    bytes INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS by_time ON events (timestamp);
CREATE INDEX IF NOT EXISTS by_kind ON events (kind, timestamp);
CREATE INDEX IF NOT EXISTS by_stream ON events (stream, timestamp);
CREATE INDEX IF NOT EXISTS by_region ON events (region, timestamp);
CREATE INDEX IF NOT EXISTS by_state ON events (state, timestamp);
CREATE TABLE IF NOT EXISTS clips (id TEXT PRIMARY KEY, timestamp REAL NOT NULL, path TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS clips_by_time ON clips (timestamp);
CREATE TABLE IF NOT EXISTS pictures AS SELECT 0 AS bytes;
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON events
    BEGIN UPDATE pictures SET bytes = bytes + new.bytes; END;
CREATE TRIGGER IF NOT EXISTS gone AFTER DELETE ON events
    BEGIN UPDATE pictures SET bytes = bytes - old.bytes; END;
PRAGMA application_id = {_OURS};
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextmanager
def using(path: Path) -> Iterator[None]:
    """Turn SQLite's refusal into one line. The runtime tries again where the cause is an OSError."""
    try:
        with writing(path):
            yield
    except sqlite3.OperationalError as error:
        raise SinkError(f"cannot use {path}: {error}") from OSError(str(error))
    except sqlite3.DatabaseError as error:
        raise SinkError(f"cannot use {path}: {error}. Move it away to start a new history") from None


def has_events(path: Path) -> bool:
    """Whether it is a history yet. Raises SinkError for another kind of file, or a newer one, untouched."""
    if not path.exists():
        return False
    # With no log beside it, the file is whole by itself, and `immutable` keeps SQLite from making one.
    logged = any(Path(f"{path}-{log}").exists() for log in ("wal", "journal"))
    with using(path), closing(_connect(path, "mode=rw" if logged else "immutable=1")) as connection:
        owner, version, tables = connection.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
        ).fetchone()
    if tables and owner != _OURS:
        raise SinkError(f"{path} is another program's database: choose another folder")
    if version > VERSION:
        raise SinkError(f"{path} has format {version}, and this streamproc knows only {VERSION}: upgrade it")
    return bool(tables)


def for_writing(path: Path, *, start_log: bool = True) -> sqlite3.Connection:
    """A write-ahead log lets others read meanwhile, and keeps each commit whole through `kill -9`."""
    exists = has_events(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = _connect(path, "mode=rwc")
    try:
        if not exists:
            connection.execute("PRAGMA auto_vacuum = FULL")  # so that the file shrinks when a quota does
            connection.executescript(_SCHEMA)
        if start_log:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        connection.executescript(  # the log is kept small, since it counts against the quota
            "PRAGMA wal_autocheckpoint = 32; PRAGMA journal_size_limit = 131072"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)


@dataclass(frozen=True)
class Query:
    """Each part that is given must match. Times are Unix times."""

    since: float = 0.0
    until: float = float("inf")
    kind: Sequence[str] = ()
    stream: Sequence[str] = ()
    region: Sequence[str] = ()
    state: Sequence[str] = ()

    def names(self) -> tuple[str, list[str]]:
        """The condition on everything but time, and its values."""
        conditions, values = ["1"], []
        for column in ("kind", "stream", "region", "state"):
            if wanted := getattr(self, column):
                conditions.append(f"{column} IN ({', '.join('?' * len(wanted))})")
                values += wanted
        return " AND ".join(conditions), values


class Count(NamedTuple):
    day: date  # in local time
    stream: str
    region: str | None
    state: str
    times: int  # that it began
    seconds: float


class Stretch(NamedTuple):
    """A state, a subject's visit or an outage, from one Unix time to another."""

    kind: str  # of its event: change, leave or online
    stream: str
    region: str | None
    state: str | None
    start: float
    end: float


class Reader:
    """Reads a history, whether or not a pipeline is writing to it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / FILE_NAME
        if not has_events(self._path):
            raise SinkError(f"there is no history in {folder}: `streamproc run --history FOLDER` keeps one")

    def events(self, query: Query, limit: int | None = None) -> Iterator[dict[str, Any]]:
        """Oldest first; with a `limit`, only the latest. A picture or clip that is gone is None."""
        names, values = query.names()
        chosen = f"SELECT rowid AS n, * FROM events WHERE {names} AND timestamp >= ? AND timestamp < ?"
        if limit is not None:
            chosen += f" ORDER BY timestamp DESC, rowid DESC LIMIT {limit:d}"
        for text, seconds, picture, clip in self._rows(
            f"SELECT json, seconds, picture, path FROM ({chosen}) e LEFT JOIN clips USING (id) "
            "ORDER BY e.timestamp, n",
            [*values, query.since, query.until],
        ):
            yield self._event(text, seconds, picture, clip)

    def page(self, query: Query, before: tuple[float, str], limit: int) -> list[dict[str, Any]]:
        """Events in falling order of timestamp and id, from just under `before`. They also have `news`."""
        names, values = query.names()
        return self._newest(
            f"{names} AND e.timestamp >= ? AND e.timestamp < ? AND (e.timestamp, id) < (?, ?)",
            [*values, query.since, query.until, *before],
            limit,
        )

    def event(self, id: str) -> dict[str, Any] | None:
        return next(iter(self._newest("id = ?", [id], 1)), None)

    def stretches(self, query: Query) -> Iterator[Stretch]:
        """Those that overlap the query's time. A visit or an outage is known once it has ended."""
        names, values = query.names()
        start = "timestamp - CASE kind WHEN 'change' THEN 0 ELSE json_extract(json, '$.duration') END"
        # For many streams, one pass over the table is ten times as fast as their index.
        table = "events NOT INDEXED" if len(query.stream) > 4 else "events"
        rows = self._rows(
            f"SELECT kind, stream, region, state, {start} AS start, ended FROM {table} WHERE ended >= ? "
            f"AND {names} AND (seconds IS NOT NULL OR kind = 'online') AND start < ?",
            [query.since, *values, query.until],
        )
        return map(Stretch._make, rows)

    def counts(self, query: Query) -> list[Count]:
        """A state that lasts past midnight counts on its first day, and its time is shared among its days."""
        names, values = query.names()
        totals: defaultdict[tuple[date, str, str, str], list[float]] = defaultdict(lambda: [0, 0.0])
        for stream, region, state, news, began, ended, seconds in self._rows(
            "SELECT stream, coalesce(region, ''), state, news, timestamp, ended, seconds FROM events "
            f"WHERE {names} AND seconds IS NOT NULL AND ended >= ? AND timestamp < ?",
            [*values, query.since, query.until],
        ):
            if began >= query.since:
                totals[date.fromtimestamp(began), stream, region, state][0] += news
            for day, share in _shares(began, ended, query):
                totals[day, stream, region, state][1] += share * seconds
        return [
            Count(day, stream, region or None, state, int(times), round(seconds, 3))
            for (day, stream, region, state), (times, seconds) in sorted(totals.items())
        ]

    def known(self, column: str) -> list[str]:
        """Every stream, region or state in it."""
        return [name for (name,) in self._rows(f"SELECT DISTINCT {column} FROM events", []) if name]

    def _newest(self, condition: str, values: list[Any], limit: int) -> list[dict[str, Any]]:
        rows = self._rows(
            "SELECT news, json, seconds, picture, path FROM events e LEFT JOIN clips USING (id) "
            f"WHERE {condition} ORDER BY e.timestamp DESC, id DESC LIMIT {limit:d}",
            values,
        )
        return [self._event(*row) | {"news": bool(news)} for news, *row in rows]

    def _event(
        self, text: str, seconds: float | None, picture: str | None, clip: str | None
    ) -> dict[str, Any]:
        event: dict[str, Any] = json.loads(text)
        return event | {"lasted": seconds, "picture": self._file(picture), "clip": self._file(clip)}

    def _rows(self, sql: str, values: list[Any]) -> Iterator[Any]:
        with using(self._path), closing(_connect(self._path, "mode=ro")) as connection:
            yield from connection.execute(sql, values)

    def _file(self, name: str | None) -> str | None:
        return str(path.resolve()) if name and (path := self._folder / name).exists() else None


def _shares(began: float, ended: float, query: Query) -> Iterator[tuple[date, float]]:
    """The part of a span that lies in each day. A file's stream time runs faster than the clock."""
    if ended <= began:
        yield date.fromtimestamp(began), 1.0
    start, end = max(began, query.since), min(ended, query.until)
    while start < end:
        day = date.fromtimestamp(start)
        stop = min(end, datetime.combine(day + timedelta(days=1), time()).timestamp())
        yield day, (stop - start) / (ended - began)
        start = stop
