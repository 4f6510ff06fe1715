"""The terminal as a sink: it logs changes of state, and counts what was seen for the summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from streamproc.analysis.counts import Counts
from streamproc.analysis.stream_info import StreamInfo
from streamproc.cli.terminal import place, say
from streamproc.events import Event, Result, state_name
from streamproc.sinks.base import Output
from streamproc.text import UNKNOWN, count_of, in_units

MIN_SCORE = 0.5  # for a frame's top label to count, in a region that never had a state


@dataclass
class _Seen:
    """Counts of one region's frames."""

    states: Counter[str] = field(default_factory=Counter)
    tops: Counter[str] = field(default_factory=Counter)
    had_state: bool = False
    last: Result | None = None


class Findings(Output):
    name = "the terminal"

    def __init__(self, logs_changes: bool) -> None:
        self._logs_changes = logs_changes
        self._streams: set[str] = set()
        self._visits: dict[tuple[str, str | None], Counter[str]] = {}  # of the regions that are followed
        self._lines: dict[tuple[str, str], defaultdict[str, Counts]] = {}  # each line's crossings, by label
        self._seen: defaultdict[tuple[str, str | None], _Seen] = defaultdict(_Seen)

    def add_stream(self, stream: StreamInfo) -> None:
        self._streams.add(stream.name)
        for region in stream.followed:
            self._visits.setdefault((stream.name, region), Counter())
        for line in stream.lines:
            self._lines.setdefault((stream.name, line), defaultdict(Counts))

    def on_event(self, event: Event) -> None:
        what = event.display_name or UNKNOWN
        if event.track is not None:
            what = event.display_name or (f"{UNKNOWN} ({event.detected})" if event.detected else UNKNOWN)
            if event.kind == "leave":
                self._visits[event.stream, event.region][what] += 1
            verb = "came" if event.kind == "enter" else f"left after {in_units(event.duration or 0.0)}"
            if event.line:
                by_label, verb = self._lines[event.stream, event.line], f"went {event.direction}"
                by_label[what] = by_label[what].after(event)
            what = f"subject {event.track} {verb}: {what}"
        if (event.track is not None or (event.kind == "change" and not event.reason)) and self._logs_changes:
            where = place(event.stream, event.line or event.region, len(self._streams) > 1)
            say(f"{event.time:8.1f} s  {where}{what}")

    def write(self, results: Sequence[Result]) -> None:
        for result in results:
            self._count(result)

    def _count(self, result: Result) -> None:
        seen = self._seen[result.stream, result.region]
        seen.last, seen.had_state = result, seen.had_state or result.state is not None
        seen.states[state_name(result)] += 1
        sure = (top.display_name or top.label for top in result.categories[:1] if top.score >= MIN_SCORE)
        seen.tops[next(sure, UNKNOWN)] += 1

    def lines(self) -> Iterator[str]:
        """Each region's commonest states. Photos give top labels instead, and a lone photo its scores."""
        for (stream, region), seen in list(self._seen.items()):
            if (visits := self._visits.get((stream, region))) is not None:
                found = [f"{label}: {count_of(n, 'visit')}" for label, n in visits.most_common(8)]
                if len(visits) != 1:
                    found.append(f"{visits.total()} in all" if visits else "no visits")
            elif seen.last and seen.tops.total() == 1:
                found = [f"{c.display_name or c.label} {c.score:.0%}" for c in seen.last.categories]
            else:
                counts = seen.states if seen.had_state else seen.tops
                found = [f"{label} on {count_of(count, 'frame')}" for label, count in counts.most_common(3)]
                found += [f"and {len(counts) - 3} more"] if len(counts) > 3 else []
            yield place(stream, region, len(self._streams) > 1) + (", ".join(found) or "nothing")
        for (stream, line), by_label in list(self._lines.items()):
            total = Counts(crossings=sum((Counter(each.crossings) for each in by_label.values()), Counter()))
            ranked = sorted(by_label.items(), key=lambda each: -sum(each[1].crossings.values()))[:8]
            parts = "; ".join(f"{label}: {counts.in_words(line)}" for label, counts in ranked)
            words = total.in_words(line) + (f" ({parts})" if len(ranked) > 1 else "")
            yield place(stream, line, len(self._streams) > 1) + words
