"""A rule's episodes, and how those of a subject go on from region to region and through an outage."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamproc.alerts.facts import Appearance, Place, Sighting, shared_area
from streamproc.events import Event

FOUND_AGAIN_SECONDS = 3.0  # after an outage, for a subject that was moving. A later one is a new visitor
_SAME_PLACE = 0.5  # of the smaller box, which two sightings of a subject at rest must share

# What an episode is of: ("state", region, label), ("visit", region, track), ("count", region, None)
# or OUTAGE.
Topic = tuple[str, str | None, str | int | None]
OUTAGE: Topic = ("outage", None, None)


@dataclass
class Episode:
    event: Event  # the one that began it
    held: float = 0.0  # the seconds for which it has been seen to hold
    told_at: float | None = None  # when it was announced, or last reminded of
    began: float = -math.inf  # when `while` and `unless` came to allow it. No time before that counts
    appearance: Appearance | None = None  # of a visit's subject, when it was last seen
    missing: float = 0.0  # the seconds for which its subjects have been looked for, over all outages since


def elsewhere(
    episodes: Mapping[Topic, Episode], topic: Topic, regions: Iterable[str | None]
) -> list[Episode]:
    """The episodes of a visit's subject in other regions."""
    others = (("visit", region, topic[2]) for region in regions if topic[0] == "visit" and region != topic[1])
    return [episodes[other] for other in others if other in episodes]


def lost_visit(episodes: Mapping[Topic, Episode], place: Place, subject: Sighting) -> Topic | None:
    """The visit from before an outage or a restart that this subject continues, under a new number."""
    is_prompt = subject.event.timestamp - place.since <= FOUND_AGAIN_SECONDS
    scores = {
        topic: _likeness(old.appearance, subject.appearance, is_prompt)
        for topic, old in episodes.items()
        if topic[:2] == ("visit", subject.event.region) and topic[2] not in place.subjects
        if old.appearance and old.event.timestamp < place.since
    }
    return max(filter(scores.__getitem__, scores), key=scores.__getitem__, default=None)


def _likeness(old: Appearance, new: Appearance, is_prompt: bool) -> float:
    """It is 0 for two different subjects. One that stood still is known by its place."""
    if any(None not in pair and pair[0] != pair[1] for pair in zip(old[:2], new[:2], strict=True)):
        return 0.0
    if old.rest is None:
        return _SAME_PLACE * is_prompt
    if new.rest is None:
        return 0.0
    share = shared_area(old.rest, new.rest) / max(min(w * h for _, _, w, h in (old.rest, new.rest)), 1e-9)
    return share * (share >= _SAME_PLACE)
