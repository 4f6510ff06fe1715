"""Operators on values. They take arrays of any shape, with channels on the last axis."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from streamproc.errors import ArgumentError, choose
from streamproc.frames import Descriptor
from streamproc.kernels.sampling import DTYPES
from streamproc.ops.base import Array, Fusable
from streamproc.ops.recipe import Numbers, Recipe


def _numbers(what: str, value: Any) -> Numbers:
    values = np.ravel(np.array(value, object))
    if not values.size or not all(isinstance(v, Real) and math.isfinite(v) for v in values):
        raise ArgumentError(f"{what} must be a finite number, or one for each channel, not {value!r}")
    return tuple(map(float, values))


def _as_text(numbers: Numbers) -> str:
    return "/".join(f"{number:.6g}" for number in numbers)


@dataclass(frozen=True, init=False)
class Normalize(Fusable):
    """`(x - mean) / std` in float32, with one number each or one for each channel.

    >>> Normalize(127.5, 127.5).apply(np.array([0, 255], np.uint8))
    array([-1.,  1.], dtype=float32)
    """

    mean: Numbers
    std: Numbers

    def __init__(self, mean: Any, std: Any) -> None:
        mean, std = _numbers("mean", mean), _numbers("std", std)
        if mean == std == (0,):  # how a tensor that is not quantised reports itself
            std = (1.0,)
        if 0 in std:
            raise ArgumentError("std must not be zero")
        if len(mean) != len(std) and 1 not in (len(mean), len(std)):
            raise ArgumentError(f"mean has {len(mean)} numbers, but std has {len(std)}")
        vars(self).update(mean=mean, std=std)

    def _check(self, shape: tuple[int, ...]) -> None:
        channels = max(len(self.mean), len(self.std))
        if channels > 1 and shape[-1:] != (channels,):
            raise ArgumentError(f"Normalize has numbers for {channels} channels, but the shape is {shape}")

    def output(self, source: Descriptor) -> Descriptor:
        self._check(source.shape)
        return replace(source, dtype="float32", quantization=None)

    def apply(self, array: Array) -> Array:
        self._check(array.shape)
        mean, std = (np.array(numbers, np.float32).squeeze() for numbers in (self.mean, self.std))
        return np.asarray((array.astype(np.float32) - mean) / std)

    def fold(self, recipe: Recipe) -> Recipe:
        return recipe.affine(tuple(np.reciprocal(self.std)), tuple(-np.divide(self.mean, self.std)))

    def __str__(self) -> str:
        return f"normalize {_as_text(self.mean)}, {_as_text(self.std)}"


@dataclass(frozen=True)
class _Quantization(Fusable):
    scale: float
    zero_point: int

    def __post_init__(self) -> None:
        (scale, *extra), (zero, *more) = (
            _numbers("scale", self.scale),
            _numbers("zero_point", self.zero_point),
        )
        if extra or more or not zero.is_integer() or scale < 0 or (scale == 0 and zero != 0):
            raise ArgumentError(
                f"{type(self).__name__} takes a positive scale and then a whole zero_point, "
                f"not {self.scale!r} and {self.zero_point!r}"
            )
        vars(self).update(scale=scale or 1.0, zero_point=int(zero))  # (0, 0) means not quantised

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.scale:.6g}, {self.zero_point}"


class Quantize(_Quantization):
    """`x / scale + zero_point` in float32. It neither rounds nor clamps: follow it with a Cast."""

    def output(self, source: Descriptor) -> Descriptor:
        return replace(source, dtype="float32", quantization=(self.scale, self.zero_point))

    def apply(self, array: Array) -> Array:
        return array.astype(np.float32) / self.scale + self.zero_point

    def fold(self, recipe: Recipe) -> Recipe:
        return recipe.affine((1 / self.scale,), (self.zero_point,))


class Dequantize(_Quantization):
    """`(x - zero_point) * scale` in float32."""

    def output(self, source: Descriptor) -> Descriptor:
        return replace(source, dtype="float32", quantization=None)

    def apply(self, array: Array) -> Array:
        return (array.astype(np.float32) - self.zero_point) * self.scale

    def fold(self, recipe: Recipe) -> Recipe:
        return recipe.affine((self.scale,), (-self.zero_point * self.scale,))


@dataclass(frozen=True)
class Cast(Fusable):
    """To float32, float16, uint8 or int8. An integer is clamped, and truncated unless `round` is set.

    >>> Cast("uint8").apply(np.array([-3.0, 1.9, 300.0]))
    array([  0,   1, 255], dtype=uint8)
    """

    dtype: Any
    _: KW_ONLY
    round: bool = False

    def __post_init__(self) -> None:
        name = getattr(self.dtype, "__name__", str(self.dtype))  # np.uint8 and np.dtype("uint8") too
        vars(self).update(dtype=choose("dtype", name, DTYPES))

    def output(self, source: Descriptor) -> Descriptor:
        return replace(source, dtype=self.dtype)

    def apply(self, array: Array) -> Array:
        if "int" in self.dtype:
            values, limits = np.nan_to_num(array.astype(np.float64)), np.iinfo(self.dtype)
            array = np.clip(np.rint(values) if self.round else values, limits.min, limits.max)
        return array.astype(self.dtype)

    def fold(self, recipe: Recipe) -> Recipe | None:
        s = recipe.sampling
        whole = all(number.is_integer() for number in map(float, (*s.scale, *s.offset)))
        if "int" in self.dtype and not (self.round or whole):
            return None  # the kernel only rounds
        return recipe.but(dtype=self.dtype)

    def __str__(self) -> str:
        return f"{'round' if self.round and 'int' in self.dtype else 'cast'} to {self.dtype}"


@dataclass(frozen=True)
class Arrange(Fusable):
    """Put a picture's channels first (`nchw`), or leave them last (`nhwc`). It comes last in a chain."""

    layout: str

    def __post_init__(self) -> None:
        vars(self).update(layout=choose("layout", self.layout, ("nhwc", "nchw")))

    def output(self, source: Descriptor) -> Descriptor:
        if source.layout != "nhwc":
            raise ArgumentError("Arrange needs channels last, but they are already first")
        return replace(source, layout=self.layout)

    def apply(self, array: Array) -> Array:
        return np.moveaxis(np.atleast_3d(array), -1, -3).copy() if self.layout == "nchw" else array

    def fold(self, recipe: Recipe) -> Recipe:
        return recipe.but(layout=self.layout)

    def __str__(self) -> str:
        return f"arrange {self.layout}"
