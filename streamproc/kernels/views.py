"""Describes where pixels lie in a program's buffers, so that a plan can be made before there is a frame."""

import math
from operator import attrgetter
from typing import NamedTuple

from streamproc.frames import PixelFormat, Size
from streamproc.frames.formats import layouts, plane_shapes
from streamproc.kernels.unknowns import bounds

Strides = tuple[tuple[int, ...], ...]  # of each plane's array
strides_of = attrgetter("strides")


class View(NamedTuple):
    """Rows of elements in one of a program's buffers. A kernel receives it as a `Plane`."""

    buffer: int
    offset: int
    stride: int  # bytes from row to row
    step: int  # bytes from element to element
    across: int = 1  # pixels to an element
    down: int = 1
    advance: int = 0  # bytes from strip to strip

    def at(self, x: int, y: int) -> "View":
        """The view that starts at the element which holds this pixel."""
        return self._replace(offset=self.offset + self._distance(x, y))

    def advancing(self, x: int, y: int) -> "View":
        """The view that moves on by so many pixels for each strip."""
        return self._replace(advance=self._distance(x, y))

    def upwards(self, x: int, y: int) -> "View":
        """The view that starts at this pixel, with its rows in reverse."""
        return self.at(x, y)._replace(stride=-self.stride)

    def _distance(self, x: int, y: int) -> int:
        return x // self.across * self.step + y // self.down * self.stride


class PictureView(NamedTuple):
    """The views of a format's planes."""

    format: PixelFormat
    planes: list[View]

    def at(self, x: int, y: int) -> "PictureView":
        return PictureView(self.format, [plane.at(x, y) for plane in self.planes])

    def advancing(self, x: int, y: int) -> "PictureView":
        return PictureView(self.format, [plane.advancing(x, y) for plane in self.planes])

    def upwards(self, x: int, y: int) -> "PictureView":
        return PictureView(self.format, [plane.upwards(x, y) for plane in self.planes])


class Count(NamedTuple):
    """A number of rows or columns, split into strips. A kernel receives the number in the current strip."""

    total: int
    strip: int


Extent = tuple[int | Count, int | Count]  # the width and height of a strip: one of them is a `Count`


def most(length: int | Count) -> int:
    """The most that a strip can have, or that an unknown can be."""
    return min(most(length.total), length.strip) if isinstance(length, Count) else bounds(length)[1]


def subsampled(extent: Extent, plane: View) -> Extent:
    """The extent, counted in the plane's elements instead of pixels."""

    def divided(length: int | Count, factor: int) -> int | Count:
        if isinstance(length, Count):
            return Count(-(-length.total // factor), length.strip // factor)
        return -(-length // factor)

    return divided(extent[0], plane.across), divided(extent[1], plane.down)


def packed_strides(format: PixelFormat, size: Size) -> Strides:
    """The strides of planes that have no padding."""
    shapes = plane_shapes(format, size)
    return tuple(tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))) for shape in shapes)


def suits_kernels(format: PixelFormat, strides: Strides, *, writing: bool = False) -> bool:
    """Whether each row's bytes are adjacent. A source's planar chroma may also be in every second byte."""
    for (letters, _, _), (_, *within_row) in zip(layouts(format), strides, strict=True):
        spaced = within_row == [2] and letters in ("u", "v") and not writing
        if within_row != [len(letters), 1][: len(within_row)] and not spaced:
            return False
    return True


def picture_over(format: PixelFormat, strides: Strides, first_buffer: int) -> PictureView:
    """A picture whose planes are separate buffers, numbered from `first_buffer`."""
    planes = enumerate(zip(layouts(format), strides, strict=True), first_buffer)
    return PictureView(
        format, [View(n, 0, row, step, across, down) for n, ((_, across, down), (row, step, *_)) in planes]
    )
