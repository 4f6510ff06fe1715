"""`to_tensor`, which turns its arguments into a `Sampling` and runs that."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamproc.errors import ArgumentError, choose
from streamproc.frames import Descriptor, Frame, Rect, Size, as_rect, as_size
from streamproc.frames.frame import as_frame
from streamproc.kernels.fusion import CHANNELS
from streamproc.kernels.sampler import RegionSampler, Sampler
from streamproc.kernels.sampling import FITS, Sampling, fit_into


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
    key: tuple[Any, ...] = (
        source,
        size,
        roi is None,
        fit,
        filter,
        mean,
        std,
        dtype,
        quantization,
        layout,
        channels,
    )
    try:
        sampler = _sampler(*key)
    except TypeError:
        sampler = _sampler(*map(_hashable, key))
    return sampler(frame, out) if isinstance(sampler, Sampler) else sampler(frame, as_rect(roi), out)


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
def _sampler(
    source: Descriptor,
    size: Size,
    whole: bool,
    fit: str,
    filter: str,
    mean: Any,
    std: Any,
    dtype: Any,
    quantization: Any,
    layout: str,
    channels: str,
) -> Sampler | RegionSampler:
    size = as_size(size)
    used, place = fit_into(source.upright_size, size, choose("fit", fit, FITS), source.upright_pixel_aspect)
    scale, offset = _normalisation(mean, std, quantization, choose("channels", channels, CHANNELS) == "gray")
    sampling = Sampling(
        source.orientation,
        roi=used,
        scaled=place.size,
        keep=Rect(0, 0, *place.size),
        at=(place.x, place.y),
        size=size,
        filter=filter,
        channels=channels,
        layout=layout,
        dtype=getattr(dtype, "__name__", str(dtype)),  # a name, a scalar type or a dtype
        scale=tuple(scale.tolist()),
        offset=tuple(offset.tolist()),
    )
    return Sampler(source, sampling) if whole else RegionSampler(source, sampling, fit)


def _normalisation(mean: Any, std: Any, quantization: Any, grey: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """As a scale and an offset for each of three channels."""
    mean, std = _numbers("mean", mean), _numbers("std", std)
    quantization = (1, 0) if quantization is None else _numbers("quantization", quantization)
    for what, values in [("mean", mean), ("std", std)]:
        if len(values) not in (1, 3) or (grey and len(set(values)) > 1) or not np.isfinite(values).all():
            wanted = "one finite number for gray" if grey else "one or three finite numbers"
            raise ArgumentError(f"{what} must be {wanted}, not {values}")
    if 0 in std:
        raise ArgumentError("std must not be zero")
    if len(quantization) != 2 or not np.isfinite(quantization).all() or quantization[0] <= 0:
        raise ArgumentError(
            f"quantization must be (scale, zero_point), with a scale above 0, not {quantization}"
        )
    with np.errstate(all="ignore"):  # the sampler refuses what overflows
        scale = 1 / (np.broadcast_to(std, 3) * quantization[0])
        return scale, quantization[1] - np.multiply(mean, scale)
