"""What an operator is, and the values that pass between operators."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame, PixelFormat, Point
from streamproc.ops.recipe import Recipe

Array = NDArray[Any]


class Operator(ABC):
    """One step of a chain. Subclass it when a plain function is not enough, as to change the size."""

    def output(self, source: Descriptor) -> Descriptor:
        """What `apply` gives for an upright RGB or GRAY `source`. Raise ArgumentError if it cannot apply."""
        return source

    @abstractmethod
    def apply(self, array: Array) -> Array:
        """The result for an array, which must not be altered. A picture is (height, width, 1 or 3)."""

    def map_back(self, point: Point, source: Descriptor) -> Point:
        """Where a point of the output was in `source`."""
        return point

    def __str__(self) -> str:
        return type(self).__name__


class Fusable(Operator):
    """A built-in operator, which the kernel can do along with its neighbours."""

    @abstractmethod
    def fold(self, recipe: Recipe) -> Recipe | None:
        """The kernel call that does `recipe` and then this, or None if no one call can."""


@dataclass(frozen=True)
class Function(Operator):
    """A user's callable. It is given a copy, so it may work in place."""

    function: Callable[[Array], Any]

    def apply(self, array: Array) -> Array:
        result = self.function(array.copy())
        if result is None:
            raise ArgumentError(f"{self} returned None: an operator must return its array")
        return np.asarray(result)

    def __str__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


def as_operator(step: object) -> Operator:
    if isinstance(step, Operator):
        return step
    if callable(step) and not isinstance(step, type):
        return Function(step)
    raise ArgumentError(
        f"a step must be an operator, such as Flip(), or a function of an array, not {step!r}"
    )


def upright(source: Descriptor) -> Descriptor:
    """A frame as operators see it: upright, and RGB unless it is GRAY."""
    format = PixelFormat.GRAY if source.format is PixelFormat.GRAY else PixelFormat.RGB
    return Descriptor(
        source.upright_size,
        format,
        dtype=source.dtype,
        layout=source.layout,
        quantization=source.quantization,
    )


def is_picture(array: Array) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3))


def framed(value: Frame | Array) -> Frame:
    """Wrap an RGB or grey array in a Frame. A Frame is returned as it is."""
    if isinstance(value, Frame):
        return value
    return Frame.from_array(value, PixelFormat.RGB if value.shape[2:] == (3,) else PixelFormat.GRAY)
