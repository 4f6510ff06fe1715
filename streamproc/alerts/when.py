"""The keys of a rule."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from streamproc.alerts.hours import DAYS, Hours, parse_day, parse_hours
from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event
from streamproc.models.labels.coco import GROUPS
from streamproc.settings.section import Section
from streamproc.settings.values import Name, Names, Positive, listed, one_of, typed
from streamproc.text import DIRECTIONS, KINDS, OUTAGES, UNKNOWN

Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Count = Annotated[int, Field(ge=1, le=256)]
_Words = BeforeValidator(listed, json_schema_input_type=str | list[str])
_KINDS_WITH = {  # the kinds of event that each key is about
    "line": {"cross"},
    "direction": {"cross"},
    "detected": {"enter", "leave", "cross"},
    "region": {"change", "enter", "leave"},
    "state": {"change", "enter", "leave", "cross"},
}


class Condition(Section):
    """What another region shows."""

    stream: Name | None = None
    """By default, the rule's own stream, or else the only one that has this region."""
    region: Name | None = None
    state: Names | None = None
    """A label or its display name, or `unknown`. In a followed region, that of any subject."""
    detected: Names | None = None
    """The detector's label for a subject."""
    count: _Count | None = None
    """At least this many subjects."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.state or self.detected or self.count):
            raise ValueError("give the `state` that the region must have, or a `count` of subjects")
        return self


_Conditions = Annotated[
    list[Condition],
    Field(max_length=16),
    BeforeValidator(listed, json_schema_input_type=Condition | list[Condition]),
]


class When(Section):
    """What a rule watches. Each key that is given must match."""

    kind: Annotated[list[Annotated[str, one_of(*KINDS)]], _Words] | None = None
    """change, enter, leave, cross, offline or online."""
    stream: Names | None = None
    region: Names | None = None
    line: Names | None = None
    """A line that a subject crosses."""
    direction: Annotated[str, one_of(*DIRECTIONS)] | None = None
    """Of that crossing: in or out."""
    state: Names | None = None
    """A label or its display name, or `unknown`. `animal` and `vehicle` stand for their members."""
    detected: Names | None = None
    """The detector's label for a subject, where a classifier gives the state."""
    count: _Count | None = None
    """At least this many subjects are in the region."""
    seconds: Annotated[Seconds, Field(alias="for")] = 0.0
    """Seconds for which it must have been seen to hold."""
    between: Annotated[Hours, typed(parse_hours, str)] | None = None
    """Local times, such as "22:00-06:00"."""
    days: Annotated[list[Annotated[int, typed(parse_day, str)]], _Words] | None = None
    """Such as [sat, sun]."""
    only_while: Annotated[_Conditions | None, Field(alias="while")] = None
    """Conditions that must all hold too."""
    unless: _Conditions | None = None
    """Conditions of which none may be known to hold."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        for key in "kind", "stream", "days", *_KINDS_WITH:
            if getattr(self, key) == []:
                raise ValueError(f"{key} is an empty list, which nothing would match")
        for key in ("kind", "line", "direction") if self.count else ():
            if getattr(self, key) not in (None, ["enter"]):
                raise ValueError(f"`count` is about the subjects that are present, so leave out `{key}`")
        if not self.kinds:
            raise ValueError(
                "a crossing has no region. For both visits and crossings, add `kind: [enter, cross]`"
            )
        for key, kinds in _KINDS_WITH.items():
            if self.kind and getattr(self, key) and not kinds & self.kinds:
                raise ValueError(f"{_an_event(self.kind[0])} has no {key}")
        if self.seconds and self.names_crossings:
            raise ValueError("a crossing takes no time, so leave out `for`")
        return self

    @property
    def kinds(self) -> frozenset[str]:
        """Unless `kind` says otherwise, a rule is about the events that have all of its keys."""
        if self.count:
            return frozenset(["enter"])
        allowed = (kinds for key, kinds in _KINDS_WITH.items() if getattr(self, key))
        return frozenset(self.kind or frozenset(KINDS).intersection(*allowed))

    @property
    def names_crossings(self) -> bool:
        return bool(self.line or self.direction or "cross" in (self.kind or ()))

    def question(self, *keys: str) -> dict[str, Any]:
        """What it watches, by which its stored state is found. Later keys count only where they are given."""
        given = (key for key in ("line", "direction", "detected") if getattr(self, key))
        return self.model_dump(include={"kind", "region", "state", *keys, *given})

    def to_dict(self) -> dict[str, Any]:
        """Its keys, as a file could have them."""
        keys = self.model_dump(exclude_defaults=True, by_alias=True)
        if self.between:
            keys["between"] = "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in self.between)
        return keys | ({"days": [DAYS[day] for day in self.days]} if self.days else {})

    def matches(self, event: Event, stream: StreamInfo) -> bool:
        """Whether the event has a wanted kind, place and label."""
        if event.kind not in self.kinds or event.kind in OUTAGES:
            return event.kind in self.kinds
        if event.kind == "cross":
            is_there = is_among(event.line, self.line) and self.direction in (None, event.direction)
        else:
            is_there = is_among(event.region, self.region)
        return is_there and shows(event, self, stream)


class RuleKeys(Section):
    """The keys of every sink that has a rule."""

    when: When | None = None
    cooldown: Seconds = 0.0
    """The least seconds between two messages about the same stream, state, and region or crossing."""
    forget: Seconds = 60.0
    """Seconds for which a region may be unknown, as while someone stands in front, before an episode ends."""


class PictureKeys(RuleKeys):
    picture: bool = True
    """Include a picture of the frame that caused the event."""


class AlertKeys(PictureKeys):
    """The keys of every sink that sends messages."""

    name: Name | None = None
    """What people call the destination, such as "my phone". The page and errors use it."""
    repeat: Positive | None = None
    """Send a reminder after so many seconds, again and again, while the episode lasts."""
    resolved: bool = False
    """Also say when an episode that was announced has ended."""
    min_interval: Seconds = 0.0
    """The least seconds between any two announcements of this sink."""

    @model_validator(mode="after")
    def _can_last(self) -> Self:
        if (self.repeat or self.resolved) and self.when and self.when.kinds <= {"leave", "cross", "online"}:
            raise ValueError(
                f"{_an_event(min(self.when.kinds))} does not last, so it cannot repeat or be resolved"
            )
        return self


class RetriedKeys(AlertKeys):
    retry_for: Seconds = 259_200.0
    """Seconds after which a message that cannot be delivered is given up. The default is three days."""


def is_among(value: Any, wanted: list[str] | None) -> bool:
    return wanted is None or value in wanted


def shows(event: Event, keys: When | Condition, stream: StreamInfo) -> bool:
    """Whether it has a wanted `state` and, if it is about a subject, a wanted `detected`."""
    state, detected = (event.state or UNKNOWN, event.display_name), (event.detected, event.detected_name)
    return _is_named(*state, keys.state, stream, "labels") and (
        event.track is None or _is_named(*detected, keys.detected, stream, "detected")
    )


def _is_named(
    label: str | None, shown: str | None, names: list[str] | None, stream: StreamInfo, field: str
) -> bool:
    """A group's name stands for its members, unless a model has a label of that name."""
    if names is None or label in names or shown in names:
        return True
    groups = (name for name in names if not {label, shown}.isdisjoint(GROUPS.get(name, ())))
    return any(all(name not in (getattr(s, field) or ()) for s in stream.states.values()) for name in groups)


def _an_event(kind: str) -> str:
    return f"{'an' if kind[0] in 'eo' else 'a'} {kind} event"
