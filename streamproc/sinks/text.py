"""Results and users' names as text: for people, for JSON, and for file names and topics."""

import hashlib
import json
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamproc.events import Result

KINDS = ("change", "enter", "leave", "offline", "online")  # of events
UNKNOWN = "unknown"


def state_name(result: "Result") -> str:
    """What a person should read for this result's state."""
    return result.display_name or result.state or UNKNOWN


def to_json(value: Any) -> bytes:
    """One line of UTF-8 JSON. A number that JSON lacks becomes null.

    >>> to_json({"label": "né", "scores": [float('nan')]}).decode()
    '{"label": "né", "scores": [null]}'
    """
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=float)
    except ValueError:
        text = json.dumps(_finite(value), ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # a file name that is not UTF-8 becomes JSON escapes


def _finite(value: Any) -> Any:
    return json.loads(json.dumps(value, default=float), parse_constant=lambda _: None)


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


def slug(name: str, *, ascii: bool = False) -> str:
    """A name as one part of a path or a topic. One that had to change gets a digest, to stay distinct.

    >>> slug("garage"), slug("../front door")
    ('garage', 'front_door-0a3b56')
    """
    if name == plain(name, ascii=ascii):
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{plain(name, ascii=ascii).strip('_')}-{digest}".lstrip("-")


def plain(name: str, *, ascii: bool = False) -> str:
    """At most 60 bytes of a name, with `_` for whatever is not a letter, a digit or a hyphen."""
    word = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII if ascii else 0)
    return word.encode()[:60].decode(errors="ignore") or "_"
