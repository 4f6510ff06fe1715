"""A stream that runs elsewhere, as the driver's sinks see it."""

import os
import threading
import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial

from streamproc import images
from streamproc.analysis.spec import RegionName, SinkSpec
from streamproc.analysis.stream_info import StreamInfo, Taught
from streamproc.cluster import messages as m
from streamproc.cluster.stand_ins import ClipKeeper, StandIn
from streamproc.errors import StreamprocError, in_words
from streamproc.events import Event, EventPicture, Evidence, Pace, Picture, Result, Rgb, new_id
from streamproc.frames import Descriptor
from streamproc.runtime.outlet import Outlet
from streamproc.runtime.route import Progress, Route
from streamproc.runtime.statistics import Meter, Tally
from streamproc.sinks.base import TakesEvidence
from streamproc.sources.base import Trouble


class ReportedMeter(Meter):
    """Adds up what workers report. Each of a folder's parts, and each stay on a worker, has its own key."""

    def __init__(self) -> None:
        super().__init__()
        self._reports: dict[Hashable, m.Report] = {}

    def report(self, key: Hashable, report: m.Report) -> None:
        with self._lock:
            self._reports[key] = report

    def settle(self, key: Hashable) -> None:
        """This key's last report stands."""
        with self._lock:
            if report := self._reports.pop(key, None):
                self._tally = Tally.total([self._tally, report.tally])

    def tally(self) -> Tally:
        with self._lock:
            return Tally.total([self._tally, *(report.tally for report in self._reports.values())])

    def pace(self) -> Pace:
        with self._lock:
            paces = [astuple(report.pace) for report in self._reports.values()] or [(0.0,) * 4]
        captured, results, latencies, short = zip(*paces, strict=True)
        return Pace(sum(captured), sum(results), max(latencies), sum(short))


class Repeats:
    """Leaves out what a recording has said before, when it is run again after its worker was lost."""

    def __init__(self) -> None:
        self.crashes = 0  # since the last new result
        self._frame, self._is_behind = -1, False
        self._ids: dict[Hashable, str] = {}  # of the events so far. Another run gives them other ones
        self._filmed: set[Hashable] = set()

    def run_again(self) -> None:
        self.crashes, self._is_behind = self.crashes + 1, self._frame >= 0

    def new_among(self, messages: Iterable[m.OfStream]) -> Iterator[m.OfStream]:
        for message in messages:
            match message:
                case m.Classified([first, *_]):
                    if first.frame <= self._frame:
                        self._is_behind = first.frame < self._frame
                        continue
                    self._frame, self._is_behind, self.crashes = first.frame, False, 0
                case m.Happened(event):
                    if self._is_behind or _identity(event) in self._ids:
                        continue
                    self._ids[_identity(event)] = event.id
                case m.Filmed(sink, events):
                    if (sink, _identity(events[0])) in self._filmed:
                        continue
                    self._filmed.add((sink, _identity(events[0])))
                    events = [replace(each, id=self._ids.get(_identity(each), each.id)) for each in events]
                    message = message._replace(events=events)
                case m.Evidenced() | m.Shown() if self._is_behind:
                    continue
            yield message


class RemoteRoute(Route):
    """Posts what a worker sends. Its own events are only those that a lost worker could not send."""

    meter: ReportedMeter

    def __init__(self, info: StreamInfo, filming: set[str]) -> None:
        super().__init__(info, threading.Event())
        self.meter, self.stopping = ReportedMeter(), threading.Event()
        self.first: Descriptor | None = None  # of its source's first frame
        self.repeats: Repeats | None = None  # if it reads one recording, or a folder that is not spread
        self.next_is_recording = False  # of the source that an update is giving it
        self._described, self._trouble = info, Trouble()
        self._taught: Mapping[RegionName, Taught] = {}
        self._stand_ins: Mapping[SinkSpec, StandIn] = {}
        self._viewers: list[TakesEvidence] = []
        self._wanted: dict[tuple[RegionName, bool], bool] = {}  # whether viewers want such results' evidence
        self._filming, self._own_filming = filming, frozenset[str]()
        self._open: dict[tuple[RegionName, int | None], m.Happened] = {}  # each standing `change` or `enter`
        self._last: Result | None = None
        self._heard_at, self._track, self._source_began = 0.0, 0, Progress()

    def configure(
        self,
        outlets: Sequence[Outlet],
        backpressure: bool,
        taught: Mapping[RegionName, Taught],
        stand_ins: Mapping[SinkSpec, StandIn],
    ) -> None:
        with self._lock:
            self._taught, self._stand_ins = taught, stand_ins
            outputs = (outlet.output for outlet in outlets if not outlet.output.lossless)
            self._viewers = [output for output in outputs if isinstance(output, TakesEvidence)]
            self._attach(outlets, backpressure)

    def new_source(self, *, is_recording: bool) -> None:
        """What comes from now on is from another source."""
        with self._lock:
            self.repeats, self._source_began = Repeats() if is_recording else None, self.progress()
            self.reopen(threading.Event())

    def start_elsewhere(self, info: StreamInfo) -> m.Start:
        """What another worker needs to take the stream over. A recording starts again."""
        with self._lock:
            if not self.repeats:
                self.meter.settle(self)
            return m.Start(self._source_began if self.repeats else self.progress(), self.clip_rules(info))

    def clip_rules(self, info: StreamInfo) -> dict[SinkSpec, object]:
        keepers = ((sink, each) for sink, each in self._stand_ins.items() if isinstance(each, ClipKeeper))
        return {sink: keeper.stored_rule(info) for sink, keeper in keepers}

    def progress(self) -> Progress:
        now, last = time.monotonic(), self._last
        frame, at = (last.frame + 1, last.time + now - self._heard_at) if last else (0, 0.0)
        return Progress(frame, at, self._track + 1, self.counts, self.outage, now - self._lost_at)

    def asks(self) -> m.Asks:
        wanted = frozenset(key for key, is_wanted in list(self._wanted.items()) if is_wanted)
        return m.Asks(bool(self.watchers() or self._picture_wishes), wanted)

    def receive(self, messages: list[m.OfStream]) -> None:
        for message in self.repeats.new_among(messages) if self.repeats else messages:
            self.take(message)
        if self.backpressure:
            self.wait_for_room(self.stopping)

    def lose_worker(self) -> None:
        self._filming -= self._own_filming
        if not (self.repeats or self.stopping.is_set()):
            self.go_offline("its worker was lost")

    def take(self, message: m.OfStream, reporter: Hashable = None) -> None:
        match message:
            case m.Classified(results):
                self._take_results(results)
            case m.Happened():
                self._take_event(message)
            case m.Shown(jpeg, frame, at, timestamp) if self.watchers() or self._picture_wishes:
                (rgb := images.decoded(jpeg)).flags.writeable = False
                self._grant_wishes(lambda: rgb)
                self.show(Picture(self.name, rgb, frame, at, timestamp), lambda: not self.outage)
            case m.Evidenced(result, crop, model_input) if result.region in self.info.regions:
                evidence = Evidence(_no_picture, partial(images.decoded, crop or b""), lambda: model_input)
                with self._lock:
                    for outlet in self._frame_outlets:
                        outlet.offer(self, [result], lambda result: evidence)
            case m.Filmed(sink) | m.ClipRule(sink):
                self._pass_to_keeper(sink, message)
            case m.Described(info):
                with self._lock:
                    self._described = info
                    self._attach(self.outlets, self.backpressure)
            case m.Report():
                self._take_report(message, reporter or self)
            case m.Ended(error):
                self.end(error)
            case m.Reopened():
                self.new_source(is_recording=self.next_is_recording)

    def end_visits(self, reason: str | None = None, keep: Collection[RegionName] = ()) -> None:
        with self._lock:
            reason = reason or ("the run has ended" if self.info.live else None)
            for enter, jpeg in [each for key, each in self._open.items() if key[1] and key[0] not in keep]:
                self._take_event(m.Happened(self._ending(enter, reason, kind="leave"), jpeg))

    def announce_end(self) -> None:
        """A worker that has other streams has said it already."""
        if not (self.error and self.outage and self.outage.reason == in_words(self.error)):
            super().announce_end()

    def _standing(self) -> list[Event]:
        return [each.event for each in self._open.values()]

    def _end_states(self, reason: str, keep: Collection[RegionName] = ()) -> None:
        for key in [key for key in self._open if not key[1] and key[0] not in keep]:
            if (change := self._open.pop(key).event).state is not None:
                unknown = {"state": None, "display_name": None, "score": None, "rect": None}
                self._send([self._ending(change, reason, previous=change.state, **unknown)])

    def _ending(self, began: Event, reason: str | None, **fields: object) -> Event:
        """The event that ends a state or a visit at the last frame that was heard of."""
        frame, at = (self._last.frame, self._last.time) if self._last else (began.frame, began.time or 0.0)
        lasted, now = round(max(0.0, at - (began.time or 0.0)), 6), round(time.time(), 6)
        fields |= {"frame": frame, "time": at, "timestamp": now, "duration": lasted, "reason": reason}
        return replace(began, id=new_id(), **fields)  # type: ignore[arg-type]

    def _attach(self, outlets: Sequence[Outlet], backpressure: bool) -> None:
        info = self._described
        taught = {region: each for region, each in self._taught.items() if region in info.regions}
        is_file = info.length is not None and os.path.isfile(info.source)  # noqa: PTH113  # it may be only here
        info = replace(
            info, taught=taught, trouble=self._trouble, is_finite_file=info.is_finite_file or is_file
        )
        self.attach(info, outlets, backpressure)

    def _pass_to_keeper(self, sink: SinkSpec, message: m.Filmed | m.ClipRule) -> None:
        """A sink that an update has replaced finishes its clips later. Its folder's new sink gets them."""
        keeper = self._stand_ins.get(sink)
        if not keeper and isinstance(message, m.Filmed):
            name = f"clips {vars(sink.keys)['folder']}"
            keeper = next((each for each in self._stand_ins.values() if each.name == name), None)
        for outlet in self.outlets:
            if outlet.output is keeper and isinstance(keeper, ClipKeeper):
                outlet.call(partial(keeper.receive, self.info, message), self.name)

    def _take_results(self, results: list[Result]) -> None:
        with self._lock:
            if self.ended:
                return
            self.online, self.has_worked, self.latest = True, True, results
            self._last, self._heard_at = results[0], time.monotonic()
            self._track = max(self._track, *(result.track or 0 for result in results))
            self._write(results, None)
            if viewers := self._viewers:
                wanted = {(each.region, each.reused): False for each in results}
                for each in results:
                    wanted[each.region, each.reused] |= any(v.wants_evidence(each) for v in viewers)
                self._wanted.update(wanted)

    def _take_event(self, message: m.Happened) -> None:
        event, key = message.event, (message.event.region, message.event.track)
        with self._lock:
            if self.ended:
                return
            self._track = max(self._track, event.track or 0)
            if event.kind == "offline":
                self.outage, self.online, self.latest, self._lost_at = event, False, (), time.monotonic()
                self._open.clear()
            elif event.kind == "online":
                self.outage = None
            elif event.kind == "leave" or event.reason:
                self._open.pop(key, None)
            elif event.kind != "cross":  # only a visit's picture is needed again
                self._open[key] = message if event.track else m.Happened(event, None)
            self._send([event], EventPicture(message.jpeg) if message.jpeg else None)

    def _take_report(self, report: m.Report, reporter: Hashable) -> None:
        self.meter.report(reporter, report)
        self.first, self._trouble.text = report.first, report.trouble
        self._filming -= self._own_filming - report.filming
        self._filming |= report.filming
        self._own_filming = report.filming
        for stand_in in self._stand_ins.values():
            stand_in.hear(self.name, report)


def _identity(event: Event) -> Hashable:
    return event.kind, event.region, event.track, event.line, event.frame, event.reason


def _no_picture() -> Rgb:
    raise StreamprocError("a worker sends a result's crop and the model's input, but not the whole picture")
