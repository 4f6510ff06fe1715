"""The queries that a history answers, whether it is in a folder or in memory."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.errors import SinkError
from streamproc.history import database

Json = dict[str, Any]

_SLACK = 60.0  # seconds by which the times of events may disagree, with no jump of the clock
_DISPLAY_NAME = "json_extract(json, '$.display_name')"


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
        """Return the SQL condition on everything but time, and its values."""
        conditions, values = ["1"], []
        for column in ("kind", "stream", "region", "state"):
            if wanted := getattr(self, column):
                places = [column, _DISPLAY_NAME] if column == "state" and self.display_names else [column]
                tests = [f"{place} IN ({', '.join('?' * len(wanted))})" for place in places]
                conditions.append(f"({' OR '.join(tests)})")
                values += [*wanted] * len(places)
        return " AND ".join(conditions), values


@dataclass
class DailyCount:
    """How often a state began on one day, and its total time. These are the fields of `--counts --json`."""

    day: date  # in local time
    stream: str
    region: str | None
    state: str | None
    count: int = 0
    seconds: float = 0.0
    display_name: str | None = None
    camera: str | None = None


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
    seconds: float = 0.0  # its length in stream time, which for a file runs faster than the clock
    news: bool = True


class HistoryStore:
    """The queries on a history's tables. A subclass says where those tables are."""

    _camera = "camera"  # the SQL for an event's camera

    def events(self, query: Query, limit: int | None = None) -> Iterator[Json]:
        """Return events oldest first; with a `limit`, only the latest. A deleted picture or clip is None.

        Events that a wrong clock dated in the future come first, so that they do not pass for the latest.
        """
        horizon = self._horizon()
        past = replace(query, until=min(query.until, horizon))
        future = replace(query, since=max(query.since, horizon))
        if limit is None:
            found = chain(self._select(future, "timestamp, rowid"), self._select(past, "timestamp, rowid"))
            return (event for event, _ in found)
        latest = list(self._select(past, "timestamp DESC, rowid DESC", limit))
        latest += self._select(future, "timestamp DESC, rowid DESC", limit - len(latest))
        return (event for event, _ in reversed(latest))

    def page(self, query: Query, before: tuple[float, str], limit: int) -> list[Json]:
        """Return events in falling order of timestamp and id, from just under `before`.

        They also have `news`, and `previous_name`, which is the display name of the state before.
        """
        found = self._select(query, "timestamp DESC, id DESC", limit, "(timestamp, id) < (?, ?)", before)
        return [event | {"news": news, "previous_name": self._previous_name(event)} for event, news in found]

    def event(self, query: Query, id: str) -> Json | None:
        return next((event for event, _ in self._select(query, "id", 1, "id = ?", [id])), None)

    def stretches(self, query: Query) -> Iterator[Stretch]:
        """Yield the stretches that overlap the query's time. A visit or an outage counts once it ends."""
        names, values = query.names()
        length = "coalesce(seconds, json_extract(json, '$.duration'), 0)"
        # For many streams, one pass over the table is ten times as fast as their index.
        table = "events NOT INDEXED" if len(query.stream) > 4 else "events"
        horizon = self._horizon()
        for kind, stream, region, state, began, ended, name, camera, seconds, news in self._rows(
            f"SELECT kind, stream, region, state, timestamp, ended, {_DISPLAY_NAME}, {self._camera}, "
            f"{length}, news FROM {table} WHERE ended >= ? AND {names} "
            f"AND (seconds IS NOT NULL OR kind = 'online') AND min(timestamp, ended - {length}) < ?",
            [query.since, *values, query.until],
        ):
            start, end = (
                _period(began, ended, seconds, horizon) if kind == "change" else (ended - seconds, ended)
            )
            if end >= query.since and start < query.until:
                yield Stretch(kind, stream, region, state, start, end, name, camera, seconds, news)

    def counts(self, query: Query) -> list[DailyCount]:
        """A state that lasts past midnight counts on its first day, and its time is shared among its days.

        A visit counts on the day that it ended. Cameras that had the same stream name are counted apart.
        """
        totals: defaultdict[tuple[date, str, str, str], dict[str | None, DailyCount]] = defaultdict(dict)
        for each in self.stretches(query):
            start = each.start if each.kind == "change" else each.end
            if each.kind == "online" or start >= query.until:
                continue
            for day, share in _shares(start, each.end, query):
                cameras = totals[day, each.stream, each.region or "", each.state or ""]
                total = cameras.setdefault(each.camera, DailyCount(day, each.stream, each.region, each.state))
                total.count += each.news and start >= query.since and day == date.fromtimestamp(start)
                total.seconds += share * each.seconds
                total.display_name, total.camera = each.display_name or each.state, each.camera or None
        counts = []
        for _, cameras in sorted(totals.items()):
            if len(cameras) > 1 and (old := cameras.pop(None, None)):  # format 1 named no camera
                first = next(iter(cameras.values()))
                first.count, first.seconds = first.count + old.count, first.seconds + old.seconds
            counts += [replace(total, seconds=round(total.seconds, 3)) for total in cameras.values()]
        return counts

    def known(self, column: str) -> list[str]:
        """Return every stream, region, state or display_name in the history."""
        value = _DISPLAY_NAME if column == "display_name" else column
        return [name for (name,) in self._rows(f"SELECT DISTINCT {value} FROM events", []) if name]

    def _previous_name(self, event: Json) -> str | None:
        latest = f"SELECT {_DISPLAY_NAME} FROM events WHERE state = ? AND +stream = ? ORDER BY timestamp DESC"
        names = self._rows(f"{latest} LIMIT 1", [event["previous"], event["stream"]])
        return next((name for (name,) in names), None) if event["previous"] else None

    def _horizon(self) -> float:
        """A time after this one came from a clock that was ahead, and has been corrected since."""
        last = self._rows("SELECT timestamp FROM events ORDER BY rowid DESC LIMIT 1", [])
        return _SLACK + max([time.time(), *(timestamp for (timestamp,) in last)])

    def _select(
        self, query: Query, order: str, limit: int = -1, condition: str = "1", values: Sequence[Any] = ()
    ) -> Iterator[tuple[Json, bool]]:
        """Yield each event that matches the query and a further SQL condition, with its `news`."""
        names, name_values = query.names()
        for text, seconds, picture, clip, camera, news in self._rows(
            "SELECT json, seconds, picture, (SELECT path FROM clips WHERE id = events.id), "
            f"{self._camera}, news FROM events WHERE {names} AND timestamp >= ? AND timestamp < ? "
            f"AND {condition} ORDER BY {order} LIMIT {limit:d}",
            [*name_values, query.since, query.until, *values],
        ):
            event = self._event(text, picture, clip)
            if camera is None and "://" in text:  # format 1 stored a camera's path and query
                event |= _safe_addresses(event["source"] or "", event["reason"] or "")
            yield event | {"lasted": seconds, "camera": camera or None}, bool(news)

    def _event(self, text: str, picture: str | None, clip: str | None) -> Json:
        return dict(json.loads(text), picture=picture, clip=clip)

    def _rows(self, sql: str, values: Sequence[Any]) -> Iterable[Any]:
        raise NotImplementedError


class HistoryReader(HistoryStore):
    """Reads the history in a folder, whether or not a pipeline is writing to it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / database.FILE_NAME
        if not (version := database.version_of(self._path)):
            raise SinkError(f"there is no history in {folder}: `streamproc run --history FOLDER` keeps one")
        self._camera = "camera" if version > 1 else "NULL"

    def _event(self, text: str, picture: str | None, clip: str | None) -> Json:
        with database.using(self._path):
            return super()._event(text, self._file(picture), self._file(clip))

    def _rows(self, sql: str, values: Sequence[Any]) -> Iterator[Any]:
        with database.using(self._path), closing(database.connect(self._path, "mode=ro")) as connection:
            yield from connection.execute(sql, values)

    def _file(self, name: str | None) -> str | None:
        return str(path.resolve()) if name and (path := self._folder / name).exists() else None


def _safe_addresses(source: str, reason: str) -> dict[str, str | None]:
    from streamproc.sources.addresses import shown_url, url_scheme, without_secrets  # it is slow to load

    shown = shown_url(source) if url_scheme(source) else without_secrets(source)
    return {"source": shown or None, "reason": without_secrets(reason.replace(source, shown)) or None}


def _period(began: float, ended: float, seconds: float, horizon: float) -> tuple[float, float]:
    """Return when a state began and ended. If the clock jumped, count from the likelier of the two times."""
    if -_SLACK <= ended - began <= seconds + _SLACK:
        return began, ended
    return (began, began + seconds) if ended > horizon else (ended - seconds, ended)


def _shares(began: float, ended: float, query: Query) -> Iterator[tuple[date, float]]:
    """Yield the part of a period that lies in each day, within the query's time."""
    if ended <= began:
        yield date.fromtimestamp(began), 1.0
    start, end = max(began, query.since), min(ended, query.until)
    while start < end:
        day = date.fromtimestamp(start)
        stop = min(end, datetime.combine(day + timedelta(days=1), datetime.min.time()).timestamp())
        yield day, (stop - start) / (ended - began)
        start = stop
