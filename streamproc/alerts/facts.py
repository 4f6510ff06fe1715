"""What is known now of each camera and region. Every rule reads the same facts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Result, altered
from streamproc.frames import Rect

RETURN_SECONDS = 10.0  # after an outage, for a state or a subject to be found again
_LONGEST_TICK = 5.0  # seconds; a longer one is a jump of the clock, or a machine that slept
_REST_SECONDS = 3.0  # for which a subject that has moved must stay in one place, to be at rest
_STAYS = 0.6  # of the larger box, which a subject's boxes share while it stays in one place

Area = tuple[float, float, float, float]  # x, y, width and height, as shares of the picture


class Appearance(NamedTuple):
    """What a subject is known by after an outage or a restart, when it has a new number."""

    state: str | None
    detected: str | None
    rest: Area | None  # where it stands still. None while it is moving


@dataclass
class Sighting:
    """A region's state, or a subject. `step` is for how long it was seen since the rules last looked."""

    event: Event  # the `change` or `enter` that began it. A subject's has the label that it has now
    time: float | None  # the stream time at which it was last seen
    step: float = 0.0
    seen: float = 0.0  # the sum of its steps
    spot: Area | None = None  # where a subject has last been seen to stay
    moved_at: float = -math.inf  # the stream time at which it came there from somewhere else

    @property
    def appearance(self) -> Appearance:
        rests = (self.time or 0.0) - self.moved_at >= _REST_SECONDS
        return Appearance(self.event.state, self.event.detected, self.spot if rests else None)

    def see_at(self, area: Area | None) -> None:
        if area and not self.spot:
            self.spot = area
        elif area and self.spot:
            larger = max(width * height for _, _, width, height in (area, self.spot))
            if shared_area(area, self.spot) < _STAYS * larger:
                self.spot, self.moved_at = area, self.time or 0.0

    def see(self, time: float) -> None:
        self.step, self.time = 0.0 if self.time is None else max(0.0, time - self.time), time
        self.seen += self.step


@dataclass
class Place:
    """One region, or a whole picture."""

    followed: bool
    shown: Sighting | None = None  # None from the start or an outage until the next result
    subjects: dict[int, Sighting] = field(default_factory=dict)
    watched: float = 0.0  # the seconds for which it has been seen, since the start or an outage
    since: float = math.inf  # the Unix time at which those began
    settled: bool = False  # whether it has had a state in that time
    hidden: float = 0.0  # the seconds for which it has been unknown, with enough light and time to settle
    cut_off: Event | None = None  # the `change` to unknown that the last outage caused


class Camera:
    """The facts of one stream. After each call, the rules look at them, and then `looked` is called."""

    def __init__(self, info: StreamInfo) -> None:
        self.info, self.places = info, dict[str | None, Place]()
        self.timestamp = 0.0  # the Unix time of the latest fact
        self.time = 0.0  # its stream time
        self.now = 0.0  # for cooldowns and reminders: that Unix time, or for a file its stream time
        self.outage: Event | None = None
        self.down = 0.0  # for how long it was offline since the rules last looked
        self.back: Event | None = None  # the `online` that ended the last outage, or the first result's
        self.names: dict[str | None, str | None] = {}  # the display name of each label so far
        # By region and old name: the new name of a class, until the model has been taught that.
        self._renamed: dict[tuple[str | None, str | None], str] = {}
        self.describe(info)

    def describe(self, info: StreamInfo) -> None:
        if info.live and (
            info.source != self.info.source or (self.info.ring and info.ring is not self.info.ring)
        ):
            self._lose_sight()  # an update has replaced the source
        old, self.info, self.places = self.places, info, {}
        for region in info.regions:
            followed = region in info.followed
            self.places[region] = (
                old[region] if region in old and old[region].followed == followed else Place(followed)
            )

        for (region, name), new in list(self._renamed.items()):
            if region not in info.states or new in (info.states[region].labels or ()):
                del self._renamed[region, name]

    def rename_state(self, region: str | None, old: str, new: str) -> None:
        earlier = [key for key, name in self._renamed.items() if (key[0], name) == (region, old)]
        self._renamed |= dict.fromkeys([*earlier, (region, old)], new)
        self._renamed.pop((region, new), None)
        if place := self.places.get(region):
            for sighting in filter(None, [place.shown, *place.subjects.values()]):
                sighting.event = renamed(sighting.event, old, new)

    def rename_region(self, old: str, new: str) -> None:
        """Under its new name it is seen afresh, as after a restart."""
        if place := self.places.pop(old, None):
            self.places[new] = Place(place.followed)

    def hear(self, event: Event) -> None:
        if new := self._renamed.get((event.region, event.state)):
            event = renamed(event, event.state, new)
        if event.kind == "offline":
            self._lose_sight()
            self.outage, self.back = event, None
        elif event.kind == "online":
            self.tick(event.timestamp)
            self.outage, self.back = None, event
        elif event.kind != "cross" and (place := self.places.get(event.region)):
            self.names[event.state] = event.display_name
            self._hear_in(place, event)
        if event.track is None or event.timestamp > self.timestamp:  # a subject's may be of an earlier frame
            self._set_time(event.timestamp, event.time)

    def see(self, results: Sequence[Result]) -> None:
        """Take one frame's results, after its events."""
        first = results[0]
        self._set_time(first.timestamp, first.time)
        if self.back is None:
            self.back = _event_at(first, "online", None)
        for result in results:
            if new := self._renamed.get((result.region, result.state)):
                result = replace(result, state=new, display_name=new)
            if place := self.places.get(result.region):
                self._see_in(place, result)

    def tick(self, timestamp: float) -> None:
        """An outage is timed by the clock, since it has no stream time."""
        if self.outage:
            self.down += min(max(0.0, timestamp - self.timestamp), _LONGEST_TICK)
            self._set_time(timestamp, None)

    def is_seen(self, region: str | None) -> bool:
        """Whether the region has had a result since the start or the last outage."""
        return region in self.places and self.places[region].shown is not None

    def is_returning(self, place: Place, missing: float = 0.0) -> bool:
        """Whether what was there before the start or the last outage may still be found again.

        It may have been `missing` for longer than the place has been watched, if there were several outages.
        """
        return max(place.watched, missing) <= RETURN_SECONDS + self.info.settling

    def looked(self) -> None:
        self.down = 0.0
        for place in self.places.values():
            for sighting in filter(None, [place.shown, *place.subjects.values()]):
                sighting.step = 0.0

    def _hear_in(self, place: Place, event: Event) -> None:
        if event.track is not None:
            if event.kind == "enter":
                place.subjects[event.track] = Sighting(event, event.time, spot=self._area(event.box))
            else:
                place.subjects.pop(event.track, None)
            if event.reason:  # the subject has not left: the camera has lost sight of it
                self.places[event.region] = Place(place.followed, subjects=place.subjects)
        elif event.reason or (event.state is None and not place.settled and self.info.live):
            place.shown, place.cut_off = None, event
        else:
            place.shown, place.settled, place.hidden = Sighting(event, event.time), True, 0.0
            place.cut_off = None
            if self.back is None:
                self.back = _event_at(event, "online", None)

    def _see_in(self, place: Place, result: Result) -> None:
        if subject := place.subjects.get(result.track or 0):
            subject.see(result.time)
            subject.see_at(self._area(result.box))
            if (found := result.detected) and found.label != subject.event.detected:
                name = found.display_name or found.label
                subject.event = altered(subject.event, detected=found.label, detected_name=name)
            if result.state not in (None, subject.event.state):
                named = {
                    "state": result.state,
                    "display_name": result.display_name,
                    "score": result.state_score,
                }
                subject.event = altered(subject.event, **named)
        if place.shown is None:
            place.shown = Sighting(place.cut_off or _event_at(result, "change", result.region), None)
        place.since = min(place.since, result.timestamp)
        if result.state and self.info.live and not (place.followed or place.shown.event.state):
            # A new source shows the state that the old one had, so there has been no `change`.
            named = {"state": result.state, "display_name": result.display_name, "score": result.state_score}
            place.shown = Sighting(altered(_event_at(result, "change", result.region), **named), None)
        shown = place.shown
        if shown.time == result.time or not (place.followed or result.state == shown.event.state):
            return  # it is another subject's result
        shown.see(result.time)
        place.watched += shown.step
        if result.state is None:
            excused = result.poor_light or not (place.settled or place.watched > self.info.settling)
            place.hidden = 0.0 if excused else place.hidden + shown.step

    def _area(self, box: Rect | None) -> Area | None:
        width, height = self.info.size or (1, 1)
        return box and (box.x / width, box.y / height, box.width / width, box.height / height)

    def _lose_sight(self) -> None:
        for region, place in self.places.items():
            self.places[region] = Place(place.followed, cut_off=place.cut_off)

    def _set_time(self, timestamp: float, time: float | None) -> None:
        self.timestamp, self.time = timestamp, self.time if time is None else time
        self.now = timestamp if self.info.live else self.time


def shared_area(a: Area, b: Area) -> float:
    return math.prod(max(0.0, min(a[n] + a[n + 2], b[n] + b[n + 2]) - max(a[n], b[n])) for n in (0, 1))


def renamed(event: Event, old: str | None, new: str) -> Event:
    """The event, after a taught class has got a new name. Such a class has no other display name."""
    return altered(event, state=new, display_name=new) if event.state == old else event


def _event_at(at: Result | Event, kind: str, region: str | None) -> Event:
    """An event that was never raised: for a region that is unknown from the start, or for a first result."""
    return Event(
        kind=kind,
        stream=at.stream,
        source=at.source,
        region=region,
        frame=at.frame,
        time=at.time,
        timestamp=at.timestamp,
    )
