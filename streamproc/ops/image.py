"""Operators on pictures. Each one's coordinates are in the upright output of the operator before it.

On 8-bit pictures they are folded into a kernel call; `apply` serves pictures that are already floats.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from streamproc.errors import ArgumentError, choose
from streamproc.frames import Descriptor, Orientation, PixelFormat, Point, Rect, Size, as_rect, as_size
from streamproc.frames.geometry import as_pixel_aspect
from streamproc.kernels.sampling import FILTERS, FITS, fit_into
from streamproc.ops.base import Array, Fusable, Operator
from streamproc.ops.recipe import Recipe


def _size(array: Array) -> Size:
    return array.shape[1], array.shape[0]


def _window(array: Array, rect: Rect, padding: int = 0) -> Array:
    """`rect` of a picture, with `padding` where it reaches outside."""
    x, y, width, height = rect
    part = array[max(y, 0) : y + height, max(x, 0) : x + width]
    out = np.full((height, width, array.shape[2]), padding, array.dtype)
    out[max(-y, 0) :, max(-x, 0) :][: part.shape[0], : part.shape[1]] = part
    return out


class PictureOperator(Fusable):
    """An operator that needs (height, width, channels)."""

    def output(self, source: Descriptor) -> Descriptor:
        if source.layout != "nhwc":
            raise ArgumentError(f"{type(self).__name__} needs channels last: put it before Arrange")
        return replace(source, **self._changes(source.size))

    def _changes(self, size: Size) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Crop(PictureOperator):
    """Keep `(x, y, width, height)`, which must lie inside the picture."""

    rect: tuple[int, int, int, int]

    def __post_init__(self) -> None:
        vars(self).update(rect=as_rect(self.rect, what="the rectangle"))

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"size": as_rect(self.rect, size, "the rectangle").size}

    def apply(self, array: Array) -> Array:
        return _window(array, as_rect(self.rect, _size(array), "the rectangle"))

    def fold(self, recipe: Recipe) -> Recipe | None:
        return recipe.window(Rect(*self.rect))

    def map_back(self, point: Point, source: Descriptor) -> Point:
        return point[0] + self.rect[0], point[1] + self.rect[1]

    def __str__(self) -> str:
        return "crop {2}x{3} at {0},{1}".format(*self.rect)


@dataclass(frozen=True)
class CropOrPad(PictureOperator):
    """Centre the picture in `(width, height)`, cut or padded with zeros. The odd pixel is right or below."""

    size: Size

    def __post_init__(self) -> None:
        vars(self).update(size=as_size(self.size))

    def _rect(self, size: Size) -> Rect:
        return Rect(int((size[0] - self.size[0]) / 2), int((size[1] - self.size[1]) / 2), *self.size)

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"size": self.size}

    def apply(self, array: Array) -> Array:
        return _window(array, self._rect(_size(array)))

    def fold(self, recipe: Recipe) -> Recipe | None:
        return recipe.window(self._rect(recipe.sampling.size))

    def map_back(self, point: Point, source: Descriptor) -> Point:
        rect = self._rect(source.size)
        return point[0] + rect.x, point[1] + rect.y

    def __str__(self) -> str:
        return "crop or pad to {}x{}".format(*self.size)


@dataclass(frozen=True)
class Resize(PictureOperator):
    """Resample to `(width, height)`, with `to_tensor`'s fits and filters.

    `crop` and `pad` allow for the input's `pixel_aspect`. A pipeline sets that from the video.
    `crop_pct` trims the edges too: it is the share of each side that is kept.
    `pad` fills with the grey level `padding`, and without `centre` it puts the picture at the top left.
    """

    size: Size
    fit: str = "stretch"
    filter: str = "area"
    pixel_aspect: float = field(default=1.0, kw_only=True, repr=False)
    crop_pct: float = field(default=1.0, kw_only=True, repr=False)
    padding: int = field(default=0, kw_only=True, repr=False)
    centre: bool = field(default=True, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        fit, filter = choose("fit", self.fit, FITS), choose("filter", self.filter, FILTERS)
        aspect = as_pixel_aspect(self.pixel_aspect)
        if not (isinstance(self.crop_pct, int | float) and 0 < self.crop_pct <= 1):
            raise ArgumentError(f"crop_pct must be above 0 and at most 1, not {self.crop_pct!r}")
        if not (isinstance(self.padding, Integral) and 0 <= int(self.padding) <= 255):
            raise ArgumentError(f"padding must be a whole number from 0 to 255, not {self.padding!r}")
        vars(self).update(size=as_size(self.size), fit=fit, filter=filter, pixel_aspect=aspect)

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"size": self.size}

    def _fitted(self, picture: Size) -> tuple[Rect, Rect]:
        return fit_into(picture, self.size, self.fit, self.pixel_aspect, self.crop_pct, self.centre)

    def apply(self, array: Array) -> Array:
        import cv2

        used, placed = self._fitted(_size(array))
        values: Array = _window(array, used).astype(np.float32)
        # One axis at a time, since `area` is bilinear along an axis that grows.
        for size in (placed.width, used.height), placed.size:
            averages = self.filter == "area" and size < _size(values)
            smooth = cv2.INTER_AREA if averages else cv2.INTER_LINEAR
            how = cv2.INTER_NEAREST_EXACT if self.filter == "nearest" else smooth
            values = np.atleast_3d(cv2.resize(values, size, interpolation=how))
        values = values if array.dtype.kind == "f" else np.rint(values)
        return _window(values.astype(array.dtype), Rect(-placed.x, -placed.y, *self.size), self.padding)

    def fold(self, recipe: Recipe) -> Recipe | None:
        used, placed = self._fitted(recipe.sampling.size)
        cropped = recipe.window(used)
        scaled = cropped and cropped.resample(placed.size, self.filter)
        return scaled and scaled.window(Rect(-placed.x, -placed.y, *self.size), self.padding)

    def map_back(self, point: Point, source: Descriptor) -> Point:
        used, placed = self._fitted(source.size)
        return (
            used.x + (point[0] - placed.x) * used.width / placed.width,
            used.y + (point[1] - placed.y) * used.height / placed.height,
        )

    def __str__(self) -> str:
        fit = self.fit if self.crop_pct == 1 else f"{self.fit} of the middle {self.crop_pct:.1%}"
        fit += f" with {self.padding}" if self.padding else ""
        fit += "" if self.centre else " from the top left"
        return "resize to {}x{} ({}, {})".format(*self.size, fit, self.filter)


class StandIn(Resize):
    """Stretches a substream's picture to its main stream's size, so that later steps have those coordinates.

    If a resize follows, the large picture is never made: the part that is used is read from the small one.
    """

    def fold(self, recipe: Recipe) -> Recipe | None:
        stretched = super().fold(recipe)
        return stretched and replace(stretched, stands_in=stretched.resamples)

    def __str__(self) -> str:
        return "stand in for {}x{}".format(*self.size)


@dataclass(frozen=True)
class Orient(PictureOperator):
    """The turn or mirror that would set a picture of this EXIF orientation upright."""

    move: Orientation

    def __post_init__(self) -> None:
        vars(self).update(move=Orientation(self.move))

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"size": self.move.map_size(size)}

    def apply(self, array: Array) -> Array:
        transposes, mirrors_x, mirrors_y = self.move.moves
        array = array.swapaxes(0, 1) if transposes else array
        return array[:: -1 if mirrors_y else 1, :: -1 if mirrors_x else 1].copy()

    def fold(self, recipe: Recipe) -> Recipe | None:
        return recipe.turn(self.move)

    def map_back(self, point: Point, source: Descriptor) -> Point:
        return self.move.inverse.map(point, self.move.map_size(source.size))

    def __str__(self) -> str:
        return _MOVE_NAMES[self.move - 1]


_MOVE_NAMES = [
    "no turn",
    "flip horizontal",
    "rotate 180",
    "flip vertical",
    "transpose",
    "rotate 90 clockwise",
    "transverse",
    "rotate 270 clockwise",
]


class Rot90(Orient):
    """`k` quarter turns counter-clockwise, as in TFLite Support and NumPy."""

    def __init__(self, k: int = 1) -> None:
        if not isinstance(k, Integral):
            raise ArgumentError(f"k must be a whole number of quarter turns, not {k!r}")
        super().__init__(Orientation([1, 8, 3, 6][k % 4]))


class Flip(Orient):
    """Mirror: `horizontal` swaps left and right, `vertical` top and bottom."""

    def __init__(self, direction: str = "horizontal") -> None:
        moves = {"horizontal": Orientation.TOP_RIGHT, "vertical": Orientation.BOTTOM_LEFT}
        super().__init__(moves[choose("direction", direction, moves)])


@dataclass(frozen=True)
class Grayscale(PictureOperator):
    """Gives 0.299 R + 0.587 G + 0.114 B, as (height, width, 1)."""

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"format": PixelFormat.GRAY}

    def apply(self, array: Array) -> Array:
        if array.shape[2] == 1:
            return array
        grey = array @ np.array([[0.299], [0.587], [0.114]], np.float32)
        return (grey if array.dtype.kind == "f" else np.rint(grey)).astype(array.dtype)

    def fold(self, recipe: Recipe) -> Recipe | None:
        s = recipe.sampling
        alike = len({*s.scale}) == len({*s.offset}) == 1
        return recipe.but(channels="gray") if alike and s.channels != "bgr" else None

    def __str__(self) -> str:
        return "grayscale"


@dataclass(frozen=True)
class Rgb(PictureOperator):
    """Three channels: a grey picture's one is repeated, and a colour picture is left as it is."""

    def _changes(self, size: Size) -> dict[str, Any]:
        return {"format": PixelFormat.RGB}

    def apply(self, array: Array) -> Array:
        return array.repeat(3 // array.shape[2], axis=2)

    def fold(self, recipe: Recipe) -> Recipe | None:
        if recipe.sampling.channels != "gray":
            return recipe
        return recipe.but(channels="rgb") if recipe.source.format is PixelFormat.GRAY else None

    def __str__(self) -> str:
        return "rgb"


class Bgr(Rgb):
    """`Rgb` with the first and last channels swapped, for a model that was trained on OpenCV's order."""

    def apply(self, array: Array) -> Array:
        return super().apply(array[..., ::-1])

    def fold(self, recipe: Recipe) -> Recipe | None:
        if not (colour := super().fold(recipe)):
            return None
        s = colour.sampling
        channels = "rgb" if s.channels == "bgr" else "bgr"
        return colour.but(channels=channels, scale=s.scale[::-1], offset=s.offset[::-1])

    def __str__(self) -> str:
        return "bgr"


def for_pixel_aspect(steps: Iterable[Operator], aspect: float) -> tuple[list[Operator], float]:
    """The steps for an upright picture whose pixels have this shape, and the shape of those that result."""
    adjusted = []
    for step in steps:
        if isinstance(step, Resize) and aspect != 1:
            step, aspect = replace(step, pixel_aspect=aspect), 1.0
        elif isinstance(step, Orient) and step.move.moves[0]:
            aspect = 1 / aspect
        adjusted.append(step)
    return adjusted, aspect
