"""A message in a person's words, such as "Garage door has been open for 5 minutes"."""

import re
from collections import Counter
from datetime import datetime
from typing import Literal

from streamproc.alerts.message import Message
from streamproc.events import Event
from streamproc.text import OUTAGES, UNKNOWN, count_of

_Tense = Literal["plain", "now", "since", "still", "past", "over"]
_VERBS = {  # for one subject, for several, and for a camera
    "plain": ("is", "are", "shows"),
    "now": ("is now", "are now", "now shows"),
    "since": ("has been", "have been", "has shown"),
    "still": ("is still", "are still", "still shows"),
    "past": ("was", "were", "showed"),
    "over": ("is no longer", "are no longer", "no longer shows"),
}
_UNNAMED = "main"  # the stream of a pipeline that names none
_ENDINGS = ("leave", "online")
_MOST_LISTED = 3  # of the things that happened in a backlog


def place(event: Event) -> str:
    """Where it happened, as a heading."""
    return _capital(_place(event) or "camera")


def summary(message: Message, counted: str | None = None) -> str:
    """What the message says. `counted` is the label of the subjects that its rule counts, if it has one."""
    event, lasted = message.event, span(message.lasted)

    def says(tense: _Tense, about: Event = message.began or event) -> str:
        return _capital(_clause(about, tense, message.count, counted))

    if event.kind == "online":
        return f"{_capital(_camera(event))} is back online after {span(event.duration or message.lasted)}"
    if event.kind == "cross":
        return says("past")
    if event.kind == "leave":
        left = f"the {_place(event)}" if event.region else f"the view of {_camera(event)}"
        return f"{_capital(_visitor(event))} has left {left} after {span(event.duration or 0.0)}"
    if message.alert == "reminder":
        return f"{says('still')} after {lasted}"
    if message.alert == "firing":  # with no `for`, a cooldown or the rule's hours may have held it back
        return f"{says('since')} for {lasted}" if message.waited or message.lasted >= 60 else says("plain")
    if message.cause == "hours":
        return f"{says('still')}, but the hours of this alert have ended"
    if message.cause == "condition":
        return f"{says('past')} for {lasted}. The other conditions of this alert no longer hold"
    if message.cause == "unknown":
        return f"{says('past')} for {lasted}, and now the state is unknown"
    if message.count and message.count > 1:
        return f"There are now fewer than {message.count} {_plural(counted)} {_at(event)}"
    if message.count:
        return f"There are no more {_plural(counted)} {_at(event)}"
    if event.kind == "change" and event.state and message.began and event.state != message.began.state:
        was = "It showed" if message.began.state and not _place(event) else "It was"
        return f"{says('now', event)}. {was} {_state(message.began)} for {lasted}"
    return says("over")


def notes(message: Message, counted: str | None = None) -> list[str]:
    """The sentences that follow a message which is late, or which stands for a backlog."""
    now, lines = message.made + message.late, []
    if message.late:
        lines.append(f"This message is {span(message.late)} late: it happened {_when(message.made, now)}.")
    if earlier := message.earlier:
        many = count_of(len(earlier), "earlier message")
        lines.append(f"It stands for {many}, of which the first was due {_when(earlier[0].made, now)}.")
        firing = (each for each in earlier if each.alert == "firing" and each.event.kind not in _ENDINGS)
        told = Counter(_capital(_clause(each.event, "past", each.count, counted)) for each in firing)
        for words, times in told.most_common(_MOST_LISTED):
            lines.append(f"{words} ({times} times)." if times > 1 else f"{words}.")
        if len(told) > _MOST_LISTED:
            lines.append(f"And {count_of(len(told) - _MOST_LISTED, 'other thing')} happened.")
    return lines


def span(seconds: float) -> str:
    """A length of time, no more exact than a person would give it.

    >>> span(8.2), span(90), span(303), span(3725)
    ('8 seconds', '90 seconds', '5 minutes', '1 hour and 2 minutes')
    """
    if seconds < 59.5 or 65 <= seconds < 115:
        return count_of(max(1, round(seconds)), "second")
    if (minutes := round(seconds / 60)) < 24 * 60:
        parts = zip(divmod(minutes, 60), ("hour", "minute"), strict=True)
    else:
        parts = zip(divmod(round(minutes / 60), 24), ("day", "hour"), strict=True)
    return " and ".join(count_of(count, unit) for count, unit in parts if count)


def _clause(event: Event, tense: _Tense, count: int | None, counted: str | None) -> str:
    """The condition that began with this event."""
    one, several, shows = _VERBS[tense]
    if event.kind in OUTAGES:
        return f"{_camera(event)} {one} offline"
    if event.kind == "cross":
        return f"{_visitor(event)} crossed the {_place(event)}, going {event.direction}"
    if count and count > 1:
        return f"at least {count} {_plural(counted)} {several} {_at(event)}"
    if event.kind != "change":
        return f"{_visitor(event)} {one} {_at(event)}"
    where = _place(event)
    if event.state is None:
        return f"{f'the state of the {where}' if where else 'what the camera shows'} {one} {UNKNOWN}"
    return f"{where} {one} {_state(event)}" if where else f"the camera {shows} {_state(event)}"


def _place(event: Event) -> str:
    """The names of the stream and of the region or line, as words. A word that both have is said once."""
    stream, region = _stream_words(event), re.findall(r"[^\s_/-]+", event.region or event.line or "")
    return " ".join([*(word for word in stream if word not in region), *region])


def _stream_words(event: Event) -> list[str]:
    return [] if event.stream == _UNNAMED else re.findall(r"[^\s_/-]+", event.stream)


def _camera(event: Event) -> str:
    name = " ".join(_stream_words(event))
    if re.search(r"cam(era)?(\b|\d)", name, re.IGNORECASE):
        return name
    return f"the {name} camera" if name else "the camera"


def _at(event: Event) -> str:
    return f"at the {_place(event)}" if event.region else f"in view of {_camera(event)}"


def _state(event: Event) -> str:
    """With no place to describe, a label may be any part of speech, so it is quoted."""
    label = (event.display_name or event.state or UNKNOWN).replace("_", " ")
    return label if _place(event) or not event.state else f"“{label}”"


def _visitor(event: Event) -> str:
    label = (event.display_name or event.state or event.detected_name or event.detected or "").replace(
        "_", " "
    )
    if not label or (label[0].isupper() and " " not in label):  # such as a pet's name
        return label or "something"
    return f"{'an' if re.match(r'(?!uni|eu)[aeiou]', label, re.IGNORECASE) else 'a'} {label}"


def _plural(label: str | None) -> str:
    label = (label or "subject").replace("_", " ")
    irregular = {"person": "people", "child": "children", "mouse": "mice", "sheep": "sheep", "deer": "deer"}
    if label in irregular:
        return irregular[label]
    if re.search(r"[^aeiou]y$", label):
        return label[:-1] + "ies"
    return label + ("es" if label.endswith(("s", "x", "ch", "sh")) else "s")


def _when(timestamp: float, now: float) -> str:
    then = datetime.fromtimestamp(timestamp)
    days = (datetime.fromtimestamp(now).date() - then.date()).days
    day = "" if days == 0 else "yesterday " if days == 1 else f"on {then.day} {then:%B} "
    return f"{day}at {then:%H:%M}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
