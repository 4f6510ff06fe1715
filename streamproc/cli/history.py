"""The `history` command."""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamproc.cli.reports import print_table, stdout
from streamproc.cli.terminal import plain, say
from streamproc.errors import ArgumentError, choose, suggest
from streamproc.text import KINDS, UNKNOWN, in_units, to_json

if TYPE_CHECKING:
    from streamproc.history.store import HistoryReader, Query

PAGE = 50
_VERBS = {"enter": "came", "leave": "left"}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}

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
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"The latest N events ({PAGE}; with --json, all)."),
    ] = None,
    counts: Annotated[
        bool, typer.Option("--counts", help="Count and time states and visits, by day.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List what has happened, oldest first. The pipeline may be running meanwhile."""
    from streamproc.history.store import HistoryReader, Query

    times = _parse_time("--since", since or "0"), _parse_time("--until", until) if until else float("inf")
    kinds = [choose("--kind", each, KINDS) for each in kind or ()]
    query = Query(*times, kinds, stream or (), region or (), state or ())
    reader = HistoryReader(folder.expanduser())
    if state and not set(state) <= set(reader.known("state")):
        query = replace(query, display_names=True)
    if counts:
        lines: Iterable[Mapping[str, Any]] = [asdict(c) | {"day": str(c.day)} for c in reader.counts(query)]
    else:
        lines = reader.events(query, min(limit, sys.maxsize) if limit else None if as_json else PAGE)
    if as_json:
        found = False
        for line in lines:
            found = sys.stdout.buffer.write(to_json(line) + b"\n") > 0
        sys.stdout.buffer.flush()
    elif found := bool(lines := list(lines)):
        if counts:
            rows = [
                {"day": each["day"], "where": where, "state": each["display_name"], "count": each["count"]}
                | {"total time": in_units(each["seconds"])}
                for each, where in zip(lines, _places(lines), strict=True)
            ]
            print_table("Each state, day by day", rows)
        else:
            _print_events(lines)
            if len(lines) == PAGE and not limit:
                say(f"These are the latest {PAGE}. For more, add --limit N or --until TIME")
    if not found:
        say(f"No event matches{_unknown_name_hint(reader, query)}")


def _print_events(events: list[Mapping[str, Any]]) -> None:
    """Each file is on a line of its own, unbroken, so that a terminal can open it."""
    for event, where in zip(events, _places(events), strict=True):
        what = event["display_name"] or event["state"] or UNKNOWN
        if event["kind"] != "change":
            what = f"{what} {_VERBS[event['kind']]}" if event["track"] is not None else event["kind"]
        if event["kind"] == "leave":
            what += f" after {in_units(event['duration'])}"
        elif event["state"] and event["lasted"] is not None:
            what += f" for {in_units(event['lasted'])}"
        if event["reason"]:
            what += f" ({event['reason']})"
        line = plain(f"{datetime.fromtimestamp(event['timestamp']):%Y-%m-%d %H:%M:%S}  {where}: ")
        stdout.print(line + plain(what, "bold"), soft_wrap=True)
        for path in map(Path, filter(None, [event["picture"], event["clip"]])):
            near = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            stdout.print(plain(f"    {near}", "dim"), soft_wrap=True)


def _places(lines: list[Mapping[str, Any]]) -> list[str]:
    """Return each line's stream and region, with its camera if several have had that stream's name."""
    cameras = Counter(stream for stream, camera in {(e["stream"], e["camera"]) for e in lines} if camera)
    return [
        "/".join(filter(None, [line["stream"], line["region"]]))
        + (f" ({line['camera']})" if line["camera"] and cameras[line["stream"]] > 1 else "")
        for line in lines
    ]


def _unknown_name_hint(reader: "HistoryReader", query: "Query") -> str:
    for column in ("stream", "region", "state"):
        for name in getattr(query, column):
            known = reader.known(column) + (reader.known("display_name") if column == "state" else [])
            if name not in known:
                return f": the history has no {column} {name!r}{suggest(name, known)}"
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
            word = f"{date.today()} {'0' * (word[1] == ':')}{word}"
        moment = datetime.fromisoformat(word.upper())
        return (moment + day_over if len(word) <= len("2026-12-25") else moment).timestamp()
    except (ValueError, OverflowError):
        raise ArgumentError(
            f"{flag}: expected today, yesterday, a time ago such as 2h or 7d, or a date such as "
            f"2026-12-25 or '2026-12-25 14:30', not {text[:60]!r}"
        ) from None
