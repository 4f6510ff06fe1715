"""Holds every stream's route and every sink's outlet, and adds up their statistics."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamproc.alerts.dispatcher import Dispatcher
from streamproc.analysis.counts import Counts
from streamproc.analysis.spec import Identity
from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import DiskError, SinkError
from streamproc.events import EventPicture, Pace, Result, Stats
from streamproc.runtime.clashes import refuse_clashes
from streamproc.runtime.lifetime import Grace, Lifetime, join_all, wait_for_turns
from streamproc.runtime.mailbox import Mailbox
from streamproc.runtime.outlet import Outlet
from streamproc.runtime.route import Route
from streamproc.runtime.statistics import Tally
from streamproc.sinks.alerting import AlertFeed, AlertSink
from streamproc.sinks.base import Claim, Output, RunContext

log = logging.getLogger(__name__)

HANDOVER_SECONDS = 5.0  # the most that a sink waits for the one that it replaces

Served = Mapping[Output, Mapping[str, StreamInfo]]  # each sink's streams


class Router:
    """`teach_errors` gives a stream's value of that field of `Stats`."""

    def __init__(
        self,
        life: Lifetime,
        names: Iterable[str],
        teach_errors: Callable[[str], dict[str, str]] = lambda stream: {},
    ) -> None:
        self._life, self._teach_errors = life, teach_errors
        self._names = list(names)  # of the streams, for the figures before the start
        self.results: Mailbox[list[Result]] = Mailbox()  # for the caller; closed once everything has ended
        self.context = RunContext(
            self.stats,
            self._pace,
            life.stop,
            lambda: life.stopped < math.inf,
            self._counts,
            alerts=Dispatcher(self._next_picture),
        )
        self._feed = AlertFeed(self.context)
        # These are replaced and never altered, since other threads read them.
        self.routes: Mapping[str, Route] = {}
        self.outlets: Mapping[Output, Outlet] = {}
        self._served: Served = {}
        self._leaving: list[Outlet] = []  # removed, and perhaps still closing
        self._new: list[Outlet] = []  # in the last update
        self._claims: list[Claim] = []  # of the last configuration that was checked
        self._broken: dict[Output, DiskError] = {}  # its new sinks whose folders are broken
        self._missed: Counter[str] = Counter()  # by sinks that are gone
        self._removed = Tally()  # of streams that are gone, so that the totals never fall

    def with_alert_feed(
        self, served: Served, streams: Mapping[str, StreamInfo], identity: Identity | None
    ) -> Served:
        """The sinks, and the feed of all their rules. It is there from the first alert on."""
        alerts = {
            output.alert: list(names) for output, names in served.items() if isinstance(output, AlertSink)
        }
        self._feed.propose(alerts, identity)
        return {self._feed: streams, **served} if alerts or self._feed in self.outlets else served

    def check(self, served: Served, unattended: Collection[Output], reads: Iterable[Path]) -> None:
        """Raise unless these sinks can be opened.

        A camera's alerts must go out after a reboot that leaves a disk unmounted. So at the start, a sink
        with a broken folder is opened later, if one of the `unattended` sinks can work meanwhile.
        """
        self._claims, self._broken = self._ask_sinks(served)
        refuse_clashes(reads, self._claims)
        for output, error in self._broken.items():
            live = all(stream.live for stream in served[output].values())
            if self.routes or not live or self._broken.keys() >= set(unattended):
                raise error

    def open(self, served: Served, undo: ExitStack) -> dict[Output, Outlet]:
        """Open the new sinks, which have just been checked. Nothing is damaged, and `undo` closes them."""
        outlets = {output: outlet for output, outlet in self.outlets.items() if output in served}
        for output in (output for output in served if output not in outlets):
            outlets[output] = outlet = Outlet(output)
            undo.callback(join_all, [outlet.thread], Grace.SINKS)
            undo.callback(outlet.close)
            if error := self._broken.get(output):
                outlet.open_later(partial(_check_and_open, output, served[output]), error)
            else:
                output.open()
        return outlets

    def _ask_sinks(self, served: Served) -> tuple[list[Claim], dict[Output, DiskError]]:
        """All that the sinks would use, and the new ones whose folders are broken.

        A sink that has broken while it ran does not stop an update, unless that gives it more streams.
        """
        claims: list[Claim] = []
        broken = {}
        for output, streams in served.items():
            try:
                claims += output.check(streams)
            except SinkError as error:
                if not isinstance(error, DiskError):
                    if not streams.keys() <= self._served.get(output, {}).keys():
                        raise
                elif output not in self.outlets:
                    broken[output] = error
        return claims, broken

    def start(self, routes: Iterable[Route], outlets: Mapping[Output, Outlet], served: Served) -> None:
        """These are all the streams and sinks from now on. Each route is then attached to its sinks."""
        self._new = [outlet for output, outlet in outlets.items() if output not in self.outlets]
        self._leaving = [old for old in self._every_outlet() if old.output not in served]
        for outlet in self._new:  # it starts once those of its kind that it replaces have closed
            older = [old.thread for old in self._leaving if type(old.output) is type(outlet.output)]
            outlet.start(after=partial(join_all, older, HANDOVER_SECONDS))
        if feed := outlets.get(self._feed):
            feed.call(self._feed.commit(served[self._feed]))
        self._served = served
        self.context.claimed.update(
            each.resolve() if isinstance(each, Path) else each for each in self._claims
        )
        before, self.routes, self.outlets = self.routes, {route.name: route for route in routes}, outlets
        for outlet in self._leaving:
            outlet.retire()
        gone = [route.meter.tally() for name, route in before.items() if name not in self.routes]
        self._removed = Tally.total([self._removed, *gone])
        for route in self.routes.values():
            route.join(self.results, self._route_ended)

    def settle(self) -> None:
        """Wait until the sinks that were removed have closed, and the new ones and viewers are up to date."""
        for route in (route for route in self.routes.values() if route.ended):
            self._route_ended(route)  # the last stream may have ended during the update that added another
        join_all([outlet.thread for outlet in self._leaving], HANDOVER_SECONDS)
        for outlet in self._leaving:
            self._missed[outlet.output.name] += (missed := outlet.missed()).total()
            outlet.losses.subtract(missed)
            while outlet.errors:
                log.error(
                    "%s failed before it was removed: %s", outlet.output.name, outlet.errors.popitem()[1]
                )
        self._leaving = [outlet for outlet in self._leaving if outlet.thread.is_alive()]
        wait_for_turns(o.call for o in self.outlets.values() if o in self._new or not o.output.lossless)

    def finished(self) -> bool:
        return not self._life.lasting and all(route.ended for route in self.routes.values())

    def progress(self) -> float:
        """When a sink last took an item of a file."""
        return max((outlet.progress for outlet in self._every_outlet()), default=0.0)

    def close(self) -> None:
        """Close every sink. One that is stuck is left behind."""
        outlets = self._every_outlet()
        for outlet in outlets:
            outlet.close()
        threads = [outlet.thread for outlet in outlets]
        if not (join_all(threads, Grace.BACKLOG / 2) or self._life.hurried):
            log.info("Waiting for the sinks to finish")
        for outlet in (outlet for outlet in outlets if outlet.output.outlasts_stop):
            outlet.wait_for_backlog()
        self._life.join(threads, Grace.BACKLOG, self.progress)
        for outlet in outlets:
            outlet.close(discard=True)
        for outlet in outlets:
            done = self._life.join([outlet.thread], Grace.SINKS, self.progress)
            if not (done or (outlet.closing and join_all([outlet.thread], Grace.CLOSING_A_FILE))):
                log.warning("%s is stuck, and was left unfinished", outlet.output.name)
            if missed := outlet.missed().total():
                log.warning("%s missed %d results, events or pictures", outlet.output.name, missed)

    def error(self) -> BaseException | None:
        """The first stream's failure, or else that of a sink that never recovered."""
        errors = [route.error for route in self.routes.values()]
        errors += [error for outlet in self.outlets.values() for error in list(outlet.errors.values())]
        return next(filter(None, errors), None)

    def stats(self) -> Stats:
        seconds, routes, outlets = self._life.elapsed, self.routes, self.outlets.values()
        tallies = {name: route.meter.tally() for name, route in routes.items()}
        each = {name: tally.stats(seconds, routes[name].online) for name, tally in tallies.items()}
        each = each or {name: Tally().stats(0.0, False) for name in self._names}
        online = all(route.online for route in routes.values() if not route.info.ended)
        whole = Tally.total([self._removed, *tallies.values()]).stats(seconds, online and bool(routes))
        if results := max((outlet.results for outlet in outlets), default=0):
            whole.stages_ms["sinks"] = 1000 * sum(outlet.seconds for outlet in outlets) / results
        losses = self._missed.copy()
        for outlet in outlets:
            sink = outlet.output.name
            for (stream, _), error in list(outlet.errors.items()):
                whole.sink_errors[sink] = each.get(stream, whole).sink_errors[sink] = str(error)
            if trouble := outlet.output.trouble():
                whole.sink_errors[sink] = trouble
            for stream, count in outlet.missed().items():
                losses[sink] += count
                if count and stream in each:
                    each[stream].sink_losses[sink] = each[stream].sink_losses.get(sink, 0) + count
        for name, stats in each.items():
            stats.teach_errors.update(self._teach_errors(name))
            whole.teach_errors.update(stats.teach_errors)
        return replace(whole, streams=each, sink_losses=dict(+losses))

    def _pace(self, name: str) -> Pace:
        return route.meter.pace() if (route := self.routes.get(name)) else Pace(0.0, 0.0, 0.0)

    def _counts(self, name: str) -> Counts:
        return route.counts if (route := self.routes.get(name)) else Counts()

    def _next_picture(self, name: str) -> EventPicture | None:
        return route.next_picture() if (route := self.routes.get(name)) else None

    def _every_outlet(self) -> list[Outlet]:
        return [*self._leaving, *self.outlets.values()]

    def _route_ended(self, route: Route) -> None:
        if not (self.finished() or self._life.over):
            route.announce_end()
        self._life.wake()


def _check_and_open(output: Output, streams: Mapping[str, StreamInfo]) -> None:
    output.check(streams)
    output.open()
