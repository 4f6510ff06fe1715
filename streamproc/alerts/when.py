"""The keys that choose events, and the check that a pipeline can produce what they ask for."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from streamproc.analysis.stream_info import RegionStates
from streamproc.errors import ConfigError, suggest
from streamproc.events import Event
from streamproc.settings.section import Section
from streamproc.settings.values import Names, listed, one_of
from streamproc.text import KINDS, OUTAGES, UNKNOWN

_MOST_LISTED = 12

Seconds = Annotated[float, Field(ge=0, le=1e9)]
_Kinds = Annotated[
    list[Annotated[str, one_of(*KINDS)]], BeforeValidator(listed, json_schema_input_type=str | list[str])
]


class _When(Section):
    kind: _Kinds | None = None
    """change, enter, leave, offline or online."""
    stream: Names | None = None
    region: Names | None = None
    state: Names | None = None
    """A label, its display name, or `unknown`."""

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        for key in (key for key, value in self if value == []):
            raise ValueError(f"{key} is an empty list, which no event would match")
        if self.kind and set(self.kind) <= set(OUTAGES) and (self.state or self.region):
            raise ValueError(f"an {self.kind[0]} event has no state or region")
        return self

    @property
    def seconds(self) -> float:
        return float(getattr(self, "for"))

    def matches(self, event: Event) -> bool:
        """Whether the event matches, ignoring `for`. An outage that `kind` names skips region and state."""
        if not (_among(event.kind, self.kind) and _among(event.stream, self.stream)):
            return False
        if event.kind in OUTAGES:
            return bool(self.kind) or not (self.region or self.state)
        names = event.state or UNKNOWN, event.display_name
        return _among(event.region, self.region) and any(_among(name, self.state) for name in names)

    def check(self, sink: str, streams: Mapping[str, RegionStates]) -> list[str]:
        """Raise ConfigError for a name that the pipeline lacks. For a class yet to be taught, only warn."""
        chosen = [regions for name, regions in streams.items() if _among(name, self.stream)]
        regions = [region for each in chosen for region in each if region is not None]
        for mistake in (*_absent("stream", self.stream, streams), *_absent("region", self.region, regions)):
            raise ConfigError(f"{sink}: {mistake}")
        states = [states for each in chosen for name, states in each.items() if _among(name, self.region)]
        if not self.state or any(each.labels is None for each in states):
            return []
        if not (labels := [label for each in states for label in each.labels or ()]):
            raise ConfigError(f"{sink}: `when` names a state, but the pipeline has `state: false`")
        mistakes = [f"{sink}: {mistake}" for mistake in _absent("state", self.state, [*labels, UNKNOWN])]
        if mistakes and not any(each.taught for each in states):
            raise ConfigError("\n".join(mistakes))
        return [f"{mistake}. It will match once that class is taught" for mistake in mistakes]


if TYPE_CHECKING:
    When = _When
else:  # `for` cannot be written as an attribute
    _for: Any = {"for": (Seconds, Field(0.0, description="Seconds that a state or outage must last."))}
    When = create_model(
        "When", __base__=_When, __doc__="Which events. Each key that is given must match.", **_for
    )


class Chosen(Section):
    """The keys that every sink of chosen events has."""

    when: When | None = None
    cooldown: Seconds = 0.0
    """After an event, drop others of the same kind, stream, region and state for this many seconds."""


def _among(value: str | None, wanted: list[str] | None) -> bool:
    return wanted is None or value in wanted


def _absent(what: str, wanted: list[str] | None, known: Collection[str]) -> Iterator[str]:
    names = list(dict.fromkeys(known))
    listing = f" (there is {', '.join(map(repr, names)) or 'none'})" if len(names) <= _MOST_LISTED else ""
    for name in (name for name in wanted or () if name not in names):
        yield f"`when` names the {what} {name!r}, which it can never hear of{suggest(name, names) or listing}"
