"""Chooses among one stream's events: by `when`, `for` and `cooldown`. It also marks repeated states."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from streamproc.alerts.announced import AnnouncedStates
from streamproc.alerts.when import When
from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Result
from streamproc.text import OUTAGES

# After an outage, a region may stay unknown this much longer than its rules need, and still resume its state.
RETURN_SECONDS = 10.0

_Region = str | None


@dataclass
class _Waiting:
    """An event that has yet to last for `for`."""

    event: Event
    due: float  # in stream time; for an outage, which has none, by time.monotonic()
    paused: float | None = None  # the stream time of the last result before an outage


@dataclass
class _Interrupted:
    """A state that an outage or a restart has cut off, and that may turn out not to have changed."""

    state: str | None
    change: Event | None = None  # to unknown; it is news only if the region stays so
    back: float | None = None  # the stream time of the first result since


class EventSelector:
    """Calls `choose(event, news)`. `news` is False if an outage or restart caused it, not a real change."""

    def __init__(
        self,
        info: StreamInfo,
        when: When,
        cooldown: float,
        memory: AnnouncedStates | None,
        choose: Callable[[Event, bool], None],
    ) -> None:
        self.info, self.memory = info, memory
        self._when, self._cooldown, self._choose = when, cooldown, choose
        self._waiting: dict[_Region, dict[int | None, _Waiting]] = {}  # by region, then by track
        self._outage: _Waiting | None = None
        self._interrupted = (
            {name: _Interrupted(state) for name, state in memory.states.items()} if memory else {}
        )
        self._afresh: set[_Region] = set()  # those that have had no result since the source was replaced
        self._last_chosen: dict[tuple[str, _Region, str | None], float] = {}

    @property
    def waiting(self) -> list[Event]:
        """The events that may yet be chosen, once they have lasted."""
        return [each.event for tracks in self._waiting.values() for each in tracks.values()]

    def describe(self, info: StreamInfo) -> None:
        if info.live and (info.source != self.info.source or info.ring is not self.info.ring):
            self._afresh = set(info.regions)
        self.info = info
        for region in {*self._waiting, *self._interrupted} - set(info.regions):
            self._drop(region)

    def hear(self, event: Event) -> None:
        if event.kind in OUTAGES:
            self._hear_outage(event)
        elif event.kind == "change" and event.track is None:
            self._hear_change(event)
        else:
            if event.kind == "leave":
                self._waiting.get(event.region, {}).pop(event.track, None)
            self._consider(event)

    def catch_up(self, event: Event) -> None:
        """Take an event from before the sink was added. It is announced only if it is waiting for `for`."""
        before = self._interrupted.pop(event.region, None) if event.kind == "change" else None
        if self._when.seconds and not (before and before.state == event.state):
            self.hear(event)
        else:
            if self.memory and event.kind == "change":
                self.memory.forget(event.region, event)
            self._restate(event)
            self._dealt_with(event)

    def advance(self, result: Result) -> None:
        """Advance stream time, and announce waiting events whose state has now lasted long enough."""
        self._afresh.discard(result.region)
        if before := self._interrupted.get(result.region):
            before.back = result.time if before.back is None else before.back
            if result.time - before.back > RETURN_SECONDS + self.info.settling:
                self._drop(result.region)
                if before.change:
                    self._consider(before.change, since=before.back)
        if tracks := self._waiting.get(result.region):
            for track, each in list(tracks.items()):
                if track != result.track or (track is None and result.state != each.event.state):
                    continue
                if each.paused is not None:  # the time that was not seen does not count
                    each.due, each.paused = each.due + result.time - each.paused, None
                if result.time >= each.due - 1e-6:
                    self._announce(tracks.pop(track).event)

    def tick(self) -> None:
        if self._outage and time.monotonic() >= self._outage.due:
            outage, self._outage = self._outage, None
            self._announce(outage.event)
        if self.memory:
            self.memory.save()

    def _hear_outage(self, event: Event) -> None:
        if event.kind == "offline":
            for each in (each for tracks in self._waiting.values() for each in tracks.values()):
                each.paused = event.time if each.paused is None else each.paused
            for before in self._interrupted.values():
                before.back = None
        elif self._outage:
            outage, self._outage = self._outage, None
            if (event.duration or 0.0) >= self._when.seconds:  # it came due since the last tick
                self._announce(outage.event)
        self._consider(event)

    def _hear_change(self, event: Event) -> None:
        if event.reason or (event.state is None and event.region in self._afresh):
            self._interrupted[event.region] = _Interrupted(event.previous, event)
            if not self._when.seconds:
                self._restate(event)
        elif (before := self._interrupted.pop(event.region, None)) and before.state == event.state:
            if None not in self._waiting.get(event.region, ()):
                self._restate(event)
        else:
            self._waiting.get(event.region, {}).pop(None, None)
            if self.memory:
                self.memory.forget(event.region, event)
            self._consider(event)

    def _consider(self, event: Event, since: float | None = None) -> None:
        seconds = self._when.seconds
        if not self._when.matches(event):
            self._dealt_with(event)
        elif not seconds or event.kind in ("leave", "online"):  # these end what had to last
            if (event.duration or 0.0) >= seconds:
                self._announce(event)
        elif event.kind == "offline":
            self._outage = _Waiting(
                event, time.monotonic() + seconds - max(0.0, time.time() - event.timestamp)
            )
        else:
            event.jpeg()  # so that it does not hold a frame and a model while it waits
            began = (event.time or 0.0) if since is None else since
            self._waiting.setdefault(event.region, {})[event.track] = _Waiting(event, began + seconds)

    def _announce(self, event: Event) -> None:
        if self._cooldown:
            key = event.kind, event.region, event.state
            now = event.timestamp if event.kind in OUTAGES else event.time or 0.0
            # Visits are not told in the order of their times.
            if abs(now - self._last_chosen.get(key, -math.inf)) < self._cooldown - 1e-6:
                self._dealt_with(event)
                return
            self._last_chosen[key] = now
        self._choose(event, True)

    def _restate(self, event: Event) -> None:
        if self._when.matches(event):
            self._choose(event, False)

    def _dealt_with(self, event: Event) -> None:
        if self.memory:
            self.memory.remember(event)

    def _drop(self, region: _Region) -> None:
        self._waiting.pop(region, None)
        self._interrupted.pop(region, None)
        if self.memory:
            self.memory.forget(region)
