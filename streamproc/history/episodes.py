"""A history's episodes: each state, visit, crossing and outage once, however many events tell of it.

They are brought up to date as each event is stored, and can be made again from the events alone.
"""

import json
from collections.abc import Mapping
from sqlite3 import Connection
from typing import Any

from streamproc.text import UNKNOWN

# The kind of episode that each kind of event belongs to. A change to no state has the kind "unknown".
KIND_OF = {
    "change": "state",
    "enter": "visit",
    "leave": "visit",
    "cross": "cross",
    "offline": "outage",
    "online": "outage",
}
LONG = 3600  # seconds. Longer episodes have an index of their own, by their ends
SLACK = 60.0  # seconds by which the times of events may disagree, with no jump of the clock
_UNWATCHED = 12.0  # seconds by which an outage's stored end lags only if the pipeline was not running
_SAME_START = 5.0  # seconds of stream time by which a `leave` may disagree with its `enter`

# `first` and `latest` are ids of events. `start` and `end` are Unix times, and `time` is the start's stream
# time. `seconds` is the stream time for which it was seen, of which `earlier` came before its last gap.
# `open` is 1 while a later event may belong to it. A name that does not apply is ''.
_TABLES = f"""
CREATE {{where}} TABLE episodes (
    number INTEGER PRIMARY KEY, kind TEXT, stream TEXT, region TEXT, line TEXT, direction TEXT, track INTEGER,
    state TEXT, display_name TEXT, detected TEXT, detected_name TEXT, camera TEXT, first TEXT, latest TEXT,
    start REAL, end REAL, time REAL, seconds REAL, earlier REAL DEFAULT 0, open INTEGER);
CREATE {{where}} TABLE gaps (episode INTEGER, start REAL, end REAL);
CREATE INDEX episodes_by_start ON episodes (start);
CREATE INDEX long_episodes ON episodes (end) WHERE end - start > {LONG};
CREATE INDEX open_episodes ON episodes (kind, stream, region, track) WHERE open;
CREATE INDEX episodes_by_event ON episodes (latest);
CREATE INDEX episodes_by_name ON episodes (stream, region, line, state, start);
CREATE INDEX gaps_by_episode ON gaps (episode)
"""
_NAMES = "state = :state, display_name = :display_name, detected = :detected, detected_name = :detected_name"
# Format 1 named no camera, so its episodes may go on under any.
_OPEN = (
    "open AND kind = :kind AND stream = :stream AND region = :region AND track IS :track "
    "AND coalesce(camera = :camera, 1)"
)


def storable(text: str | None) -> str:
    """SQLite takes only valid UTF-8, which a label need not be."""
    return (text or "").encode(errors="backslashreplace").decode()


def build(connection: Connection, camera: str, *, temporary: bool = False) -> None:
    """Make the tables, and fill them from the events. `camera` is the SQL for an event's camera."""
    for statement in _TABLES.format(where="TEMP" if temporary else "").split(";"):
        connection.execute(statement)
    down = set()  # the streams that are offline. Format 1 stored `offline` again after each restart
    rows = connection.execute(f"SELECT json, news, seconds, ended, {camera} FROM events ORDER BY rowid")
    for text, news, seconds, ended, source in rows:
        try:
            event = json.loads(text)
        except ValueError:  # listing the events reports it
            continue
        if event["kind"] == "offline":
            news = source is not None or event["stream"] not in down
            down.add(event["stream"])
        elif event["state"] or event["kind"] == "online":
            down.discard(event["stream"])
        add(connection, event, news, source)
        if event["kind"] == "change" and seconds is not None:
            lengthen(connection, event["id"], ended, seconds)


def add(
    connection: Connection, event: Mapping[str, Any], news: bool, camera: str | None, began: str | None = None
) -> None:
    """Begin, resume or end an episode. An event that is no `news` resumes the last, if it has its state.

    `began` is the id of the first `enter` of its subject, which may have had another number before a gap.
    """
    kind, at, duration = KIND_OF[event["kind"]], event["timestamp"], event["duration"] or 0.0
    if kind == "state" and event["state"] is None:
        if event["reason"]:  # an outage or an update says enough
            return
        kind = UNKNOWN
    texts = "stream", "region", "line", "direction", "state", "display_name", "detected", "detected_name"
    row: dict[str, Any] = {name: storable(event.get(name)) for name in texts}
    row["state"] = "" if kind == "outage" else row["state"] or UNKNOWN
    ends = event["kind"] in ("leave", "online")
    seconds = duration if ends else 0.0
    row |= {"kind": kind, "camera": camera, "id": event["id"], "track": event["track"]}
    row |= {"start": at - seconds, "end": at, "seconds": seconds}
    row |= {"time": (at if event["time"] is None else event["time"]) - seconds}
    row |= {"open": event["kind"] in ("change", "enter", "offline") and kind != UNKNOWN}
    found = f"SELECT number, state, end, time, seconds FROM episodes WHERE {_OPEN} ORDER BY number DESC"
    is_lost = began and not (ends and connection.execute(found, row).fetchone())
    if began and is_lost and _resume_visit(connection, began, row) and not ends:
        return
    if last := connection.execute(found, row).fetchone():
        row["number"], state, end, time, seen = last
        if kind == "outage" and (ends or not news):
            was_stopped = not ends or (seen and at - end > _UNWATCHED)
            _go_on(connection, row["number"], end, at if was_stopped else end, at)
            connection.execute("UPDATE episodes SET latest = :id, open = :open WHERE number = :number", row)
            return
        if kind == "state" and state == row["state"] and not news:
            _go_on(connection, row["number"], end, at, at)
            connection.execute(
                "UPDATE episodes SET latest = :id, earlier = seconds, camera = :camera "
                "WHERE number = :number",
                row,
            )
            return
        # Subjects are numbered afresh in each run, and one that was killed leaves visits open.
        if kind == "visit" and ends and abs(time - row["time"]) <= _SAME_START:
            connection.execute(
                f"UPDATE episodes SET {_NAMES}, latest = :id, end = :end, seconds = earlier + :seconds, "
                f"open = 0, start = iif(:end < start - {SLACK}, :start, start) WHERE number = :number",
                row,
            )
            return
        connection.execute(f"UPDATE episodes SET open = 0 WHERE {_OPEN}", row)
    columns = [*texts, "kind", "camera", "track", "start", "end", "time", "seconds", "open"]
    connection.execute(
        f"INSERT INTO episodes (first, latest, {', '.join(columns)}) "
        f"VALUES (:id, :id, :{', :'.join(columns)})",
        row,
    )


def lengthen(connection: Connection, id: str, end: float, seconds: float) -> None:
    """Note that the state or visit that this event began or resumed has been seen for `seconds` since.

    If the clock has gone back meanwhile, its start is counted from its end.
    """
    connection.execute(
        "UPDATE episodes SET end = ?1, seconds = earlier + ?2, "
        f"start = iif(?1 < start - {SLACK}, ?1 - earlier - ?2, start) WHERE latest = ?3",
        [end, seconds, id],
    )


def lengthen_outage(connection: Connection, stream: str, since: float, until: float) -> str | None:
    """Note that the stream has been seen to be offline for this time. Returns the id of that event."""
    found = "SELECT number, end, latest FROM episodes WHERE open AND kind = 'outage' AND stream = ?"
    if last := connection.execute(f"{found} ORDER BY number DESC", [storable(stream)]).fetchone():
        _go_on(connection, last[0], last[1], since, until)
    return last[2] if last else None


def _resume_visit(connection: Connection, began: str, row: Mapping[str, Any]) -> bool:
    """Carry a visit on under its subject's new number. Returns whether the history has it."""
    found = "SELECT number, end FROM episodes WHERE first = ? ORDER BY number DESC LIMIT 1"
    if visit := connection.execute(found, [began]).fetchone():
        _go_on(connection, visit[0], visit[1], row["start"], row["start"])
        connection.execute(
            "UPDATE episodes SET latest = :id, track = :track, time = :time, earlier = seconds, open = 1 "
            "WHERE number = :number",
            {**row, "number": visit[0]},
        )
    return bool(visit)


def _go_on(connection: Connection, number: int, end: float, since: float, until: float) -> None:
    """An episode that was last seen at `end` has been seen again, from `since` to `until`."""
    if since > end:
        connection.execute("INSERT INTO gaps VALUES (?, ?, ?)", [number, end, since])
    connection.execute(
        "UPDATE episodes SET end = max(end, ?), seconds = seconds + ? WHERE number = ?",
        [until, max(0.0, until - max(since, end)), number],
    )
