"""`to_tensor`, which turns its arguments into operators, and runs those as one kernel call."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamproc.errors import ArgumentError, choose
from streamproc.frames import Descriptor, Frame, Size, as_rect
from streamproc.frames.frame import as_frame
from streamproc.kernels.sampler import RegionSampler, Sampler
from streamproc.ops.base import Operator
from streamproc.ops.filling import samplers_for
from streamproc.ops.image import Bgr, Grayscale, Resize, Rgb
from streamproc.ops.tensor import Arrange, Cast, Normalize, Quantize

_COLOURS = {"rgb": Rgb(), "bgr": Bgr(), "gray": Grayscale()}


def to_tensor(
    frame: Frame,
    size: Size,
    *,
    roi: tuple[int, int, int, int] | None = None,
    fit: str = "stretch",
    filter: str = "area",
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    dtype: DTypeLike = "float32",
    quantization: tuple[float, int] | None = None,
    layout: str = "nhwc",
    channels: str = "rgb",
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """A model's input, with no batch axis: `roi` of the upright picture, fitted to `size` (width, height).

    A value is `(pixel - mean) / std`, with pixels in 0..255 and one or three numbers each, in the order of
    `channels`. `quantization=(scale, zero_point)` then divides and shifts it. Integers round and clamp.

    >>> white = Frame.from_array(np.full((48, 64), 255, np.uint8), "gray")
    >>> to_tensor(white, (2, 1), mean=127.5, std=127.5).round(3)
    array([[[1., 1., 1.],
            [1., 1., 1.]]], dtype=float32)
    """
    source = as_frame(frame).descriptor
    key: Any = size, fit, filter, mean, std, dtype, quantization, layout, channels
    try:
        whole, part = _samplers(source, key)
    except TypeError:
        whole, part = _samplers(source, _hashable(key))
    return whole(frame, out) if roi is None else part(frame, as_rect(roi), out)


def _hashable(value: Any) -> Any:
    """A list or an array as a tuple. Other unhashable values become text, which the checks then refuse."""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value if isinstance(value, Hashable) else repr(value)


def _numbers(what: str, value: Any) -> tuple[float, ...]:
    try:
        return tuple(map(float, np.ravel(value)))
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f"{what} must be numbers, not {value!r}") from None


@lru_cache(maxsize=64)
def _samplers(source: Descriptor, key: tuple[Any, ...]) -> tuple[Sampler, RegionSampler]:
    size, fit, filter, mean, std, dtype, quantization, layout, channels = key
    channels = choose("channels", channels, _COLOURS)
    mean, std = _levels("mean", mean, channels), _levels("std", std, channels)
    if min(map(abs, std)) < 1e-30:
        raise ArgumentError("std must not be zero, and must give finite values")
    steps: list[Operator] = [Resize(size, fit, filter), _COLOURS[channels], Normalize(mean, std)]
    if quantization is not None:
        if len(pair := _numbers("quantization", quantization)) != 2 or not pair[0] > 0:
            raise ArgumentError(f"quantization must be (scale, zero_point), with a scale above 0, not {pair}")
        steps.append(Quantize(*quantization))
    return samplers_for((*steps, Cast(dtype, round=True), Arrange(layout)), source)


def _levels(what: str, value: Any, channels: str) -> tuple[float, ...]:
    values, grey = _numbers(what, value), channels == "gray"
    if len(values) not in (1, 3) or (grey and len(set(values)) > 1) or not np.isfinite(values).all():
        wanted = "one finite number for gray" if grey else "one or three finite numbers"
        raise ArgumentError(f"{what} must be {wanted}, not {values}")
    return values[:1] if grey else values
