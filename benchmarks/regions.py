"""A region that moves and changes size on every call, against one that stays: `python -m benchmarks.regions`.

Each fills a 224x224 float input from a 1080p frame. There is no model, which would hide any difference.
"""

import argparse
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle

import numpy as np

import streamproc as sp
from benchmarks.kernels import machine, markdown
from benchmarks.kernels_cases import SIDE, packed
from benchmarks.timing import race
from streamproc import ops
from streamproc.ops.filling import Filler
from streamproc.ops.fusion import fuse

# The format, orientation, fit and filter; the region's usual size, and by how much that varies.
ROWS = [
    ("NV21", 1, "stretch", "area", (60, 40), 4),
    ("NV21", 1, "stretch", "area", (SIDE, SIDE), 0),
    ("NV21", 1, "stretch", "area", (400, 300), 20),
    ("NV21", 1, "stretch", "area", (1700, 950), 20),
    ("NV21", 6, "crop", "bilinear", (400, 300), 20),
    ("I420", 1, "pad", "area", (400, 300), 20),
    ("I420", 3, "pad", "area", (SIDE, 150), 0),
    ("YUYV", 2, "crop", "nearest", (400, 300), 20),
    ("RGB", 8, "stretch", "area", (400, 300), 20),
]
HOLD = 40  # calls for which a fixed region stays, so that its figure is not that of one lucky place


def in_turn(calls: Iterable[Callable[[], object]], repeats: int) -> Callable[[], object]:
    turns = cycle([call for call in calls for _ in range(repeats)])
    return lambda: next(turns)()


def measure(
    format: str, orientation: int, fit: str, filter: str, size: tuple[int, int], change: int, seconds: float
) -> list[str]:
    frame, random = packed(format, (1920, 1080), orientation)[0], np.random.default_rng(0)
    places = random.integers(40, 80, (5000, 2)), size + random.integers(-change, change + 1, (5000, 2))
    rects = [sp.Rect(*rect) for rect in np.hstack(places).tolist()]
    preprocess = ops.Resize((SIDE, SIDE), fit, filter), ops.Rgb(), ops.Normalize(127.5, 127.5)
    fill, out = Filler(preprocess), np.zeros((SIDE, SIDE, 3), np.float32)
    fill.compile(frame.descriptor)
    planned = [fuse([ops.Crop(rect), *preprocess], frame.descriptor)[0].sampler for rect in rects[:32]]
    for rect, sampler in zip(rects, planned, strict=False):
        fill(frame, rect, out)
        if not np.array_equal(out, sampler(frame)):
            raise SystemExit(f"{rect} of {frame.descriptor} differs from the same region planned for")
    runners = {
        "moving": in_turn((partial(fill, frame, rect, out) for rect in rects), 1),
        "still": in_turn((partial(fill, frame, rect, out) for rect in rects[:32]), HOLD),
        "planned": in_turn((partial(sampler, frame, out) for sampler in planned), HOLD),
    }
    moving, *others = race(runners, seconds).values()
    name = f"{format}, orientation {orientation}, {fit}, {filter}"
    region = f"{'about ' * bool(change)}{size[0]}x{size[1]}"
    return [name, region, f"{moving:.0f}", *(f"{moving / other:.2f}x" for other in others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    seconds = parser.parse_args().seconds
    header = ["frame and fit", "region", "moving, µs", "times a still one", "times one planned for"]
    print(f"{machine()}.\n\n{markdown(header, (measure(*row, seconds) for row in ROWS))}")


if __name__ == "__main__":
    main()
