"""Real 1080p cameras over loopback RTSP: what each costs, and how soon `decode: auto` reports a change.

python -m benchmarks.cameras [still] [busy] [changes] [many] [--codec NAME]

All of a contender's CPU time counts, its child processes' too. It needs mediamtx and ffmpeg, and takes
about ten minutes once its footage is encoded.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import psutil

import streamproc as sp
from benchmarks.cameras_footage import CODECS, FPS, INTERVAL, STAYS, footage, rooms
from benchmarks.timing import hardware
from tests.support.rtsp import RtspCamera
from tests.support.scenes import Listener, until
from tests.teaching.scenes import save

SETTLE = 36  # seconds before a still camera is measured: by then the gate's refresh is at its slowest


@contextmanager
def contender(name: str, url: str, count: int = 1):
    command = [sys.executable, "-m", "benchmarks.cameras_peers", name, url, str(count)]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline(), f"{name} did not start"
            yield process
        finally:
            for each in [*process.children(recursive=True), process]:
                each.kill()


def costs(processes: list[psutil.Popen], seconds: float) -> list[float]:
    """Milliseconds of CPU a second."""

    def used() -> list[float]:
        return [
            sum(sum(each.cpu_times()[:2]) for each in [p, *p.children(recursive=True)]) for p in processes
        ]

    before = used()
    time.sleep(seconds)
    return [1000 * (now - then) / seconds for now, then in zip(used(), before, strict=True)]


def counts(process: psutil.Popen) -> list[str]:
    print(file=process.stdin, flush=True)
    return process.stdout.readline().split()


def still(url: str, _: Path) -> str:
    """The three light contenders run at the same time, and the script, which fills a core, after them."""
    with ExitStack() as stack:
        processes = [stack.enter_context(contender(name, url)) for name in ("auto", "all", "gated")]
        time.sleep(SETTLE - 4)
        auto, whole, gated = costs(processes, 30)
    with contender("script", url) as process:
        (script,) = costs([process], 6)
    return (
        f"auto {auto:.0f} ms a second, all {whole:.0f}, the gated peer {gated:.0f}, the script {script:.0f}. "
        f"Auto is {auto / whole:.2f} of all, and {auto / gated:.2f} of the gated peer"
    )


def busy(url: str, _: Path) -> str:
    """They take turns, since each fills a core."""
    spent = {"auto": [0.0, 0], "all": [0.0, 0]}
    for name in "auto", "all", "all", "auto":
        with contender(name, url) as process:
            before = int(counts(process)[1])
            spent[name][0] += costs([process], 8)[0] / 2
            spent[name][1] += (int(counts(process)[1]) - before) / 16
    said = ", ".join(
        f"{name} {cost:.0f} ms a second for {rate:.1f} inferences" for name, (cost, rate) in spent.items()
    )
    return f"{said}. Auto is {spent['auto'][0] / spent['all'][0]:.2f} of all"


def changes(url: str, folder: Path) -> str:
    """A second stream, which decodes everything, says when each change reached the machine."""

    class Timed(Listener):
        def on_event(self, event) -> None:
            self.events.append((event, time.time()))

    for label, frames in rooms().items():
        for number, rgb in enumerate(frames[::4]):
            save(folder / "examples" / label / f"{number}.png", rgb)
    streams = {decode: {"source": {"uri": url, "decode": decode}} for decode in ("all", "auto")}
    classifier, sink = {"teach": folder / "examples", "backbone": "resnet18"}, Timed()
    with sp.Pipeline({"classifier": classifier, "gate": True, "streams": streams}, sinks=[sink]):
        until(lambda: sink.of("all") and sink.of("auto"))
        time.sleep(sum(STAYS) / FPS + 8)
    whole = sink.of("all")
    cuts = [b for a, b in pairwise(whole) if a.categories[0].label != b.categories[0].label]
    delays, errors = [], []
    for cut in (cut for cut in cuts if whole[0].timestamp + 2 < cut.timestamp < whole[-1].timestamp - 4):
        told = [
            (e, at)
            for e, at in sink.events
            if e.state == cut.categories[0].label and 0 < at - cut.timestamp < 5
        ]
        first = {event.stream: (event, at) for event, at in reversed(told)}
        delays.append(first["auto"][1] - cut.timestamp if "auto" in first else float("inf"))
        errors.append(
            abs(first["auto"][0].timestamp - first["all"][0].timestamp) if len(first) == 2 else float("inf")
        )
    return (
        f"{len(delays)} changes, the slowest told after {max(delays):.2f} s, of {INTERVAL + 1} allowed; "
        f"the events' times are within {max(errors):.2f} s of those with all"
    )


def many(url: str, _: Path) -> str:
    found = {}
    for count in 4, 40:
        with contender("auto", url, count) as process:
            time.sleep(SETTLE + count / 4)
            before, (cost,), after = counts(process), costs([process], 30), counts(process)
            share = (int(after[0]) - int(before[0])) / (30 * FPS * count)
            found[count] = process.memory_info().rss / 2**20
            each = f"{cost / count:.0f} ms a second each"
            print(f"  {count} cameras: {each}, {found[count]:.0f} MiB, {share:.0%} of frames counted")
    return f"each further camera takes {(found[40] - found[4]) / 36:.1f} MiB"


def main() -> None:
    parts = {"still": still, "busy": busy, "changes": changes, "many": many}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--codec", choices=list(CODECS))
    options = parser.parse_args()
    print(f"{hardware()}; the default model runs on: {sp.ImageClassifier(threads=1).runs_on}")
    for part in options.parts:
        for codec in [options.codec] if options.codec else list(CODECS)[: 1 if part == "many" else None]:
            video = footage("still" if part == "many" else part, codec)
            with tempfile.TemporaryDirectory() as folder, RtspCamera(folder, video=video) as camera:
                print(f"{part}, {codec}: {parts[part](camera.url, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
