"""The Ray actor. Each call says what to run and how far it has got, so a restart loses nothing."""

import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray

from streamproc.analysis.stream_info import RegionStates
from streamproc.config import schema
from streamproc.config.specs import classifiers, pipeline_spec
from streamproc.events import Event, Result
from streamproc.host import usable_cores
from streamproc.runtime.handle import Handle
from streamproc.runtime.stream import Stream
from streamproc.runtime.supervisor import Supervisor
from streamproc.sinks.base import Output
from streamproc.sinks.registry import create_sink
from streamproc.sources.addresses import use_tag_key

CORES = 8  # for one worker; a larger node has several, since Python's lock limits one process
_GATHER_SECONDS = 0.05


@dataclass(frozen=True)
class Assignment:
    number: int
    streams: dict[str, schema.StreamKeys]
    among_others: bool
    frames: int | None
    # For each model, label file and font: its files, the named one first, each with a ref to its bytes.
    files: dict[Any, list[tuple[Path, Any]]]
    pictures: bool  # whether a sink of the driver's wants each event's picture
    tag_key: bytes = field(repr=False)  # so that every node shows a camera under the driver's name for it


@dataclass(frozen=True)
class Progress:
    """What the driver has received of one stream."""

    frames: int = 0
    last: Result | None = None


@dataclass
class Batch:
    frames: list[list[Result]] = field(default_factory=list)
    backpressure: dict[str, bool] = field(default_factory=dict)  # known only once a source is open
    outages: dict[str, str] = field(default_factory=dict)
    errors: dict[str, BaseException] = field(default_factory=dict)
    pictures: dict[tuple[str, float], bytes] = field(default_factory=dict)  # by stream and frame's timestamp
    states: dict[str, RegionStates] = field(default_factory=dict)  # in the first batch
    done: bool = False


class _Pictures(Output):
    """Keeps the JPEG of each frame that caused an event, until that frame's results are sent."""

    name = "the events' pictures"
    takes_event_pictures = True

    def __init__(self) -> None:
        self.kept: dict[tuple[str, float], bytes] = {}

    def on_event(self, event: Event) -> None:
        if jpeg := event.jpeg():
            self.kept[event.stream, event.timestamp] = jpeg

    def take(self, frames: list[tuple[str, float]]) -> dict[tuple[str, float], bytes]:
        """Where the causing frame's results were dropped, its picture goes with the next that are sent."""
        taken = {}
        for key in list(self.kept):
            if frame := next((each for each in frames if each[0] == key[0] and each[1] >= key[1]), None):
                taken[frame] = self.kept.pop(key)
        return taken


class Worker:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="streamproc-")
        self._copies: dict[Any, Path] = {}
        self._number = -1
        self._sent = (-1, -1), Batch()

    def _start(self, assignment: Assignment, progress: dict[str, Progress]) -> None:
        use_tag_key(assignment.tag_key)
        streams = {name: self._with_copies(stream, assignment) for name, stream in assignment.streams.items()}
        config = schema.Config.model_construct(streams=streams, frames=assignment.frames)
        spec = replace(pipeline_spec(config), several=assignment.among_others)
        self._pictures = _Pictures() if assignment.pictures else None
        self._supervisor = Supervisor(
            spec,
            lambda sink, run: create_sink(sink, replace(run, owner=None)),  # workers share their folders
            sinks=[self._pictures] if self._pictures else [],
            cores=min(CORES, usable_cores()),
        )
        self._handle = Handle(self._supervisor)
        self._handle.start()
        self._number, self._resumed = assignment.number, time.time()
        self._repeats = {n: progress[n].frames for n, s in self._supervisor.streams.items() if _repeatable(s)}
        self._before = {name: done.last for name, done in progress.items() if done.last}
        self._frames = assignment.frames

    def ping(self) -> None:
        """It returns once the actor is up."""

    def poll(self, assignment: Assignment, call: int, progress: dict[str, Progress]) -> Batch:
        """The results since the last call. The driver repeats a call whose reply it did not get."""
        if assignment.number != self._number:
            self._start(assignment, progress)
        if self._sent[0] != (assignment.number, call):
            self._sent = (assignment.number, call), self._gather()
            if not call:
                streams = self._supervisor.streams
                self._sent[1].states = {name: s.planner.states(s.plan) for name, s in streams.items()}
        return self._sent[1]

    def _gather(self) -> Batch:
        batch, router = Batch(), self._supervisor.router
        deadline, frames = time.monotonic() + _GATHER_SECONDS, []
        while (left := deadline - time.monotonic()) > 0 and router.results.wait(left):
            if (results := router.results.get()) is None:
                batch.done = True
                break
            frames.append((results[0].stream, results[0].timestamp))
            if continued := self._continued(results):
                batch.frames.append(continued)
        if self._pictures:  # it heard of each event before the result came, but may still be encoding
            outlet, turn, limit = router.outlets[self._pictures], threading.Event(), time.monotonic() + 2
            outlet.call(turn.set)
            while outlet.thread.is_alive() and not turn.wait(0.01) and time.monotonic() < limit:
                pass
            batch.pictures = self._pictures.take(frames)
        for name, route in router.routes.items():
            batch.backpressure[name] = route.backpressure
            outage, error = route.outage, route.error if route.ended else None
            unfinished = [error for outlet in route.outlets if batch.done for error in outlet.errors.values()]
            if router.results.waiting(name):  # what has happened since follows those results
                continue
            if error := next(filter(None, [error, *unfinished]), None):
                batch.errors[name] = error
            elif outage:
                batch.outages[name] = outage.reason or ""
        return batch

    def stop(self) -> None:
        if self._number >= 0:
            self._handle.stop()
            with suppress(Exception):  # the driver has had its errors
                self._handle.close()
        self._folder.cleanup()

    def _continued(self, results: list[Result]) -> list[Result]:
        """A file is run again, and what was already sent is left out. A camera's counters carry on."""
        name = results[0].stream
        if name in self._repeats:
            self._repeats[name] -= 1
            return results if self._repeats[name] < 0 else []
        if last := self._before.get(name):
            later = last.time + max(0.0, self._resumed - last.timestamp)
            results = [replace(r, frame=last.frame + 1 + r.frame, time=later + r.time) for r in results]
        return [] if self._frames and results[0].frame >= self._frames else results

    def _with_copies(self, stream: schema.StreamKeys, assignment: Assignment) -> schema.StreamKeys:
        def local(section: Any, *keys: str) -> Any:
            named = {key: getattr(section, key) for key in keys}
            sent = {k: v for k, v in named.items() if isinstance(v, str | Path) and v in assignment.files}
            return section.model_copy(update={k: self._copy(v, assignment) for k, v in sent.items()})

        settings = {name: local(each, "model", "labels") for name, each in classifiers(stream).items()}
        regions = {
            n: region.model_copy(update={"classifier": settings[n]}) for n, region in stream.regions.items()
        }
        changes = {"regions": regions, "overlay": local(stream.overlay, "font")}
        return stream.model_copy(update=changes | {"classifier": settings.get(None, stream.classifier)})

    def _copy(self, original: Any, assignment: Assignment) -> Path:
        if original not in self._copies:
            folder, files = Path(tempfile.mkdtemp(dir=self._folder.name)), assignment.files[original]
            for place, contents in files:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                (folder / place).write_bytes(ray.get(contents))
            self._copies[original] = folder / files[0][0]
        return self._copies[original]


def _repeatable(stream: Stream) -> bool:
    """Whether running it again gives the same results, and in a bounded time."""
    source, spec = stream.reader.source, stream.planner.spec
    return spec.backpressure(source.live) and not (source.live or source.once or spec.source.loop)
