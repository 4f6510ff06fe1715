"""Headless frame-rate tests."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamproc.analysis.spec import SinkSpec
from streamproc.api import as_document, supervisor_for
from streamproc.config import edits
from streamproc.config.checking import check
from streamproc.config.document import Document
from streamproc.errors import StreamprocError
from streamproc.events import Stats
from streamproc.frames import Frame
from streamproc.pipeline.stand_ins import stand_in
from streamproc.runtime.draft import create_sink
from streamproc.runtime.handle import Handle
from streamproc.runtime.supervisor import Supervisor
from streamproc.sinks.base import Output
from streamproc.sinks.registry import SINKS

USUAL_SECONDS = 5.0


class TargetMissed(StreamprocError, AssertionError):
    """A frame-rate test failed. `stats` has all that it measured."""

    def __init__(self, message: str, stats: Stats) -> None:
        super().__init__(message, stats)
        self.stats = stats

    def __str__(self) -> str:
        return str(self.args[0])


def bench(
    config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    source: Iterable[Frame] | None = None,
    seconds: float | None = None,
    min_fps: float | None = None,
    max_latency_ms: float | None = None,
) -> Stats:
    """Run a configuration, a YAML file or a source with no window, and return its figures.

    It raises TargetMissed if any stream gives fewer than `min_fps` results a second, or has a 95th
    percentile of latency above `max_latency_ms`. A source with no end runs for five seconds by default.
    """
    __tracebackhide__ = True  # pytest shows the user's line, not ours
    document = (
        edits.document_at(os.fspath(config)) if isinstance(config, str | os.PathLike) else as_document(config)
    )
    if seconds is not None:
        edits.set_key(document, ("seconds",), seconds, "seconds")
    with bench_supervisor(document, source) as supervisor:
        stats = Handle(supervisor).run()
    hold_to(supervisor, min_fps, max_latency_ms)
    return stats


@contextmanager
def bench_supervisor(document: Document, source: Iterable[Frame] | None = None) -> Iterator[Supervisor]:
    """Its sinks are stand-ins, except those that a flag has asked for in this very run."""
    edits.remove_sinks(document, lambda kind, _: kind == "window")
    if source is None:
        limit_if_endless(document, USUAL_SECONDS)
    flagged = {
        kind for kind in SINKS for at, _ in edits.sinks_of_kind(document, kind) if at[:2] in document.flags
    }
    with TemporaryDirectory(prefix="streamproc-bench-", ignore_cleanup_errors=True) as scratch:

        def create(sink: SinkSpec) -> Output | None:
            return (
                create_sink(sink) if sink.kind in flagged else stand_in(sink.kind, sink.keys, Path(scratch))
            )

        yield supervisor_for(document, source, create=create)


def limit_if_endless(document: Document, seconds: float) -> bool:
    config = check(document)
    endless = any(stream.source.options().endless for stream in config.each_stream().values())
    if limited := endless and not config.frames and not config.seconds:
        edits.set_key(document, ("seconds",), seconds, "seconds")
    return limited


def hold_to(supervisor: Supervisor, min_fps: float | None, max_latency_ms: float | None) -> None:
    __tracebackhide__ = True
    stats = supervisor.router.stats()
    misses = [
        f"{name}: {miss}" if len(stats.streams) > 1 else miss
        for name, stream in stats.streams.items()
        for miss in _misses(stream, supervisor.frames_at_once(name), min_fps, max_latency_ms)
    ]
    if misses:
        raise TargetMissed("; ".join(misses), stats)


def _misses(stream: Stats, at_once: int, min_fps: float | None, max_ms: float | None) -> Iterator[str]:
    """A still scene is answered without the model, so the model's own time must meet the targets too."""
    if not stream.classified:
        if min_fps is not None or max_ms is not None or not stream.reused:
            yield "no frame was classified" + ", since nothing moved" * bool(stream.reused)
        return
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
