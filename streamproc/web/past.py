"""What happened: events since the start, for cameras that have no history, and bars of states."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamproc.events import Event, Result
from streamproc.history.database import Query, Stretch
from streamproc.history.spans import Span, Spans
from streamproc.text import OUTAGES, UNKNOWN

MOST_EVENTS = 5000  # since the start, of all cameras together
CELLS = 1440  # of a bar: a minute each, for a day

Json = dict[str, Any]


class Recent:
    """It answers as a history's `Reader` does, and has no pictures. It is safe on any thread."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._ended: deque[Span] = deque(maxlen=MOST_EVENTS)
        self._spans = Spans()
        self._names: dict[tuple[str, str | None], str | None] = {}  # by stream and label
        self._lock = threading.Lock()

    def hear(self, event: Event) -> None:
        event = replace(event)  # a copy has no picture, which would hold a frame
        with self._lock:
            self._events.append(event)
            self._names[event.stream, event.state] = event.display_name
            self._ended += self._spans.hear(event)
            self._spans.choose(event)

    def advance(self, results: Sequence[Result]) -> None:
        with self._lock:
            for result in results:
                self._spans.advance(result)

    def page(self, query: Query, before: tuple[float, str], limit: int) -> list[Json]:
        events, spans = self._matching(query)
        events = [
            e for e in events if query.since <= e.timestamp < query.until and (e.timestamp, e.id) < before
        ]
        events.sort(key=lambda event: (event.timestamp, event.id), reverse=True)
        lasted = {span.began.id: span.seconds for span in spans}
        return [
            event.to_dict()
            | {"lasted": lasted.get(event.id), "picture": None, "clip": None, "camera": None, "news": True}
            for event in events[:limit]
        ]

    def stretches(self, query: Query) -> Iterator[Stretch]:
        events, spans = self._matching(query)
        times = [(span.began, span.began.timestamp, span.timestamp) for span in spans]
        times += [
            (e, e.timestamp - (e.duration or 0), e.timestamp) for e in events if e.kind in ("leave", "online")
        ]
        for event, start, end in times:
            if end >= query.since and start < query.until:
                yield Stretch(
                    event.kind, event.stream, event.region, _state(event), start, end, event.display_name
                )

    def display_name(self, stream: str, state: str) -> str | None:
        with self._lock:
            return self._names.get((stream, state))

    def _matching(self, query: Query) -> tuple[list[Event], list[Span]]:
        def matches(event: Event) -> bool:
            wanted = (query.kind, event.kind), (query.stream, event.stream), (query.state, _state(event))
            return all(not names or name in names for names, name in (*wanted, (query.region, event.region)))

        with self._lock:
            events, spans = list(self._events), [*self._ended, *self._spans.chosen()]
        return list(filter(matches, events)), [span for span in spans if matches(span.began)]


def _state(event: Event) -> str | None:
    """As a history stores it."""
    return None if event.kind in OUTAGES else event.state or UNKNOWN


def bars(lanes: Iterable[tuple[str, str | None]], stretches: Iterable[Stretch], query: Query) -> list[Json]:
    """A bar for each lane, which is a stream and a region, and for any other that has a stretch."""
    by_lane: dict[tuple[str, str | None], list[Stretch]] = {lane: [] for lane in lanes}
    outages = defaultdict(list)
    for stretch in stretches:
        if stretch.kind == "online":
            outages[stretch.stream].append(stretch)
        else:
            by_lane.setdefault((stretch.stream, stretch.region), []).append(stretch)
    return [
        {"stream": stream, "region": region} | _bar(own + outages[stream], query.since, query.until)
        for (stream, region), own in by_lane.items()
    ]


def _bar(stretches: list[Stretch], since: float, until: float) -> Json:
    """`states` have exact totals, and None is offline. A run is a first cell, a length and a state's index.

    Short stretches are drawn over long ones, so that a door which was open for ten seconds still shows.
    """
    seconds: defaultdict[str | None, float] = defaultdict(float)
    names = {stretch.state: stretch.display_name or stretch.state for stretch in stretches}
    visits = Counter(stretch.state for stretch in stretches if stretch.kind == "leave")
    for stretch in stretches:
        seconds[stretch.state] += max(0.0, min(stretch.end, until) - max(stretch.start, since))
    order = {
        state: at
        for at, state in enumerate(sorted(seconds, key=lambda state: (-seconds[state], state or "")))
    }
    cells, scale = np.full(CELLS, -1), CELLS / (until - since)
    for stretch in sorted(stretches, key=lambda stretch: stretch.start - stretch.end):
        first = max(0, int((stretch.start - since) * scale))
        cells[first : max(first + 1, round((stretch.end - since) * scale))] = order[stretch.state]
    starts = np.flatnonzero(np.diff(cells, prepend=-2))
    runs = np.column_stack([starts, np.diff(starts, append=CELLS), cells[starts]])
    return {
        "states": [
            {"state": state, "display_name": names[state], "seconds": seconds[state], "visits": visits[state]}
            for state in order
        ],
        "runs": runs[runs[:, 2] >= 0].tolist(),
    }
