"""A rule's episodes, and how those of a subject go on from region to region and through an outage."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamproc.alerts.facts import Appearance, Place, Sighting, shared_area
from streamproc.events import Event

FOUND_AGAIN_SECONDS = 3.0  # after an outage, for a subject that has moved. A later one is a new visitor
_SHORT_OUTAGE = 120.0  # seconds. After a longer one, a subject is known only by its place
_SAME_PLACE = 0.5  # of the smaller box, which two sightings of a subject at rest must share
_LEFT_ITS_PLACE = 0.1  # the likeness of a subject that stood still to one that is found elsewhere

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
    seen_at: float = 0.0  # the Unix time at which it last held


def elsewhere(
    episodes: Mapping[Topic, Episode], topic: Topic, regions: Iterable[str | None]
) -> list[Episode]:
    """The episodes of a visit's subject in other regions."""
    others = (("visit", region, topic[2]) for region in regions if topic[0] == "visit" and region != topic[1])
    return [episodes[other] for other in others if other in episodes]


def continue_visits(
    episodes: dict[Topic, Episode], place: Place, subjects: Mapping[int, Sighting]
) -> dict[int, Sighting]:
    """Give each visit from before an outage or a restart to its subject, which has a new number.

    Returns the subjects that are decided. One that seems to have left its place waits for a moment, in case
    the subject that stood there is still found there.
    """
    decided = dict(subjects)
    for track, subject in subjects.items():
        if (topic := ("visit", subject.event.region, track)) in episodes:
            continue
        scores = {
            lost: _likeness(old, subject, place)
            for lost, old in episodes.items()
            if lost[:2] == topic[:2] and lost[2] not in place.subjects and old.event.timestamp < place.since
        }
        if not (best := max(filter(scores.__getitem__, scores), key=scores.__getitem__, default=None)):
            continue
        if scores[best] == _LEFT_ITS_PLACE and place.watched <= FOUND_AGAIN_SECONDS:
            del decided[track]
        else:
            episodes[topic] = episodes.pop(best)
    return decided


def _likeness(lost: Episode, subject: Sighting, place: Place) -> float:
    """It is 0 for two different subjects."""
    old, new = lost.appearance, subject.appearance
    if not old or any(None not in pair and pair[0] != pair[1] for pair in zip(old[:2], new[:2], strict=True)):
        return 0.0
    if old.rest and new.rest:
        smaller = min(width * height for _, _, width, height in (old.rest, new.rest))
        if (share := shared_area(old.rest, new.rest) / max(smaller, 1e-9)) >= _SAME_PLACE:
            return share
    found, missed_before = subject.event.timestamp, max(0.0, lost.missing - place.watched)
    is_prompt = max(0.0, found - place.since) + missed_before <= FOUND_AGAIN_SECONDS
    if not is_prompt or found - lost.seen_at > _SHORT_OUTAGE:
        return 0.0
    return _LEFT_ITS_PLACE if old.rest else _SAME_PLACE
