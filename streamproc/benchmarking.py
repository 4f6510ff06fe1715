"""Headless frame-rate tests."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from streamproc.config import edits
from streamproc.config.checking import check
from streamproc.config.document import Document
from streamproc.errors import StreamprocError
from streamproc.events import Stats
from streamproc.frames import Frame
from streamproc.pipeline import as_document, supervisor_for
from streamproc.runtime.handle import Handle
from streamproc.runtime.supervisor import Supervisor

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
    stats = Handle(bench_supervisor(document, source)).run()
    hold_to(stats, min_fps, max_latency_ms)
    return stats


def bench_supervisor(document: Document, source: Iterable[Frame] | None = None) -> Supervisor:
    edits.remove_sinks(document, lambda kind, _: kind == "window")
    if source is None:
        limit_if_endless(document, USUAL_SECONDS)
    return supervisor_for(document, source)


def limit_if_endless(document: Document, seconds: float) -> bool:
    config = check(document)
    endless = any(stream.source.options().endless for stream in config.each_stream().values())
    if limited := endless and not config.frames and not config.seconds:
        edits.set_key(document, ("seconds",), seconds, "seconds")
    return limited


def hold_to(stats: Stats, min_fps: float | None, max_latency_ms: float | None) -> None:
    __tracebackhide__ = True
    misses = []
    for name, stream in stats.streams.items():
        where, answered = f"{name}: " if len(stats.streams) > 1 else "", stream.classified + stream.reused
        if not answered:
            misses.append(f"{where}no frame was classified")
            continue
        if min_fps is not None and stream.seconds and not (fps := answered / stream.seconds) >= min_fps:
            misses.append(f"{where}{fps:.1f} fps is below the minimum of {min_fps:g}")
        if max_latency_ms is not None and not (p95 := stream.latency_ms.p95) <= max_latency_ms:
            misses.append(f"{where}p95 latency of {p95:.2f} ms is above the maximum of {max_latency_ms:g}")
    if misses:
        raise TargetMissed("; ".join(misses), stats)
