"""Polls the workers, and feeds their results to the router. Placement and restarts are Ray's."""

import logging
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnavailableError, GetTimeoutError, RayActorError, RayError, RayTaskError

from streamproc.analysis.changes import Changes
from streamproc.analysis.stream_info import StreamInfo
from streamproc.api import create_output
from streamproc.cluster import division
from streamproc.cluster.connecting import connect
from streamproc.cluster.remote import RemoteStream
from streamproc.cluster.worker import CORES, Assignment, Batch, Progress, Worker
from streamproc.config.checking import check
from streamproc.config.document import Document
from streamproc.config.specs import classifiers, pipeline_spec
from streamproc.errors import ConfigError, ModelError, SourceError, StreamprocError
from streamproc.models import find_model, model_files
from streamproc.models.hub import download_address
from streamproc.runtime.lifetime import Grace, Lifetime
from streamproc.runtime.router import Router
from streamproc.sinks.base import Output
from streamproc.sources import redact
from streamproc.sources.addresses import tag_key

log = logging.getLogger(__name__)

SILENCE_SECONDS = 3.0  # after which a worker's cameras count as offline
STARTING_SECONDS = 60.0  # the same, while it loads models and compiles
MOST_CRASHES = 3  # in a row with no new result, before a file is given up

# A worker claims only a sliver of a core, so that the nodes that are left can take in those of a lost one.
_Actor = ray.remote(num_cpus=0.01, max_restarts=-1, scheduling_strategy="SPREAD")(Worker)


class Driver:
    def __init__(self, document: Document, address: str, own_sinks: Sequence[Output]) -> None:
        config = check(document)
        self._address, self._frames = address, config.frames
        self._spec, self._streams = pipeline_spec(config, document.file), division.for_workers(config)
        self.life = Lifetime(config.seconds)
        self.router = Router(self.life, self._streams)
        self._remote = {name: RemoteStream(spec) for name, spec in self._spec.streams.items()}
        infos = {name: stream.route.info for name, stream in self._remote.items()}
        sinks = dict.fromkeys(sink for stream in self._spec.streams.values() for sink in stream.sinks)
        self._served: dict[Output, Mapping[str, StreamInfo]] = {}
        for sink in (sink for sink in sinks if sink.kind not in ("window", *division.ON_WORKERS)):
            served = {name: info for name, info in infos.items() if sink.stream in (None, name)}
            output = create_output(sink, self.router.context, None)
            assert output
            if division.needs_stream_time(sink) and any(division.is_spread(self._streams[n]) for n in served):
                raise ConfigError(
                    f"{output.name} needs one stream time, for lengths, `for` or `cooldown`, "
                    "which a folder that --ray spreads over many workers does not have"
                )
            self._served[output] = served
        self._unattended = list(self._served)
        self._served |= dict.fromkeys(own_sinks, infos)
        self._served = dict(self.router.with_alert_feed(self._served, infos, self._spec.identity))
        self._threads: list[threading.Thread] = []
        self._go = threading.Event()
        self._actors: list[Any] = []

    def start(self) -> None:
        connect(self._address)
        sources = [s.source.uri for s in self._streams.values() if isinstance(s.source.uri, Path)]
        routes = [stream.route for stream in self._remote.values()]
        with ExitStack() as undo:
            self.router.check(self._served, self._unattended, reads := [*sources, *self._spec.reads])
            outlets = self.router.open(self._served, undo)
            for ready in self._start_workers():
                ready.wait()
            errors = [route.error for route in routes]
            for error in errors:  # one that cannot open is reported, and the others run
                if error and (isinstance(error, ValueError) or all(errors)):
                    raise error
            infos = {
                name: replace(each.route.info, states=each.states) for name, each in self._remote.items()
            }
            with_states = {
                output: {name: infos[name] for name in names} for output, names in self._served.items()
            }
            self.router.check(with_states, self._unattended, reads)
            undo.pop_all()
        self.router.start(routes, outlets, self._served)
        for route in routes:
            route.attach(
                route.info, [outlets[o] for o in outlets if route.name in self._served[o]], route.backpressure
            )
        self.router.settle()
        self.life.began = time.monotonic()
        self._go.set()

    def finished(self) -> bool:
        return self.router.finished()

    def drain(self) -> None:
        for stream in self._remote.values():
            stream.stopping.set()
        self._go.set()
        self.life.join(self._threads, Grace.MODEL)

    def release(self) -> None:
        if self._actors:
            with suppress(RayError):  # so that they finish their recordings
                ray.get([actor.stop.remote() for actor in self._actors], timeout=2)

    def _start_workers(self) -> list[threading.Event]:
        """Each event is set once a worker has answered, or failed."""
        pictures, numbers = any(output.takes_event_pictures for output in self._served), count()
        shared = len(self._streams) > 1, self._frames, self._send_files(), pictures
        places: defaultdict[frozenset[tuple[str, str]], division.Streams] = defaultdict(dict)
        for name, stream in self._streams.items():
            places[frozenset(stream.node.items())][name] = stream
        answers, threads = [], []
        for labels, streams in places.items():
            for parts, workers in division.divide(streams, _workers_on(dict(labels))):
                # Unlike a generator, a list's iterator may be shared by threads.
                queue = iter([Assignment(next(numbers), part, *shared, tag_key()) for part in parts])
                for name in (name for part in parts for name in part):
                    self._remote[name].expect_part()
                for _ in range(workers):
                    self._actors.append(actor := _Actor.options(label_selector=dict(labels)).remote())
                    answers.append(ready := threading.Event())
                    threads.append(
                        threading.Thread(target=self._serve, args=(actor, queue, ready), daemon=True)
                    )
        self._threads = threads
        for thread in threads:
            thread.start()
        return answers

    def _send_files(self) -> dict[Any, list[tuple[Path, Any]]]:
        """Through Ray's object store. A model by name is fetched here, so workers need no internet."""
        sets: dict[Any, list[Path]] = {}
        for stream in self._streams.values():
            if font := stream.overlay.font:
                sets[font] = [font]
            for settings in classifiers(stream).values():
                sets[settings.model] = model_files(find_model(settings.model))
                if isinstance(labels := settings.labels, str | Path):
                    sets[labels] = [
                        labels if isinstance(labels, Path) else download_address(labels, settings.model)
                    ]
        try:
            return {key: _stored(paths) for key, paths in sets.items()}
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {error.strerror}") from None

    def _serve(self, actor: Any, queue: Iterator[Assignment], ready: threading.Event) -> None:
        for assignment in queue:
            streams = [self._remote[name] for name in assignment.streams]
            try:
                self._follow(actor, assignment, streams, ready)
            except Exception as error:
                self._part_failed(assignment, error.cause if isinstance(error, RayTaskError) else error)
            for stream in streams:
                stream.part_ended()
        ready.set()

    def _follow(
        self, actor: Any, work: Assignment, streams: list[RemoteStream], ready: threading.Event
    ) -> None:
        progress, stored = dict.fromkeys(work.streams, Progress()), ray.put(work)
        changes = Changes() if division.is_spread(self._streams[streams[0].name]) else None
        call, crashes, patience = 0, 0, STARTING_SECONDS
        while not all(stream.stopping.is_set() for stream in streams):
            try:
                batch = self._await(actor.poll.remote(stored, call, progress), streams, patience) or Batch()
            except RayActorError:
                self._await_restart(actor, streams)
                if (crashes := crashes + 1) >= MOST_CRASHES and all(stream.finite for stream in streams):
                    files = ", ".join(redact(stream.source.uri or 0) for stream in work.streams.values())
                    raise SourceError(f"gave up on {files}: it crashed its worker {crashes} times") from None
                continue
            call, crashes, patience = call + 1, 0 if batch.frames else crashes, SILENCE_SECONDS
            for name, backpressure in batch.backpressure.items():
                self._remote[name].route.backpressure = backpressure
            for name, states in batch.states.items():
                self._remote[name].states = states
            ready.set()
            self._go.wait()
            for results in batch.frames:
                before = progress[name := results[0].stream]
                self._remote[name].receive(
                    results, before.last, changes, batch.pictures.get((name, results[0].timestamp))
                )
                progress[name] = Progress(before.frames + 1, results[0])
            for stream in streams:
                if stream.name in batch.errors and not stream.stopping.is_set():
                    self._part_failed(work, batch.errors[stream.name], stream.name)
                elif stream.name in batch.outages:
                    stream.route.go_offline(batch.outages[stream.name])
                if stream.route.backpressure:
                    stream.route.wait_for_room(stream.stopping)
            if batch.done:
                return

    def _await(self, call: Any, streams: list[RemoteStream], patience: float) -> Any:
        """The call's answer, or None once the streams are stopped."""
        while not all(stream.stopping.is_set() for stream in streams):
            try:
                return ray.get(call, timeout=patience)
            except GetTimeoutError:
                _lose_cameras(streams)
        return None

    def _await_restart(self, actor: Any, streams: list[RemoteStream]) -> None:
        """Ray restarts the actor. Until then, calls fail at once."""
        _lose_cameras(streams)
        while not all(stream.stopping.is_set() for stream in streams):
            with suppress(ActorUnavailableError):
                self._await(actor.ping.remote(), streams, SILENCE_SECONDS)
                return
            time.sleep(0.2)

    def _part_failed(self, work: Assignment, error: BaseException, *names: str) -> None:
        """One bad file of a folder is skipped, as it is on one machine."""
        if isinstance(error, RayError):
            error = StreamprocError(f"Ray failed: {str(error).strip().splitlines()[0]}")
        for name in names or work.streams:
            if isinstance(error, SourceError) and division.is_spread(self._streams[name]):
                log.warning("Skipping a file: %s", error)
                self._remote[name].skipped = error
            else:
                self._remote[name].route.end(error)


def _lose_cameras(streams: list[RemoteStream]) -> None:
    """Mark the cameras as offline. Files are not, since they resume where they stopped."""
    for stream in streams:
        if not stream.finite:
            stream.route.go_offline("its worker does not answer")


def _stored(paths: list[Path]) -> list[tuple[Path, Any]]:
    """A model's files must keep their places relative to one another."""
    places = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  # links are not to be followed
    root = os.path.commonpath([place.parent for place in places])
    return [(place.relative_to(root), ray.put(place.read_bytes())) for place in places]


def _workers_on(labels: dict[str, str]) -> int:
    nodes = [node for node in ray.nodes() if node["Alive"] and labels.items() <= node["Labels"].items()]
    workers = sum(math.ceil(node["Resources"].get("CPU", 0) / CORES) for node in nodes)
    if not workers:
        raise ConfigError(f"no Ray node has a CPU{f' and the labels {labels}' if labels else ''}")
    return int(workers)
