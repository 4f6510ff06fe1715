"""Updates a pipeline of four RTSP cameras over and over, swapping models, and watches what it holds.

python -m benchmarks.updates [COUNT]

One camera is never changed, and keeps the default queue. It needs mediamtx and ffmpeg, on loopback.
"""

import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

import streamproc as sp
from benchmarks.timing import hardware
from tests.support import SHARED
from tests.support.rtsp import RtspCamera
from tests.support.scenes import until

MODELS = [
    SHARED / f"data/models/mobilenet_v1_{kind}.tflite" for kind in ("float", "uint8", "float_calibrated")
]


class Steady:
    """Notes the frames of the camera that no update touches."""

    def __init__(self) -> None:
        self.frames, self.others = [], 0

    def write(self, result) -> None:
        if result.stream == "steady":
            self.frames.append((result.frame, time.monotonic()))
        else:
            self.others += 1


def config(url: str, folder: Path, n: int) -> dict:
    """Each update gives three streams other models, and changes a region, a threshold and a sink."""
    a, b, c = (MODELS[(n + k) % len(MODELS)] for k in range(3))
    streams = {
        "steady": {"classifier": MODELS[0]},
        "a": {"classifier": a},
        "b": {"classifier": b, "regions": {f"part {n % 3}": [n % 100, 0, 200, 200]}, "gate": True},
        "c": {
            "classifier": c,
            "state": {"enter": 0.5 + n % 2 / 10},
            "sinks": [{"events": folder / f"{n % 2}.jsonl"}],
        },
    }
    return {"source": url, "streams": streams, "sinks": [{"jsonl": folder / "all.jsonl"}]}


def main(count: int, folder: Path) -> None:
    process, steady, samples, seconds = psutil.Process(), Steady(), [], []
    with (
        RtspCamera(folder, size=(640, 480), fps=15) as camera,
        sp.Pipeline(config(camera.url, folder, 0), sinks=[steady]) as pipeline,
    ):
        for n in range(1, count + 1):
            seen = steady.others
            until(lambda: steady.others > seen + 3)  # noqa: B023
            began = time.perf_counter()
            pipeline.update(config(camera.url, folder, n))
            seconds.append(time.perf_counter() - began)
            samples.append((n, process.memory_info().rss / 2**20, process.num_threads(), process.num_fds()))
    print(
        f"{hardware()}; {len(MODELS)} models\n\n| updates | MiB | threads | descriptors |\n|---|--:|--:|--:|"
    )
    for part in np.array_split(np.array(samples), 4):
        print(
            "|", *(f"{low:.0f} to {high:.0f} |" for low, high in zip(part.min(0), part.max(0), strict=True))
        )
    missing = steady.frames[-1][0] + 1 - len(steady.frames)
    print(
        f"\nAn update took {1000 * statistics.median(seconds):.0f} ms (median). The steady camera gave "
        f"{len(steady.frames)} results, missed {missing} frames, reconnected {pipeline.stats().reconnects} "
        f"times, and its longest pause was {max(b[1] - a[1] for a, b in pairwise(steady.frames)):.2f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 200, Path(scratch))
