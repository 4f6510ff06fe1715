"""Sends one stream's results and events to its sinks."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from streamproc.analysis.changes import Changes
from streamproc.analysis.counts import Counts
from streamproc.analysis.follower import Followed
from streamproc.analysis.spec import RegionName
from streamproc.analysis.stream_info import StreamInfo
from streamproc.analysis.visits import Visits
from streamproc.errors import in_words
from streamproc.events import Event, EventPicture, Evidence, Picture, Result, Rgb, new_id
from streamproc.frames import Rect
from streamproc.runtime.mailbox import Mailbox
from streamproc.runtime.outlet import Outlet
from streamproc.runtime.statistics import Meter
from streamproc.sinks.alerting import AlertSink

log = logging.getLogger(__name__)

FRAMES_FOR_CALLER = 16  # the frames whose results wait for the caller
_PICTURE_SECONDS = 2.5  # a little more than the usual time between two key frames


class Progress(NamedTuple):
    """How far a stream has got, for another process to go on from."""

    frame: int = 0  # the next one's number
    time: float = 0.0  # and its stream time
    track: int = 1  # the next subject's number
    counts: Counts = Counts()
    outage: Event | None = None  # the `offline` that still applies
    outage_seconds: float = 0.0  # so far
    tells_first: bool = False  # whether its first states are changes even if they are unknown


class Route:
    """One stream's way to its sinks. Any thread may call it. It sets `stop_source` when the stream ends."""

    def __init__(self, info: StreamInfo, stop_source: threading.Event) -> None:
        self.name, self.info, self._stop_source = info.name, info, stop_source
        self.meter, self.counts = Meter(), Counts()
        self.outlets: Sequence[Outlet] = ()
        self._frame_outlets: Sequence[Outlet] = ()  # the others take only events, and cost a frame nothing
        self.backpressure = False  # whether its source waits for the sinks and the caller
        self.latest: Sequence[Result] = ()  # one frame's. It is replaced and never altered, for other threads
        self.online = self.ended = self.has_worked = self._end_announced = False
        self.outage: Event | None = None
        self._lost_at = 0.0
        self.first_current = 0  # the current source's first frame; errors in earlier frames are not fatal
        self.error: BaseException | None = None  # what ended it, or what is wrong with every frame
        self._caller: Mailbox[list[Result]] | None = None
        self._on_end: Callable[[Route], None] = lambda route: None
        self._changes, self._visits = Changes(), Visits()
        self._lock = threading.RLock()
        self._picture_wishes: list[Future[EventPicture]] = []

    def join(self, caller: Mailbox[list[Result]], on_end: Callable[["Route"], None]) -> None:
        self._caller, self._on_end = caller, on_end

    def carry_on(self, start: Progress) -> None:
        """Go on from where the stream had got to in another process. Call it before the first frame."""
        self.counts, self.outage, self.has_worked = start.counts, start.outage, start.frame > 0
        self._changes.tells_first = start.tells_first
        if start.outage:
            self.online, self._lost_at = False, time.monotonic() - start.outage_seconds

    def attach(self, info: StreamInfo, outlets: Sequence[Outlet], backpressure: bool) -> None:
        """From the next result on, the stream is as `info` says, and goes to these sinks."""
        with self._lock:
            if self._caller is None:  # it has been removed
                return
            fixed = [region for region in info.regions if region not in info.followed]
            self._end_states("the region was removed", keep=fixed)
            self.end_visits("the region was removed", keep=info.followed)
            info = replace(info, ended=self.info.ended)
            for outlet in self.outlets:
                if outlet not in outlets:
                    outlet.remove_stream(self.name)
            for outlet in outlets:
                if outlet not in self.outlets:
                    standing = [*self._standing(), *filter(None, [self.outage])]
                    outlet.add_stream(replace(info, standing=standing))
                elif info != self.info:
                    outlet.add_stream(info)
            self.info, self.outlets, self.backpressure = info, outlets, backpressure
            self._frame_outlets = [outlet for outlet in outlets if outlet.takes_frames]
            self.latest = [result for result in self.latest if result.region in info.regions]

    def remove(self) -> None:
        with self._lock:
            self._end_states("the stream was removed")
            self.end_visits("the stream was removed")
            self.attach(self.info, (), False)
            self._caller, self.ended, self.error = None, True, None  # an error's traceback refers to us

    def publish(
        self,
        results: list[Result],
        evidence: Callable[[Result], Evidence] | None = None,
        followed: Followed | None = None,
        ran_model: bool = False,
    ) -> None:
        """Send one frame's results.

        With `ran_model`, the frame counts as classified even if every result is reused, as when a
        detector found nothing.
        """
        with self._lock:
            if self.ended or self._caller is None:
                return
            first = results[0]
            classified = ran_model or not all(each.reused for each in results)
            self.meter.count("classified" if classified else "reused", first.latency_ms)
            if self.outage:
                self._come_back(self.outage, first)
            self.online, self.has_worked, self.error = True, True, None
            self.latest = results
            events = self._changes.among(r for r in results if r.region not in self.info.followed)
            shown = events or (followed and (followed.visits or followed.crossings))
            wanted = shown and any(each.output.takes_event_pictures for each in self.outlets)
            picture = EventPicture(evidence(first).picture) if evidence and wanted else None
            if self._picture_wishes and evidence and self._has_alert_with_pictures():
                self._grant_wishes(evidence(first).picture)
            if events:
                self._send([replace(each, rect=self._rect_of(each.region)) for each in events], picture)
            for event, own_picture in self._visits.among(results, followed, picture) if followed else ():
                self._send([event], own_picture)
            self._write(results, evidence)

    def end_visits(self, reason: str | None = None, keep: Collection[RegionName] = ()) -> None:
        """A visit has a `reason` if its subject has not really left, as when a live run is stopped."""
        with self._lock:
            reason = reason or ("the run has ended" if self.info.live else None)
            for event, own_picture in self._visits.end(reason, keep):
                self._send([event], own_picture)

    def next_picture(self) -> EventPicture | None:
        """Wait for the next frame's picture, for an alert. It is None if no frame comes soon."""
        with self._lock:
            self._picture_wishes.append(wish := Future[EventPicture]())
        wait([wish], _PICTURE_SECONDS)
        with self._lock:
            if wish.done():
                return wish.result()
            self._picture_wishes.remove(wish)
        return None

    def takes_scores(self) -> bool:
        """Whether a loop, a sink or a viewer takes each frame's own scores, and not just the states."""
        if self._caller is not None and self._caller.has_reader:
            return True
        return any(outlet.output.takes_scores or outlet.watches(self.name) for outlet in self._frame_outlets)

    def watchers(self) -> list[Outlet]:
        return [outlet for outlet in self._frame_outlets if outlet.watches(self.name)]

    def needs_every_frame(self) -> bool:
        return any(outlet.output.needs_every_frame(self.name) for outlet in self._frame_outlets)

    def show(self, picture: Picture, wanted: Callable[[], bool]) -> None:
        with self._lock:
            watchers = self.watchers() if wanted() else []
            for outlet in watchers:
                outlet.show(self, picture)
        for outlet in watchers if self.backpressure else ():
            outlet.wait_for_room(self.name)

    def wait_for_room(self, stop: threading.Event) -> None:
        if (caller := self._caller) is not None:
            caller.wait_for_room(self.name, FRAMES_FOR_CALLER, stop)
        for outlet in self.outlets:
            outlet.wait_for_room(self.name, stop)

    def go_offline(self, reason: str) -> None:
        with self._lock:
            if not (self.outage or self.ended):
                log.warning("%s is offline, and will be retried: %s", self, reason)
                self._announce_outage(reason)

    def end(self, error: BaseException | None = None) -> None:
        """Mark the stream as finished or failed. If other streams continue, `announce_end` is called next."""
        with self._lock:
            if self.ended and (self.error or not error):
                return
            self.end_visits(in_words(error) if error else None)
            self.ended, self.error = True, error or self.error
            self.online &= self.error is None
            self._end_announced = False
            self._stop_source.set()
        self._on_end(self)

    def announce_end(self) -> None:
        with self._lock:
            if self._end_announced:
                return
            self._end_announced = True
            if self.error:
                log.error("%s has stopped: %s", self.name, in_words(self.error))
                self._announce_outage(in_words(self.error))
            elif not self.outage:
                self._describe(ended=True)

    def warn_if_empty(self) -> None:
        if not (self.has_worked or self.error):
            log.warning("%s gave no result%s", self, f": {self.outage.reason}" if self.outage else "")

    def reopen(self, stop_source: threading.Event) -> None:
        """Start again, since the stream has a new source."""
        with self._lock:
            self._stop_source = stop_source
            for outlet in self.outlets:
                outlet.clear_errors(self.name)
            self.ended, self._end_announced = self._caller is None, False
            self._describe(ended=False)

    def _grant_wishes(self, picture: Callable[[], Rgb]) -> None:
        with self._lock:
            while self._picture_wishes:
                self._picture_wishes.pop().set_result(EventPicture(picture))

    def _has_alert_with_pictures(self) -> bool:
        """Only then does the plan of its frames surely make a picture."""
        outputs = (each.output for each in self.outlets)
        return any(isinstance(each, AlertSink) and each.takes_event_pictures for each in outputs)

    def _standing(self) -> list[Event]:
        """The changes and arrivals that still apply."""
        return [*self._changes.standing.values(), *self._visits.standing]

    def _end_states(self, reason: str, keep: Collection[RegionName] = ()) -> None:
        self._send(self._changes.forget(reason, keep))

    def _write(self, results: list[Result], evidence: Callable[[Result], Evidence] | None) -> None:
        for outlet in self._frame_outlets:
            outlet.write(self, results, evidence)
        if self._caller is not None:
            self._caller.put(self.name, results, None if self.backpressure else FRAMES_FOR_CALLER)

    def _rect_of(self, region: RegionName) -> Rect | None:
        if region is None:
            return self.info.size and Rect(0, 0, *self.info.size)
        return self.info.rects.get(region)

    def _describe(self, *, ended: bool) -> None:
        if self.info.ended != ended:
            self.info = replace(self.info, ended=ended)
            self.online &= not ended
            for outlet in self.outlets:
                outlet.add_stream(self.info)

    def _announce_outage(self, reason: str) -> None:
        last = next(iter(self.latest), None)
        self.end_visits(reason)
        self._end_states(reason)
        self.outage = Event(
            kind="offline",
            stream=self.name,
            source=self.info.source,
            frame=last.frame if last else None,
            time=last.time if last else None,
            timestamp=round(time.time(), 6),
            reason=reason,
        )
        self.online, self.latest, self._lost_at = False, (), time.monotonic()
        self._send([self.outage])

    def _come_back(self, outage: Event, first: Result) -> None:
        log.info("%s is online", self)
        if self.has_worked:
            self.meter.count("reconnects")
        self.outage, duration = None, round(time.monotonic() - self._lost_at, 6)
        online = replace(
            outage, kind="online", source=first.source, reason=None, duration=duration, id=new_id()
        )
        self._send([replace(online, frame=first.frame, time=first.time, timestamp=first.timestamp)])

    def _send(self, events: list[Event], picture: EventPicture | None = None) -> None:
        self.counts = reduce(Counts.after, events, self.counts)
        for outlet in self.outlets:
            outlet.post_events(self, events, picture)

    def __str__(self) -> str:
        return self.info.source if self.name == "main" else f"{self.name} ({self.info.source})"
