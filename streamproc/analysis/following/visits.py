"""The one place where a visit's `enter` and `leave` are worked out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamproc.analysis.spec import RegionName
from streamproc.events import Event, EventPicture, Result, state_name

NAMING_SECONDS = 1.0  # for which `enter` waits for the subject to have a state
_MOST_LABELS = 3  # that one visit keeps a picture for

EventAndPicture = tuple[Event, EventPicture | None]


class _Look(NamedTuple):
    """One frame's view of a subject."""

    result: Result
    name: str
    picture: EventPicture | None

    @property
    def worth(self) -> float:
        """A view is better for a higher score, and a little for showing the subject larger."""
        result, size = self.result, self.result.box.size if self.result.box else (1, 1)
        scores = (each.score for each in result.categories if result.state in (None, each.label))
        return float(max(next(scores, 0.0), 0.01) * (size[0] * size[1]) ** 0.25)


@dataclass
class _Visit:
    first: Result
    last: Result
    enter: Event | None = None
    votes: dict[str, float] = field(default_factory=dict)  # the seconds in each state, times its score
    looks: dict[str | None, _Look] = field(default_factory=dict)  # the best in each state

    @property
    def best(self) -> _Look:
        return self.looks[max(self.votes, key=self.votes.__getitem__, default=None)]


class Visits:
    """Turns one stream's results into events, each with its picture."""

    def __init__(self) -> None:
        self._open: dict[int, _Visit] = {}

    @property
    def standing(self) -> list[Event]:
        """The `enter` of each subject that has not left."""
        return [visit.enter for visit in self._open.values() if visit.enter]

    def among(
        self, results: Iterable[Result], tracks: Collection[int | None], picture: EventPicture | None
    ) -> list[EventAndPicture]:
        """One frame's results. `tracks` are all that go on, even if they are out of sight in this frame."""
        told = self._leave([track for track in self._open if track not in tracks], None)
        for result in results:
            if result.track is not None:
                visit = self._open.setdefault(result.track, _Visit(result, result))
                look = _Look(result, state_name(result), picture)
                _add(visit, look)
                if not visit.enter and (result.state or result.time - visit.first.time >= NAMING_SECONDS):
                    visit.enter = _event("enter", visit.first, look)
                    told.append((visit.enter, picture))
        return told

    def end(self, reason: str | None, keep: Collection[RegionName] = ()) -> list[EventAndPicture]:
        """The visits in every other region are over."""
        return self._leave([n for n, visit in self._open.items() if visit.first.region not in keep], reason)

    def _leave(self, tracks: list[int], reason: str | None) -> list[EventAndPicture]:
        told = []
        for visit in map(self._open.pop, tracks):
            best, duration = visit.best, round(visit.last.time - visit.first.time, 6)
            if not visit.enter:
                told.append((_event("enter", visit.first, best), best.picture))
            told.append((_event("leave", visit.last, best, duration, reason), best.picture))
        return told


def _add(visit: _Visit, look: _Look) -> None:
    result, state = look.result, look.result.state
    if state is not None:
        seconds = max(result.time - visit.last.time, 1e-3)
        visit.votes[state] = visit.votes.get(state, 0.0) + seconds * (result.state_score or 0.0)
        visit.looks.pop(None, None)
        if len(visit.votes) > _MOST_LABELS:
            least = min((label for label in visit.votes if label != state), key=visit.votes.__getitem__)
            del visit.votes[least], visit.looks[least]
    visit.last, old = result, visit.looks.get(state)
    # Only a frame that the model has seen replaces another: a later one may show the subject's back.
    if (state is not None or not visit.votes) and (not old or (not result.reused and look.worth > old.worth)):
        visit.looks[state] = look


def _event(
    kind: str, at: Result, look: _Look, duration: float | None = None, reason: str | None = None
) -> Event:
    """Its time is `at`'s. Its answer and its box are those of its picture."""
    seen = look.result
    scores = (each.score for each in seen.categories if each.label == seen.state)
    return Event(
        kind=kind,
        stream=at.stream,
        source=at.source,
        region=at.region,
        track=at.track,
        box=seen.box,
        state=seen.state,
        display_name=None if seen.state is None else look.name,
        score=next(scores, seen.state_score),
        detected=seen.detected.label if seen.detected else None,
        duration=duration,
        frame=at.frame,
        time=at.time,
        timestamp=at.timestamp,
        reason=reason,
    )
