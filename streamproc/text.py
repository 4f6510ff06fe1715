"""Values as text, for people and as JSON."""

import json
from typing import Any

KINDS = ("change", "enter", "leave", "cross", "offline", "online")  # of events
OUTAGES = ("offline", "online")
DIRECTIONS = ("in", "out")  # of a crossing
UNKNOWN = "unknown"

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=float).encode


def to_json(value: Any) -> bytes:
    """One line of UTF-8 JSON. A number that JSON lacks becomes null.

    >>> to_json({"label": "né", "scores": [float('nan')]}).decode()
    '{"label": "né", "scores": [null]}'
    """
    try:
        text = _encode(value)
    except ValueError:
        text = json.dumps(_finite(value), ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # a file name that is not UTF-8 becomes JSON escapes


def _finite(value: Any) -> Any:
    return json.loads(json.dumps(value, default=float), parse_constant=lambda _: None)


def as_cell(name: str | None) -> str | None:
    """A name for a CSV file. One that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{name}" if name and name.lstrip().startswith(("=", "+", "-", "@")) else name


def count_of(count: int, noun: str) -> str:
    """A number with its noun.

    >>> count_of(1, "frame"), count_of(0, "frame")
    ('1 frame', '0 frames')
    """
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def in_units(seconds: float) -> str:
    """A length of time, for people.

    >>> in_units(2.54), in_units(300), in_units(3725), in_units(90000)
    ('2.5 s', '5 min', '1 h 2 min', '25 h')
    """
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    if round(seconds) < 3600:
        parts = zip(divmod(round(seconds), 60), ("min", "s"), strict=True)
    else:
        parts = zip(divmod(round(seconds / 60), 60), ("h", "min"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)
