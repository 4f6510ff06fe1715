"""The keys of a rule."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from streamproc.alerts.hours import DAYS, Hours, parse_day, parse_hours
from streamproc.events import Event
from streamproc.settings.section import Section
from streamproc.settings.values import Name, Names, Positive, listed, one_of, typed
from streamproc.text import KINDS, OUTAGES, UNKNOWN

Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Count = Annotated[int, Field(ge=1, le=256)]
_Words = BeforeValidator(listed, json_schema_input_type=str | list[str])


class Condition(Section):
    """What another region shows."""

    stream: Name | None = None
    """By default, the rule's own stream, or else the only one that has this region."""
    region: Name | None = None
    state: Names | None = None
    """A label or its display name, or `unknown`. In a followed region, that of any subject."""
    count: _Count | None = None
    """At least this many subjects."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.state or self.count):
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
    """change, enter, leave, offline or online."""
    stream: Names | None = None
    region: Names | None = None
    state: Names | None = None
    """A label or its display name, or `unknown`."""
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
        for key in (key for key in ("kind", "stream", "region", "state", "days") if getattr(self, key) == []):
            raise ValueError(f"{key} is an empty list, which nothing would match")
        if self.kind and set(self.kind) <= set(OUTAGES) and (self.state or self.region):
            raise ValueError(f"an {self.kind[0]} event has no state or region")
        if self.count and self.kind not in (None, ["enter"]):
            raise ValueError("`count` is about the subjects that are present, so leave out `kind`")
        return self

    @property
    def kinds(self) -> frozenset[str]:
        """A rule about a region or a state is about outages only if `kind` says so."""
        if self.count:
            return frozenset(["enter"])
        usual = set(KINDS) - set(OUTAGES) if self.region or self.state else KINDS
        return frozenset(self.kind or usual)

    def to_dict(self) -> dict[str, Any]:
        """Its keys, as a file could have them."""
        keys = self.model_dump(exclude_defaults=True, by_alias=True)
        if self.between:
            keys["between"] = "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in self.between)
        return keys | ({"days": [DAYS[day] for day in self.days]} if self.days else {})

    def matches(self, event: Event) -> bool:
        """Whether the event has a wanted kind, region and state."""
        if event.kind in OUTAGES:
            return event.kind in self.kinds
        return event.kind in self.kinds and is_among(event.region, self.region) and shows(event, self.state)


class RuleKeys(Section):
    """The keys of every sink that has a rule."""

    when: When | None = None
    cooldown: Seconds = 0.0
    """The least seconds between two messages about the same stream, region and state."""
    forget: Seconds = 60.0
    """Seconds for which a region may be unknown, as while someone stands in front, before an episode ends."""


class PictureKeys(RuleKeys):
    picture: bool = True
    """Include a picture of the frame that caused the event."""


class AlertKeys(PictureKeys):
    """The keys of every sink that sends messages."""

    repeat: Positive | None = None
    """Send a reminder after so many seconds, again and again, while the episode lasts."""
    resolved: bool = False
    """Also say when an episode that was announced has ended."""
    min_interval: Seconds = 0.0
    """The least seconds between any two announcements of this sink."""

    @model_validator(mode="after")
    def _can_last(self) -> Self:
        if (self.repeat or self.resolved) and self.when and self.when.kinds <= {"leave", "online"}:
            raise ValueError(
                f"a {min(self.when.kinds)} event does not last, so it cannot repeat or be resolved"
            )
        return self


class RetriedKeys(AlertKeys):
    retry_for: Seconds = 259_200.0
    """Seconds after which a message that cannot be delivered is given up. The default is three days."""


def is_among(value: Any, wanted: list[str] | None) -> bool:
    return wanted is None or value in wanted


def shows(event: Event, states: list[str] | None) -> bool:
    return states is None or (event.state or UNKNOWN) in states or event.display_name in states
