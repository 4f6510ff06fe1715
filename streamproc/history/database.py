"""A history's SQLite file: its format, and how it is read."""

import errno
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.errors import SinkError

FILE_NAME = "history.db"
VERSION = 2
_OURS = 0x53504831  # SQLite's application id: "SPH1"
_SLACK = 60.0  # seconds by which the times of events may disagree, with no jump of the clock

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
PRAGMA user_version = 1;
COMMIT;
"""
# `seen` is the time from which an event's age is counted, and `keeping` holds the limits that were given and
# the clock (see retention.py). `camera` is a live stream's source, or '' for a file. Format 1 had neither.
_TO_FORMAT_2 = """
BEGIN IMMEDIATE;
ALTER TABLE events ADD COLUMN seen REAL;
ALTER TABLE events ADD COLUMN camera TEXT;
CREATE INDEX by_seen ON events (seen);
CREATE TABLE keeping (days REAL, quota_mb REAL, now REAL, read REAL, lead REAL, waited REAL);
INSERT INTO keeping SELECT NULL, NULL, last, last, 0, 0 FROM (
    SELECT min({now}, coalesce((SELECT ended FROM events ORDER BY rowid DESC LIMIT 1), {now})) AS last);
PRAGMA user_version = 2;
COMMIT;
"""
_DISPLAY_NAME = "json_extract(json, '$.display_name')"


class DiskFullError(SinkError):
    """There is no room to write."""


@contextmanager
def using(path: Path) -> Iterator[None]:
    """Turn a refusal by SQLite or the system into one line."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if (
            getattr(error, "errno", 0) == errno.ENOSPC
            or getattr(error, "sqlite_errorname", "") == "SQLITE_FULL"
        ):
            raise DiskFullError(f"cannot write {path}: the disk is full") from None
        raise SinkError(f"cannot use {path}: {getattr(error, 'strerror', None) or error}") from None
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        raise SinkError(f"{path} is damaged ({error}). Move it away to start a new history") from None


def version_of(path: Path) -> int:
    """Its format, or 0 if it is no history yet. Raises SinkError for another kind of file, or a newer one."""
    with using(path):
        if not path.exists():
            return 0
        # With no log beside it, the file is whole by itself, and `immutable` keeps SQLite from making one.
        logged = any(Path(f"{path}-{log}").exists() for log in ("wal", "journal"))
        with closing(connect(path, "mode=rw" if logged else "immutable=1")) as connection:
            owner, version, tables = connection.execute(
                "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
            ).fetchone()
    if tables and owner != _OURS:
        raise SinkError(f"{path} is another program's database: choose another folder")
    if version > VERSION:
        raise SinkError(f"{path} has format {version}, and this streamproc knows only {VERSION}: upgrade it")
    return int(version)


def for_writing(path: Path) -> sqlite3.Connection:
    """A write-ahead log lets others read meanwhile, and keeps each commit whole through `kill -9`."""
    version = version_of(path)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)  # SQLite gives its other files the same permissions
    connection = connect(path, "mode=rw")
    try:
        if version < 1:
            connection.execute("PRAGMA auto_vacuum = FULL")  # so that the file shrinks when a quota does
            connection.executescript(_SCHEMA)
        if version < 2:
            connection.executescript(_TO_FORMAT_2.format(now=time.time()))
        connection.executescript(  # the log is kept small, since it counts against the quota
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
            "PRAGMA wal_autocheckpoint = 32; PRAGMA journal_size_limit = 131072"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def connect(path: Path, options: str) -> sqlite3.Connection:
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
    display_names: bool = False  # whether `state` may hold those too, which no index serves

    def names(self) -> tuple[str, list[str]]:
        """The condition on everything but time, and its values."""
        conditions, values = ["1"], []
        for column in ("kind", "stream", "region", "state"):
            if wanted := getattr(self, column):
                places = [column, _DISPLAY_NAME] if column == "state" and self.display_names else [column]
                tests = [f"{place} IN ({', '.join('?' * len(wanted))})" for place in places]
                conditions.append(f"({' OR '.join(tests)})")
                values += [*wanted] * len(places)
        return " AND ".join(conditions), values


class DailyCount(NamedTuple):
    day: date  # in local time
    stream: str
    region: str | None
    state: str
    times: int  # that it began
    seconds: float
    display_name: str
    camera: str | None


class Stretch(NamedTuple):
    """A state, a subject's visit or an outage, from one Unix time to another."""

    kind: str  # of its event: change, leave or online
    stream: str
    region: str | None
    state: str | None
    start: float
    end: float
    display_name: str | None = None
    camera: str | None = None


class HistoryReader:
    """Reads a history, whether or not a pipeline is writing to it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / FILE_NAME
        if not (version := version_of(self._path)):
            raise SinkError(f"there is no history in {folder}: `streamproc run --history FOLDER` keeps one")
        self._camera = "camera" if version > 1 else "NULL"

    def events(self, query: Query, limit: int | None = None) -> Iterator[dict[str, Any]]:
        """Oldest first; with a `limit`, only the latest. A picture or clip that is gone is None.

        Events that a wrong clock dated in the future come first, so that they do not pass for the latest.
        """
        horizon = self._horizon()
        past, future = (
            replace(query, until=min(query.until, horizon)),
            replace(query, since=max(query.since, horizon)),
        )
        if limit is None:
            return chain(self._latest(future, None), self._latest(past, None))
        latest = list(self._latest(past, limit))
        return chain(self._latest(future, limit - len(latest)) if len(latest) < limit else (), latest)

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
        length = "coalesce(seconds, json_extract(json, '$.duration'), 0)"
        # For many streams, one pass over the table is ten times as fast as their index.
        table = "events NOT INDEXED" if len(query.stream) > 4 else "events"
        horizon = self._horizon()
        for kind, stream, region, state, began, ended, seconds, name, camera in self._rows(
            f"SELECT kind, stream, region, state, timestamp, ended, {length}, {_DISPLAY_NAME}, "
            f"{self._camera} FROM {table} WHERE ended >= ? AND {names} "
            f"AND (seconds IS NOT NULL OR kind = 'online') AND min(timestamp, ended - {length}) < ?",
            [query.since, *values, query.until],
        ):
            start, end = (
                _period(began, ended, seconds, horizon) if kind == "change" else (ended - seconds, ended)
            )
            if end >= query.since and start < query.until:
                yield Stretch(kind, stream, region, state, start, end, name, camera)

    def counts(self, query: Query) -> list[DailyCount]:
        """A state that lasts past midnight counts on its first day, and its time is shared among its days.

        Cameras that had the same stream name are counted apart.
        """
        names, values = query.names()
        totals: defaultdict[tuple[date, str, str, str], defaultdict[str | None, list[float]]]
        totals, shown = defaultdict(lambda: defaultdict(lambda: [0, 0.0])), {}
        horizon = self._horizon()
        for stream, region, state, news, began, ended, seconds, name, camera in self._rows(
            f"SELECT stream, coalesce(region, ''), state, news, timestamp, ended, seconds, {_DISPLAY_NAME}, "
            f"{self._camera} FROM events WHERE {names} AND seconds IS NOT NULL AND ended >= ? "
            "AND min(timestamp, ended - seconds) < ?",
            [*values, query.since, query.until],
        ):
            start, end = _period(began, ended, seconds, horizon)
            if end >= query.since and start < query.until:
                shown[stream, region, state, camera] = name or state
                if start >= query.since:
                    totals[date.fromtimestamp(start), stream, region, state][camera][0] += news
                for day, share in _shares(start, end, query):
                    totals[day, stream, region, state][camera][1] += share * seconds
        counts = []
        for (day, stream, region, state), cameras in sorted(totals.items()):
            if len(cameras) > 1 and (old := cameras.pop(None, None)):  # format 1 named no camera
                first = next(iter(cameras.values()))
                first[:] = first[0] + old[0], first[1] + old[1]
            for camera, (times, seconds) in cameras.items():
                more = round(seconds, 3), shown[stream, region, state, camera], camera or None
                counts.append(DailyCount(day, stream, region or None, state, int(times), *more))
        return counts

    def known(self, column: str) -> list[str]:
        """Every stream, region, state or display_name in it."""
        value = _DISPLAY_NAME if column == "display_name" else column
        return [name for (name,) in self._rows(f"SELECT DISTINCT {value} FROM events", []) if name]

    def display_name(self, stream: str, state: str) -> str | None:
        """What this label was last called on this stream."""
        latest = f"SELECT {_DISPLAY_NAME} FROM events WHERE state = ? AND +stream = ? ORDER BY timestamp DESC"
        return next((name for (name,) in self._rows(f"{latest} LIMIT 1", [state, stream])), None)

    def _horizon(self) -> float:
        """A time after this one came from a clock that was ahead, and has been corrected since."""
        last = self._rows("SELECT timestamp FROM events ORDER BY rowid DESC LIMIT 1", [])
        return _SLACK + max([time.time(), *(timestamp for (timestamp,) in last)])

    def _latest(self, query: Query, limit: int | None) -> Iterator[dict[str, Any]]:
        names, values = query.names()
        chosen = f"SELECT rowid AS n, * FROM events WHERE {names} AND timestamp >= ? AND timestamp < ?"
        if limit is not None:
            chosen += f" ORDER BY timestamp DESC, rowid DESC LIMIT {limit:d}"
        rows = self._rows(
            f"SELECT json, seconds, picture, path, {self._camera} FROM ({chosen}) e "
            "LEFT JOIN clips USING (id) ORDER BY e.timestamp, n",
            [*values, query.since, query.until],
        )
        return starmap(self._event, rows)

    def _newest(self, condition: str, values: list[Any], limit: int) -> list[dict[str, Any]]:
        rows = self._rows(
            f"SELECT news, json, seconds, picture, path, {self._camera} FROM events e "
            f"LEFT JOIN clips USING (id) WHERE {condition} "
            f"ORDER BY e.timestamp DESC, id DESC LIMIT {limit:d}",
            values,
        )
        return [self._event(*row) | {"news": bool(news)} for news, *row in rows]

    def _event(
        self, text: str, seconds: float | None, picture: str | None, clip: str | None, camera: str | None
    ) -> dict[str, Any]:
        with using(self._path):
            event: dict[str, Any] = json.loads(text)
            files = {"picture": self._file(picture), "clip": self._file(clip)}
        if camera is None and "://" in text:  # format 1 stored a camera's path and query
            event |= _safe_addresses(event["source"] or "", event["reason"] or "")
        return event | {"lasted": seconds, **files, "camera": camera or None}

    def _rows(self, sql: str, values: list[Any]) -> Iterator[Any]:
        with using(self._path), closing(connect(self._path, "mode=ro")) as connection:
            yield from connection.execute(sql, values)

    def _file(self, name: str | None) -> str | None:
        return str(path.resolve()) if name and (path := self._folder / name).exists() else None


def _safe_addresses(source: str, reason: str) -> dict[str, str | None]:
    from streamproc.sources.addresses import shown_url, url_scheme, without_secrets  # it is slow to load

    shown = shown_url(source) if url_scheme(source) else without_secrets(source)
    return {"source": shown or None, "reason": without_secrets(reason.replace(source, shown)) or None}


def _period(began: float, ended: float, seconds: float, horizon: float) -> tuple[float, float]:
    """When a state began and ended. If the clock jumped meanwhile, its length and the likelier end tell."""
    if -_SLACK <= ended - began <= seconds + _SLACK:
        return began, ended
    return (began, began + seconds) if ended > horizon else (ended - seconds, ended)


def _shares(began: float, ended: float, query: Query) -> Iterator[tuple[date, float]]:
    """The part of a span that lies in each day. A file's stream time runs faster than the clock."""
    if ended <= began:
        yield date.fromtimestamp(began), 1.0
    start, end = max(began, query.since), min(ended, query.until)
    while start < end:
        day = date.fromtimestamp(start)
        stop = min(end, datetime.combine(day + timedelta(days=1), datetime.min.time()).timestamp())
        yield day, (stop - start) / (ended - began)
        start = stop
