"""Headless frame-rate tests."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory

from streamproc.alerts.when import AlertKeys
from streamproc.analysis.spec import PipelineSpec, SinkSpec
from streamproc.config import overrides
from streamproc.config.checking import check
from streamproc.config.document import Document
from streamproc.config.schema import SINK_KEYS
from streamproc.errors import ArgumentError, StreamprocError
from streamproc.events import Stats
from streamproc.frames import Frame
from streamproc.pipeline import baseline
from streamproc.pipeline.assembly import Assembly, CreateOutput
from streamproc.pipeline.editor import Editor
from streamproc.pipeline.stand_ins import Nowhere, harmless_keys
from streamproc.runtime.supervisor import Supervisor
from streamproc.sinks.alerting import AlertSink
from streamproc.sinks.base import Output, RunContext

USUAL_SECONDS = 5.0
USUAL_TOLERANCE = 20.0  # percent
MOST_COPIES = 1000
_MOST_NAMED = 8  # misses, in one message


class TargetMissed(StreamprocError, AssertionError):
    """A frame-rate test failed. `stats` has all that it measured."""

    def __init__(self, message: str, stats: Stats) -> None:
        super().__init__(message, stats)
        self.stats = stats

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class FrameRateTest:
    """What to run and what to demand of it. The fields are arguments of `sp.bench`."""

    min_fps: float | None = None
    min_model_fps: float | None = None
    max_latency_ms: float | None = None
    copies: int = 1
    worst_case: bool = True
    save: str | os.PathLike[str] | None = None
    against: str | os.PathLike[str] | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        for name in "min_fps", "min_model_fps", "max_latency_ms", "tolerance":
            value: object = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and float(value) >= 0):
                raise ArgumentError(f"{name} must be a number from 0 up, not {value!r}")
        for name in "save", "against":
            if not isinstance(value := getattr(self, name), str | os.PathLike | None):
                raise ArgumentError(f"{name} must be the path of a file, not {value!r}")
        if not (isinstance(value := self.copies, Integral) and 1 <= self.copies <= MOST_COPIES):
            raise ArgumentError(f"copies must be a whole number from 1 to {MOST_COPIES}, not {value!r}")
        if self.tolerance is not None and self.against is None:
            raise ArgumentError("a tolerance needs a baseline to compare with: add --against FILE")

    def run(
        self,
        document: Document,
        create: CreateOutput,
        drive: Callable[[Supervisor], object],
        source: Iterable[Frame] | None = None,
    ) -> Stats:
        """`drive` runs the pipeline to its end. A run that misses a target is not saved."""
        __tracebackhide__ = True
        overrides.remove_sinks(document, "window")
        if source is None:
            limit_if_endless(document, USUAL_SECONDS)
        elif self.copies > 1:
            raise ArgumentError("copies needs a source that can be opened again, so it cannot take source=")
        if self.save is not None:
            baseline.check_replaceable(Path(self.save))
        with TemporaryDirectory(prefix="streamproc-bench-", ignore_cleanup_errors=True) as scratch:
            harmless = _with_stand_ins(create, document, Path(scratch))
            supervisor = Assembly(document, harmless, frames=source, revise=self._revised).supervisor
            sources, earlier = supervisor.draft.sources, None
            if self.copies > 1 and (lone := [each.name for each in sources.values() if each.exclusive]):
                raise ArgumentError(
                    f"{lone[0]} can be opened only once: for copies, use a recording of it, or synthetic"
                )
            if self.against is not None:
                earlier = baseline.load(Path(self.against), list(sources), self.worst_case)
            drive(supervisor)
        stats = supervisor.router.stats()
        misses = [
            f"{name}: {miss}" if len(stats.streams) > 1 else miss
            for name, stream in stats.streams.items()
            for miss in self._misses(supervisor, name, stream, earlier)
        ]
        if misses:
            more = [f"and {len(misses) - _MOST_NAMED} more"] if len(misses) > _MOST_NAMED else []
            raise TargetMissed("; ".join(misses[:_MOST_NAMED] + more), stats)
        if self.save is not None:
            baseline.save(Path(self.save), stats, self.worst_case)
        return stats

    def _revised(self, spec: PipelineSpec) -> PipelineSpec:
        """The copies of `main` are `main#2` and so on. With no identity, no alert is stored."""
        streams = {}
        for stream in spec.streams.values():
            for name in stream.name, *(f"{stream.name}#{n}" for n in range(2, self.copies + 1)):
                sinks = tuple(replace(sink, stream=sink.stream and name) for sink in stream.sinks)
                streams[name] = replace(stream, name=name, sinks=sinks, worst_case=self.worst_case)
        if len(streams) < len(spec.streams) * self.copies:
            raise ArgumentError("a copy would have another stream's name: rename the stream that has a #")
        return replace(spec, streams=streams, several=len(streams) > 1, identity=None)

    def _misses(
        self, supervisor: Supervisor, name: str, stream: Stats, earlier: baseline.Baseline | None
    ) -> Iterator[str]:
        if not stream.classified:
            yield "no frame was classified" + (", since nothing moved" if stream.reused else "")
            return
        if not (self.worst_case or supervisor.streams[name].has_classified_subjects()):
            yield "a classifier never ran, since no subject was found"
        if self.min_model_fps is not None and stream.seconds and stream.classified_fps < self.min_model_fps:
            yield (
                f"the model ran at {stream.classified_fps:.1f} fps, "
                f"which is below the minimum of {self.min_model_fps:g}"
            )
        yield from _too_slow(stream, supervisor.frames_at_once(name), self.min_fps, self.max_latency_ms)
        if earlier:
            tolerance = USUAL_TOLERANCE if self.tolerance is None else self.tolerance
            yield from earlier.slowdowns(name, stream, tolerance)


def limit_if_endless(document: Document, seconds: float) -> bool:
    config = check(document)
    endless = any(stream.source.options().endless for stream in config.each_stream().values())
    if limited := endless and not config.frames and not config.seconds:
        overrides.set_key(document, ("seconds",), seconds, "seconds")
    return limited


def _with_stand_ins(create: CreateOutput, document: Document, scratch: Path) -> CreateOutput:
    """Every sink is a stand-in, except those that a flag has asked for in this very run."""
    flagged = {
        kind
        for kind in SINK_KEYS
        for at in overrides.sinks_of_kind(document, kind)
        if at[:2] in document.flags
    }

    def harmless(sink: SinkSpec, run: RunContext, editor: Editor | None) -> Output | None:
        if sink.kind in flagged:
            return create(sink, run, editor)
        if isinstance(sink.keys, AlertKeys):
            return AlertSink(sink.kind, sink.keys, run, [Nowhere()])
        keys = harmless_keys(sink.kind, sink.keys, scratch)
        return create(replace(sink, keys=keys), run, editor) if keys else None

    return harmless


def _too_slow(stream: Stats, at_once: int, min_fps: float | None, max_ms: float | None) -> Iterator[str]:
    """If some frames were answered without the model, its own time must meet the targets too."""
    model_ms = sum(stream.stages_ms.get(stage, 0.0) for stage in ("preprocess", "inference"))
    if min_fps is not None and stream.seconds and not stream.results_fps >= min_fps:
        yield f"{stream.results_fps:.1f} fps is below the minimum of {min_fps:g}"
    elif min_fps is not None and stream.reused and min_fps * model_ms > 1000 * at_once:
        yield (
            f"the model takes {model_ms:.1f} ms, so while the scene changes it gives at most "
            f"{1000 * at_once / model_ms:.1f} fps, which is below the minimum of {min_fps:g}"
        )
    if max_ms is not None and not (p95 := stream.latency_ms.p95) <= max_ms:
        yield f"p95 latency of {p95:.2f} ms is above the maximum of {max_ms:g}"
    elif max_ms is not None and stream.reused and model_ms > max_ms:
        yield f"the model takes {model_ms:.1f} ms, which is above the maximum latency of {max_ms:g}"
