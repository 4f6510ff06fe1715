"""Summarises the brightness of part of a frame, and measures how far it differs from an earlier summary.

The summary is the mean of each cell of a grid. Noise averages away in a cell; an object does not.
"""

import numpy as np
from numpy.typing import NDArray

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame, Rect, as_rect
from streamproc.frames.formats import layouts
from streamproc.kernels.interpreter import FIRST_ARRAY
from streamproc.kernels.program import Plane, Program
from streamproc.kernels.vector import Variable, Vec, full, load, loop, store
from streamproc.kernels.views import Count, View

Summary = NDArray[np.float32]  # the cells' means, and last the largest change in any

CELL = 16  # pixels a side, for each 1024 of the longer side; and the most rows that are read of one cell
_LUMA = {"y": 1.0, "r": 0.299, "g": 0.587, "b": 0.114}


def summarise(
    source: Plane,
    before: Plane,
    after: Plane,
    corners: Plane,
    weights: Plane,
    width: Vec,
    height: Vec,
    cells: Vec,
    *,
    pixels: int,
    step: int,
) -> None:
    """Each cell is `width` bytes by `height` rows, at an offset in `corners`. `pixels` are read at a time."""
    lanes, largest = pixels * step, Variable(full(1, 0, np.float32))
    for n in loop(cells):
        corner, total = load(corners.address + 8 * n, np.int64), Variable(full(lanes, 0, np.uint16))
        for y in loop(height):
            for x in loop(width, lanes):
                total.set(total.get() + load(source.row(y) + corner + x, np.uint8, lanes).astype(np.uint16))
        mean = _sum(total.get().astype(np.float32) * load(weights.address, np.float32, lanes))
        store(after.address + 4 * n, mean)
        change = mean - load(before.address + 4 * n, np.float32)
        largest.set(largest.get().max(change).max(change * -1.0))
    store(after.address + 4 * cells, largest.get())


def _sum(vector: Vec) -> Vec:
    while vector.lanes % 2 == 0:
        vector = vector[: vector.lanes // 2] + vector[vector.lanes // 2 :]
    return vector if vector.lanes == 1 else vector[:1] + vector[1:2] + vector[2:]


class Summariser:
    """Summarises one rectangle of the stored pixels of frames like `source`."""

    def __init__(self, source: Descriptor, rect: Rect) -> None:
        self._source, rect = source, as_rect(rect, source.size)
        letters = layouts(source.format)[0].letters
        self._letters = letters[: len(letters) // max(1, letters.count("y"))]  # the bytes of one pixel
        self._pixels = min(CELL, 1 << rect.width.bit_length() - 1)
        side = CELL * -(-max(rect.size) // 1024)
        self._width, height = min(side, rect.width // self._pixels * self._pixels), min(side, rect.height)
        self._rows = range(0, height, -(-height // CELL))
        # Cells overlap a little, where they must, to cover the rectangle to its edges.
        self._xs, self._ys = (
            np.linspace(start, start + length - cell, -(-length // cell)).round().astype(np.int64)
            for start, length, cell in [(rect.x, rect.width, self._width), (rect.y, rect.height, height)]
        )
        self._nothing = np.full(self._xs.size * self._ys.size + 1, np.inf, np.float32)
        self._last: tuple[int, Program] | None = None  # the last frame's row stride, and its program

    def compile(self) -> None:
        self._program(self._source.size[0] * len(self._letters))

    def __call__(self, frame: Frame, before: Summary | None) -> tuple[Summary, float]:
        """The frame's summary, and the most grey levels by which a cell differs from `before`."""
        before = self._nothing if before is None else before
        if frame.descriptor != self._source or before.shape != self._nothing.shape:
            raise ArgumentError(f"the summary is for {self._source}, but the frame is {frame.descriptor}")
        plane = frame.planes[0]
        if not plane[0].flags.c_contiguous:
            plane = np.ascontiguousarray(plane)
        after = np.empty_like(before)
        self._program(plane.strides[0]).run((after,), (before, plane))
        return after, after.item(-1)

    def _program(self, stride: int) -> Program:
        if (last := self._last) and last[0] == stride:
            return last[1]
        program, step = Program(), len(self._letters)
        corners = (self._ys[:, None] * stride + self._xs * step).ravel()
        weights = [_LUMA.get(letter, 0) / (self._width * len(self._rows)) for letter in self._letters]
        program.add(
            summarise,
            View(FIRST_ARRAY + 2, 0, stride * self._rows.step, step),
            View(FIRST_ARRAY + 1, 0, 0, 4),
            View(FIRST_ARRAY, 0, 0, 4),
            program.table(corners),
            program.table(np.array(weights * self._pixels, np.float32)),
            self._width * step,
            len(self._rows),
            Count(corners.size, corners.size),
            pixels=self._pixels,
            step=step,
        )
        self._last = stride, program
        return program
