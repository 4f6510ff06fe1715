"""The tables and summaries that commands print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from streamproc.cli.terminal import plain
from streamproc.text import count_of

if TYPE_CHECKING:
    from streamproc.events import Stats
    from streamproc.sources import Camera, CameraMode

stdout = Console(markup=False, highlight=False, emoji=False)


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in rows[0]:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row.values()))
    stdout.print(plain(title, "bold"), table, "", sep="\n")


def summary(stats: "Stats", findings: Iterable[str]) -> str:
    reused = f"{stats.reused} reused, " if stats.reused else ""
    line = (
        f"{count_of(stats.captured, 'frame')} in {stats.seconds:.1f} s: "
        f"{stats.classified} classified ({stats.classified_fps:.1f} fps), {reused}{stats.dropped} dropped"
    )
    if stats.undecoded:
        line += f" ({stats.undecoded} of them never decoded)"
    if stats.classified:
        line += f"; latency {stats.latency_ms.p50:.1f} ms, p95 {stats.latency_ms.p95:.1f} ms"
    if missed := sum(stats.sink_losses.values()):
        line += f"; sinks missed {missed}"
    return "\n".join([line, *findings])


def print_bench(stats: "Stats", runs_on: Iterable[str]) -> None:
    streams = {**stats.streams, "all": stats} if len(stats.streams) > 1 else stats.streams
    rates = [
        {
            "stream": name,
            "captured": f"{s.captured_fps:.1f} fps",
            "classified": f"{s.classified_fps:.1f} fps",
            "reused": s.reused,
            "dropped": s.dropped,
            "p50 / p95 / p99": f"{s.latency_ms.p50:.1f} / {s.latency_ms.p95:.1f} / {s.latency_ms.p99:.1f} ms",
        }
        for name, s in streams.items()
    ]
    print_table(f"{count_of(stats.captured, 'frame')} in {stats.seconds:.1f} s", rates)
    if stats.stages_ms:
        print_table("Milliseconds a frame", [{stage: f"{ms:.3f}" for stage, ms in stats.stages_ms.items()}])
    for line in (*runs_on, f"Peak memory: {stats.peak_rss_mb:.0f} MiB"):
        stdout.print(plain(line), soft_wrap=True)


def print_camera(camera: "Camera") -> None:
    title = f"{camera.index}: {camera.name} ({camera.stable_path or camera.path})"
    grouped: dict[tuple[str, str], list[str]] = {}
    for mode in camera.modes:
        if mode.supported:
            grouped.setdefault(_size_and_rates(mode), []).append(mode.format)
    if grouped:
        rows = [
            {"size": s, "fps": fps, "formats": " ".join(dict.fromkeys(f))} for (s, fps), f in grouped.items()
        ]
        print_table(title, rows)
    else:
        stdout.print(plain(f"{title}: {camera.problem or 'it has no supported format'}\n"))


def _size_and_rates(mode: "CameraMode") -> tuple[str, str]:
    sizes = " to ".join("{}x{}".format(*size) for size in (mode.min_size, mode.size) if size)
    return sizes, (" to " if mode.any_rate else " ").join(f"{rate:.4g}" for rate in mode.rates)
