"""The `history` command."""

import codecs
import csv
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamproc.cli.reports import print_table, stdout
from streamproc.cli.terminal import plain, say
from streamproc.errors import ArgumentError, choose, suggest
from streamproc.text import DIRECTIONS, KINDS, OUTAGES, UNKNOWN, as_cell, in_units, to_json

if TYPE_CHECKING:
    from streamproc.history.store import HistoryReader, Query

PAGE = 50
_COUNTED = ["stream", "region", "line", "direction", "kind", "state", "display_name", "count", "seconds"]
_DAY_COLUMNS, _HOUR_COLUMNS = ["day", *_COUNTED, "camera"], ["day", "hour", "zone", *_COUNTED, "camera"]
_EVENT_COLUMNS = [
    "local_time", "zone", "kind", "stream", "region", "line", "direction", "track", "state", "display_name",
    "detected", "detected_name", "score", "lasted", "reason", "time", "picture", "clip", "camera", "id",
]  # fmt: skip
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}

Line = dict[str, Any]
Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one. It may be repeated.")]


def history(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", show_default=False, help="As in --history.")],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="today, yesterday, 2h or 7d ago, or 2026-12-25 14:30.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="A day alone means its end.")] = None,
    kind: Names = None,
    stream: Names = None,
    region: Names = None,
    state: Names = None,
    detected: Names = None,
    line: Names = None,
    direction: Annotated[list[str] | None, typer.Option(metavar="in|out", help="Of a crossing.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"The latest N events ({PAGE}; with --json or --csv, all)."),
    ] = None,
    counts: Annotated[
        bool, typer.Option("--counts", help="Count and time states, visits and crossings.")
    ] = False,
    by: Annotated[
        str | None, typer.Option(metavar="day|hour", help="Count by day, which is the default, or by hour.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
) -> None:
    """List what has happened, oldest first. The pipeline may be running meanwhile."""
    from streamproc.history.store import HistoryReader, Query

    if as_json and as_csv:
        raise ArgumentError("--json and --csv are two ways to print the same: leave out one of them")
    counts, hourly = counts or by is not None, choose("--by", by or "day", ("day", "hour")) == "hour"
    times = _parse_time("--since", since or "0"), _parse_time("--until", until) if until else float("inf")
    kinds = [choose("--kind", each, KINDS) for each in kind or ()]
    directions = [choose("--direction", each, DIRECTIONS) for each in direction or ()]
    typed = Query(
        *times, kinds, stream or (), region or (), state or (), line or (), directions, detected or ()
    )
    reader = HistoryReader(folder.expanduser())
    query = replace(typed, **{name: _with_members(reader, name, typed) for name in ("state", "detected")})
    if counts:
        lines: Iterable[Line] = _counts(reader, query, hourly)
    else:
        if state and not set(state) <= set(reader.known("state")):
            query = replace(query, display_names=True)
        lines = reader.events(
            query, min(limit, sys.maxsize) if limit else None if as_json or as_csv else PAGE
        )
    found = False
    if as_json:
        for each in lines:
            found = sys.stdout.buffer.write(to_json(each) + b"\n") > 0
    elif as_csv and counts:
        found = _print_csv(_HOUR_COLUMNS if hourly else _DAY_COLUMNS, lines)
    elif as_csv:
        found = _print_csv(_EVENT_COLUMNS, (each | _local_time(each["timestamp"]) for each in lines))
    elif found := bool(lines := list(lines)):
        (_print_counts if counts else _print_events)(lines)
        if len(lines) == PAGE and not (limit or counts):
            say(f"These are the latest {PAGE}. For more, add --limit N or --until TIME")
    sys.stdout.buffer.flush()
    if not found:
        say(f"No event matches{_unknown_name_hint(reader, typed)}")


def _with_members(reader: "HistoryReader", field: str, query: "Query") -> Any:
    """As in a rule, a group such as `animal` stands for its members, unless a label has that name."""
    if not (names := getattr(query, field)):
        return ()
    from streamproc.models.labels.coco import GROUPS

    groups = {name: GROUPS[name] for name in names if name in GROUPS and name not in reader.known(field)}
    return [member for name in names for member in groups.get(name, [name])]


def _counts(reader: "HistoryReader", query: "Query", hourly: bool) -> list[Line]:
    from streamproc.history.counts import local_days, local_hours, tally

    asked = replace(query, kind=query.kind or [kind for kind in KINDS if kind not in OUTAGES])
    lines = []
    for count in tally(reader.episodes(asked), asked, local_hours if hourly else local_days):
        line = vars(count) | _local_time(count.start)
        lines.append({name: line[name] for name in (_HOUR_COLUMNS if hourly else _DAY_COLUMNS)})
    return lines


@lru_cache(maxsize=1)
def _local_time(timestamp: float) -> Line:
    """`zone` tells apart the two hours that have one name when the clocks go back."""
    text = datetime.fromtimestamp(timestamp).astimezone().isoformat(" ", "seconds")
    return {"day": text[:10], "hour": text[11:16], "local_time": text[:19], "zone": f"UTC{text[19:]}"}


def _print_csv(columns: Sequence[str], lines: Iterable[Line]) -> bool:
    """Return whether there was a line."""
    out, found = codecs.getwriter("utf-8")(sys.stdout.buffer, "backslashreplace"), False
    writer = csv.writer(out)
    writer.writerow(columns)
    for line in lines:
        cells = (line[name] for name in columns)
        writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
        found = True
    return found


def _print_counts(lines: list[Line]) -> None:
    hourly, zones = "hour" in lines[0], {line.get("zone") for line in lines}
    rows: list[Line] = []
    for line, where in zip(lines, _places(lines), strict=True):
        rows.append(row := {"day": line["day"]})
        if hourly:
            row["hour"] = f"{line['hour']} {line['zone']}" if len(zones) > 1 else line["hour"]
        row |= {"where": where, "state": line["display_name"] or "offline"}
        row |= {"direction": line["direction"] or "", "count": line["count"]}
        row["total time"] = "" if line["kind"] == "cross" else in_units(line["seconds"])
    used = [column for column in rows[0] if any(row[column] != "" for row in rows)]
    title = "Each state, hour by hour" if hourly else "Each state, day by day"
    print_table(title, [{column: row[column] for column in used} for row in rows])


def _print_events(events: list[Line]) -> None:
    """Each file is on a line of its own, unbroken, so that a terminal can open it."""
    for event, where in zip(events, _places(events), strict=True):
        what = event["display_name"] or event["state"] or UNKNOWN
        if event["detected"] not in (None, event["state"]):
            what += f" ({event['detected_name'] or event['detected']})"
        if event["kind"] in OUTAGES:
            what = event["kind"]
        elif event["kind"] == "enter":
            what += " came"
        elif event["kind"] == "leave":
            what += f" left after {in_units(event['duration'])}"
        elif event["kind"] == "cross":
            what += f" went {event['direction']}"
        elif event["state"] and event["lasted"] is not None:
            what += f" for {in_units(event['lasted'])}"
        if event["reason"]:
            what += f" ({event['reason']})"
        line = plain(f"{datetime.fromtimestamp(event['timestamp']):%Y-%m-%d %H:%M:%S}  {where}: ")
        stdout.print(line + plain(what, "bold"), soft_wrap=True)
        for path in map(Path, filter(None, [event["picture"], event["clip"]])):
            near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            stdout.print(plain(f"    {near}", "dim"), soft_wrap=True)


def _places(lines: list[Line]) -> list[str]:
    """Return each one's stream and region or line, with its camera if several have had that stream's name."""
    cameras = Counter(stream for stream, camera in {(e["stream"], e["camera"]) for e in lines} if camera)
    return [
        "/".join(filter(None, [line["stream"], line["region"], line["line"]]))
        + (f" ({line['camera']})" if line["camera"] and cameras[line["stream"]] > 1 else "")
        for line in lines
    ]


def _unknown_name_hint(reader: "HistoryReader", query: "Query") -> str:
    from streamproc.history.store import DISPLAY_NAMES

    for field in ("stream", "region", "line", "state", "detected"):
        for name in getattr(query, field):
            known = reader.known(field) + (
                reader.known(DISPLAY_NAMES[field]) if field in DISPLAY_NAMES else []
            )
            if name not in known:
                what = "detected label" if field == "detected" else field
                return f": the history has no {what} {name!r}{suggest(name, known)}"
    return ""


def _parse_time(flag: str, text: str) -> float:
    """Return the Unix time that the text means. A time with no zone is local."""
    word, day_over = text.strip().lower(), timedelta(days=flag == "--until")
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])(?:in|ours?|ays?|eeks?)?(?: ago)?", word):
            return time.time() - float(ago[1]) * _UNITS[ago[2]]
        if re.fullmatch(r"0|\d{9,11}(\.\d+)?", word):
            return float(word)
        if word in ("today", "yesterday"):
            word = str(date.today() - timedelta(days=word == "yesterday"))
        elif re.fullmatch(r"\d?\d:\d\d(:\d\d)?", word):
            word = f"{date.today()} 0{word}" if word[1] == ":" else f"{date.today()} {word}"
        moment = datetime.fromisoformat(word.upper())
        return (moment + day_over if len(word) <= len("2026-12-25") else moment).timestamp()
    except (ValueError, OverflowError):
        raise ArgumentError(
            f"{flag}: expected today, yesterday, a time ago such as 2h or 7d, or a date such as "
            f"2026-12-25 or '2026-12-25 14:30', not {text[:60]!r}"
        ) from None
