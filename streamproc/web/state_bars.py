"""The History tab's bars, which show each region's states over a day or an hour."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from streamproc.history.store import Json, Query, Stretch

CELLS = 1440  # of a bar: a minute each, for a day


def bars(lanes: Iterable[tuple[str, str | None]], stretches: Iterable[Stretch], query: Query) -> list[Json]:
    """Return a bar for each lane, which is a stream and a region, and for any other that has a stretch."""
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
    """Return the exact total of each state, where None means offline, and the runs of cells to draw.

    A run is its first cell, its length and its state's index. Short stretches are drawn over long ones,
    so that a door which was open for ten seconds still shows.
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
