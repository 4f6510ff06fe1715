"""A user's own title and text for a message, in which {state} and the like stand for its fields."""

import re
from dataclasses import fields
from datetime import datetime
from string import Formatter
from typing import Any

from streamproc.alerts import wording
from streamproc.alerts.message import Message
from streamproc.errors import suggest
from streamproc.events import Event
from streamproc.text import OUTAGES, UNKNOWN

TITLE, BODY = "{place}", "{summary}"
_TEST = "Test from streamproc", "This is only a test. Alerts can reach you here."
_FIELDS = [*(field.name for field in fields(Event)), "alert", "clock", "place", "summary"]


class _Template(Formatter):
    """A field that does not apply is empty, and a label cannot add a line."""

    def format_field(self, value: Any, format_spec: str) -> str:
        return _one_line("" if value is None else format(value, format_spec))


def checked(text: str) -> str:
    for _, name, spec, _ in _Template().parse(text):
        if name is not None and name not in _FIELDS:
            hint = suggest(name, _FIELDS) or f" (expected one of {', '.join(_FIELDS)})"
            raise ValueError(f"an event has no field {{{name}}}{hint}")
        if spec and re.search(r"\d{4}|\{", spec):
            raise ValueError(f"the format of {{{name}}} is too wide")
    numbers: Any = dict.fromkeys(["score", "duration", "time", "timestamp"], 0.5) | {"track": 1, "frame": 1}
    names = "kind", "stream", "source", "region", "line", "direction", "state", "previous", "reason"
    words: Any = dict.fromkeys([*names, "detected", "detected_name"], "a")
    example = Message("firing", Event(**numbers, **words))
    _Template().format(text, **_values(example, None))  # such as {state:.2f}
    return text


def filled(title: str, body: str, message: Message, counted: str | None = None) -> tuple[str, str]:
    """The title and the text. `counted` is as in `wording.summary`.

    A template with neither {alert} nor {summary} was written for the beginning of an episode, so it is not
    sent as it stands for a reminder or an end. A test uses no template, so that nobody takes it for an alert.
    """
    if message.alert == "test":
        return _TEST
    if message.alert != "firing" and not _tells_alerts_apart(body):
        body = BODY if message.alert == "resolved" else f"Reminder: {body}"
    if message.alert == "resolved" and title not in ("", TITLE) and not _tells_alerts_apart(title):
        title = f"Ended: {title}"
    values = _values(message, counted)
    text = _Template().format(body, **values).strip() or _one_line(values["summary"])
    notes = map(_one_line, wording.notes(message, counted))
    return _Template().format(title, **values), "\n".join([text, *notes])


def _tells_alerts_apart(template: str) -> bool:
    return any(name in ("alert", "summary") for _, name, _, _ in _Template().parse(template))


def _values(message: Message, counted: str | None) -> dict[str, Any]:
    event = message.event
    values = event.to_dict()
    if event.kind not in OUTAGES:
        values["state"] = values["display_name"] = event.display_name or event.state or UNKNOWN
        values["previous"] = message.previous_name or event.previous or UNKNOWN
    return values | {
        "alert": message.alert,
        "place": wording.place(event),
        "summary": wording.summary(message, counted),
        "clock": f"{datetime.fromtimestamp(event.timestamp):%H:%M:%S}",
    }


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text)
