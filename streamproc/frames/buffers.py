"""Checked views of planes in the caller's memory."""

import math
from functools import lru_cache
from itertools import product
from operator import index
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from streamproc.errors import ArgumentError
from streamproc.frames.formats import PixelFormat, Shape, plane_shapes
from streamproc.frames.geometry import Size

Bytes = NDArray[np.uint8]
Planes = tuple[Bytes, ...]


def as_bytes(data: Any, what: str) -> Bytes:
    """Any contiguous buffer, as a flat array over the same memory."""
    try:
        return np.frombuffer(data, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise ArgumentError(f"{what} must be a contiguous buffer of bytes: {error}") from None


def at_least(what: str, value: Any, least: int) -> int:
    """`value`, if it is a whole number from `least` up that a buffer could hold."""
    if not hasattr(value, "__index__") or not least <= value < 2**31:
        raise ArgumentError(f"{what} must be a whole number, at least {least}, not {value!r}")
    return index(value)


def row_bytes(shape: Shape) -> int:
    return math.prod(shape[1:])


@lru_cache(maxsize=256)
def packed_length(format: PixelFormat, size: Size) -> int:
    """The bytes in a frame that has no padding."""
    return sum(map(math.prod, plane_shapes(format, size)))


def view(data: Bytes, what: str, shape: Shape, row_stride: int, pixel_stride: int = 0, at: int = 0) -> Bytes:
    """One plane, starting `at` bytes into `data`. Its last row need not be padded."""
    element = math.prod(shape[2:])
    strides = (row_stride, pixel_stride or element, 1)[: len(shape)]
    end = at + (shape[0] - 1) * row_stride + (shape[1] - 1) * strides[1] + element
    if end > data.size:
        raise ArgumentError(f"{what} is too short: it has {data.size:,} bytes and needs {end:,}")
    return np.ndarray(shape, np.uint8, data, at, strides)


def buffer_planes(
    data: Bytes,
    size: Size,
    format: PixelFormat,
    row_stride: int | None = None,
    uv_row_stride: int | None = None,
    rows: int | None = None,
) -> Planes:
    """The planes of a frame that lies in one buffer."""
    padding = row_stride, uv_row_stride, rows
    if padding == (None, None, None):
        if data.size != (length := packed_length(format, size)):
            raise ArgumentError(
                f"the buffer for {size[0]}x{size[1]} {format} must have {length:,} bytes, not {data.size:,}: "
                + _likely_cause(data.size, size, format)
            )
        return tuple(np.ndarray(shape, np.uint8, data, at) for shape, at in _packed(format, size))
    what, (strides, starts) = f"the buffer for {size[0]}x{size[1]} {format}", _arrange(size, format, *padding)
    planes = list(zip(plane_shapes(format, size), strides, starts, strict=False))
    # Last plane first, so that a short buffer's error gives the whole length needed.
    return tuple(view(data, what, shape, stride, at=at) for shape, stride, at in planes[::-1])[::-1]


@lru_cache(maxsize=256)
def _packed(format: PixelFormat, size: Size) -> list[tuple[Shape, int]]:
    """Each plane's shape and start, with no padding."""
    return list(zip(plane_shapes(format, size), _arrange(size, format, None, None, None)[1], strict=False))


def _arrange(
    size: Size, format: PixelFormat, row_stride: int | None, uv_row_stride: int | None, rows: int | None
) -> tuple[list[int], list[int]]:
    """Each plane's row stride, and where each starts, with the end of the last."""
    rows = size[1] if rows is None else at_least("rows", rows, size[1])
    first, *chroma = shapes = plane_shapes(format, (size[0], rows))
    least = row_bytes(first)
    strides = [least if row_stride is None else at_least("row_stride", row_stride, least)]
    for shape in chroma:
        halved = len(chroma) == 2 and format is not PixelFormat.I444
        usual = max(-(-strides[0] // 2) if halved else strides[0], row_bytes(shape))
        given = usual if uv_row_stride is None else uv_row_stride
        strides.append(at_least("uv_row_stride", given, row_bytes(shape)))
    starts = [0]
    for shape, stride in zip(shapes, strides, strict=True):
        starts.append(starts[-1] + shape[0] * stride)
    return strides, starts


def _likely_cause(length: int, size: Size, format: PixelFormat) -> str:
    """Try the paddings that devices use, and name those that give this length."""
    if length < packed_length(format, size):
        return "it is too short, so the size or the format is wrong"
    shapes = plane_shapes(format, size)

    def paddings(least: int) -> list[int | None]:
        return [None, *sorted({least + -least % 2**power for power in range(1, 10)} - {least})]

    chroma_strides = paddings(row_bytes(shapes[1]))[:5] if len(shapes) == 3 else [None]
    for uv_row_stride in chroma_strides:
        fits = [
            {"row_stride": row_stride, "uv_row_stride": uv_row_stride, "rows": rows}
            for rows, row_stride in product(paddings(size[1])[:4], paddings(row_bytes(shapes[0])))
            if _arrange(size, format, row_stride, uv_row_stride, rows)[1][-1] == length
        ]
        if fits:
            options = (", ".join(f"{name}={value}" for name, value in fit.items() if value) for fit in fits)
            return f"it looks padded; pass {' or '.join(options)}"
    return "if it is padded, pass row_stride or rows"


def android_planes(
    y: Bytes, u: Bytes, v: Bytes, size: Size, y_row_stride: int, uv_row_stride: int, uv_pixel_stride: int
) -> tuple[PixelFormat, Planes]:
    """The format and planes of Android's YUV_420_888."""
    luma_shape, shape, _ = plane_shapes(PixelFormat.YV12, size)
    step = at_least("uv_pixel_stride", uv_pixel_stride, 1)
    stride = at_least("uv_row_stride", uv_row_stride, (shape[1] - 1) * step + 1)
    y = view(y, "the Y plane", luma_shape, at_least("y_row_stride", y_row_stride, size[0]))
    u, v = view(u, "the U plane", shape, stride, step), view(v, "the V plane", shape, stride, step)
    gap = u.ctypes.data - v.ctypes.data
    if step != 2 or abs(gap) != 1:
        return PixelFormat.YV12, (y, v, u)
    format, first, second = (PixelFormat.NV21, v, u) if gap == 1 else (PixelFormat.NV12, u, v)
    # The pairs end on the second plane's last byte, which was checked above.
    pairs = as_strided(first, (*shape, 2), (stride, 2, 1), writeable=second.flags.writeable)
    shared = SimpleNamespace(__array_interface__=pairs.__array_interface__, keeps_alive=(first, second))
    return format, (y, np.asarray(shared))


def array_planes(array: Any, format: PixelFormat) -> tuple[Size, Planes]:
    """The size and planes of an array in the shape that OpenCV gives this format."""
    if array is None:
        raise ArgumentError("the picture is None, as OpenCV gives for a file or camera that it cannot read")
    array = np.asarray(array)
    if array.dtype != np.uint8:
        raise ArgumentError(f"a picture must be an array of uint8, not of {array.dtype}")
    shape = array.shape
    if (stacked := _stacked(format, shape)) and array.flags.c_contiguous:
        return stacked[0], tuple([np.ndarray(plane, np.uint8, array, at) for plane, at in stacked[1]])
    if format is PixelFormat.I444 and len(shape) == 3 and shape[0] == 3:
        return (shape[2], shape[1]), tuple(array)
    if format is PixelFormat.GRAY and shape[2:] == (1,):
        return array_planes(array[..., 0], format)
    first, *chroma = plane_shapes(format, (2, 2))
    pixel = (2,) if len(first) == 3 and format.is_yuv else first[2:]  # the bytes on the last axis
    if not chroma and len(shape) >= 2 and shape[2:] == pixel:
        height, width = shape[:2]
        if pixel != (2,):
            return (width, height), (array,)
        if width % 2 == 0 and array.strides[1:] == (2, 1):
            return (width, height), (array.reshape(height, width // 2, 4),)
    wanted = f"({', '.join(map(str, ['height', 'width', *pixel]))})"
    if chroma:
        wanted = f"(height * {packed_length(format, (2, 2)) / 4:g}, width), contiguous"
    if format.is_yuv:
        wanted += ", with whole chroma samples"
    raise ArgumentError(f"an array of {format} must have the shape {wanted}, not {shape}")


@lru_cache(maxsize=256)
def _stacked(format: PixelFormat, shape: Shape) -> tuple[Size, list[tuple[Shape, int]]] | None:
    """The size and planes of a two-dimensional array that has them one under another, if it can be that."""
    if len(shape) != 2 or len(plane_shapes(format, (2, 2))) == 1:
        return None
    size = shape[1], shape[0] * 4 // packed_length(format, (2, 2))
    return (size, _packed(format, size)) if packed_length(format, size) == math.prod(shape) > 0 else None
