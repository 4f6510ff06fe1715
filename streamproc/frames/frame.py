"""A picture, as views over the memory that it arrived in."""

from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from streamproc.errors import ArgumentError
from streamproc.frames import buffers, video
from streamproc.frames.buffers import Planes
from streamproc.frames.descriptor import Descriptor
from streamproc.frames.formats import PixelFormat, Shape, plane_shapes
from streamproc.frames.geometry import Size, as_size
from streamproc.frames.orientation import Orientation

if TYPE_CHECKING:
    from av import VideoFrame

_TAGS = ("format", "orientation", "matrix", "full_range", "pixel_aspect")
_tags_of = attrgetter(*_TAGS)

# A frame is made just after inference has emptied the processor's caches, so its checks are memoised.
_format_named = lru_cache(maxsize=64)(PixelFormat)


@lru_cache(maxsize=256, typed=True)
def _describe(width: int, height: int, *tags: Any) -> tuple[dict[str, Any], tuple[Shape, ...]]:
    """A frame's checked fields, and the shapes of its planes. Every frame of a stream has the same."""
    format, orientation, matrix, full_range, *given = tags
    size, aspect = as_size((width, height), "a frame"), given[0] if given else 1.0
    d = Descriptor(size, format, orientation, matrix, bool(full_range), pixel_aspect=aspect)
    fields = dict(zip(_TAGS, _tags_of(d), strict=True))
    return fields | {"width": d.size[0], "height": d.size[1], "descriptor": d}, plane_shapes(d.format, d.size)


def _checked(size: Size, *tags: Any) -> tuple[dict[str, Any], tuple[Shape, ...]]:
    try:
        return _describe(*size, *tags)
    except TypeError:  # one is not hashable: the checks will name it
        return _describe.__wrapped__(*size, *tags)


def _over(planes: Planes, timestamp: float | None, size: Size, *tags: Any) -> "Frame":
    """A frame of planes that `buffers` has just cut to shape, so their shapes are not checked again."""
    frame = object.__new__(Frame)
    vars(frame).update(_checked(size, *tags)[0], planes=planes, timestamp=timestamp)
    return frame


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture in its own format. Make one with a `from_` method; none of them copies.

    `planes` are uint8 arrays in memory order: Y, V, U for YV12; Y and (rows, columns, 2) pairs for NV21;
    one (height, width, 3) array for RGB; one (height, pairs, 4) array for YUYV.
    `dataclasses.replace` gives the same pixels under other tags.

    >>> frame = Frame.from_buffer(bytes(460800), 640, 480, "nv21", orientation=6)
    >>> [plane.shape for plane in frame.planes], frame.descriptor.upright_size
    ([(480, 640), (240, 320, 2)], (480, 640))
    """

    planes: Planes = field(repr=False)
    width: int
    height: int
    format: PixelFormat
    orientation: Orientation = Orientation.TOP_LEFT
    matrix: str = "bt601"
    full_range: bool = False
    timestamp: float | None = None
    pixel_aspect: float = 1.0  # a stored pixel's width over its height
    descriptor: Descriptor = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # The kernels trust a frame's planes, so `dataclasses.replace` must not be a way round the checks.
        fields, shapes = _checked(self.size, *_tags_of(self))
        vars(self).update(fields, planes=tuple(self.planes))
        found = [p.shape if isinstance(p, np.ndarray) and p.dtype == np.uint8 else None for p in self.planes]
        if tuple(found) != shapes:
            raise ArgumentError(f"{self.descriptor} needs uint8 planes of {shapes}, not {found}")

    @classmethod
    def from_buffer(
        cls,
        data: Any,
        width: int,
        height: int,
        format: PixelFormat | str,
        *,
        row_stride: int | None = None,
        uv_row_stride: int | None = None,
        rows: int | None = None,
        orientation: int = 1,
        matrix: str = "bt601",
        full_range: bool = False,
        timestamp: float | None = None,
    ) -> "Frame":
        """All the planes in one buffer, whose length must be exact unless a stride or `rows` is given.

        `rows` is the number of luma rows that the buffer allocates: 1088 for a padded 1080.
        """
        size, format = as_size((width, height), "a frame"), _format_named(str(format))
        memory = buffers.as_bytes(data, "data")
        planes = buffers.buffer_planes(memory, size, format, row_stride, uv_row_stride, rows)
        return _over(planes, timestamp, size, format, orientation, matrix, full_range)

    @classmethod
    def from_planes(
        cls,
        y: Any,
        u: Any,
        v: Any,
        width: int,
        height: int,
        *,
        y_row_stride: int,
        uv_row_stride: int,
        uv_pixel_stride: int,
        orientation: int = 1,
        matrix: str = "bt601",
        full_range: bool = False,
        timestamp: float | None = None,
    ) -> "Frame":
        """Android's YUV_420_888: NV21 or NV12 if U and V interleave in memory, otherwise YV12."""
        size = as_size((width, height), "a frame")
        y, u, v = buffers.as_bytes(y, "y"), buffers.as_bytes(u, "u"), buffers.as_bytes(v, "v")
        format, planes = buffers.android_planes(y, u, v, size, y_row_stride, uv_row_stride, uv_pixel_stride)
        return _over(planes, timestamp, size, format, orientation, matrix, full_range)

    @classmethod
    def from_array(
        cls,
        array: Any,
        format: PixelFormat | str = "rgb",
        *,
        orientation: int = 1,
        matrix: str = "bt601",
        full_range: bool = False,
        timestamp: float | None = None,
    ) -> "Frame":
        """A uint8 array shaped as OpenCV shapes it: (height, width, 3) RGB, (height * 3/2, width) NV21."""
        format = _format_named(str(format))
        size, planes = buffers.array_planes(array, format)
        return _over(planes, timestamp, size, format, orientation, matrix, full_range)

    @classmethod
    def from_av(
        cls,
        video_frame: "VideoFrame",
        *,
        orientation: int | None = None,
        matrix: str | None = None,
        full_range: bool | None = None,
        timestamp: float | None = None,
    ) -> "Frame":
        """A decoded PyAV frame. Its colour, orientation and time are its own unless given."""
        format, planes = video.av_planes(video_frame)
        return cls(
            planes,
            video_frame.width,
            video_frame.height,
            format,
            video.av_orientation(video_frame) if orientation is None else Orientation(orientation),
            video.av_matrix(video_frame) if matrix is None else matrix,
            video.av_full_range(video_frame) if full_range is None else full_range,
            video_frame.time if timestamp is None else timestamp,
        )

    @property
    def size(self) -> Size:
        """(width, height), as stored."""
        return self.width, self.height

    def tobytes(self) -> bytes:
        """The planes one after another, with no padding."""
        return b"".join(plane.tobytes() for plane in self.planes)


def frame_over(memory: Any, descriptor: Descriptor, timestamp: float | None = None) -> Frame:
    """A tightly packed frame that lives in `memory`."""
    planes = buffers.buffer_planes(buffers.as_bytes(memory, "memory"), descriptor.size, descriptor.format)
    return described(planes, descriptor, timestamp)


def described(planes: Planes, descriptor: Descriptor, timestamp: float | None) -> Frame:
    """A frame of planes that are already known to have this descriptor's size and format."""
    return _over(planes, timestamp, descriptor.size, *_tags_of(descriptor))


def blank_frame(descriptor: Descriptor, timestamp: float | None = None) -> Frame:
    """A new frame of zeros."""
    length = buffers.packed_length(descriptor.format, descriptor.size)
    return frame_over(np.zeros(length, np.uint8), descriptor, timestamp)


def as_frame(picture: Any) -> Frame:
    """A frame as it is; a bare array is refused, since nothing says whether it is RGB or BGR."""
    if isinstance(picture, Frame):
        return picture
    raise ArgumentError(
        f"expected a Frame, not {type(picture).__name__}: "
        "wrap an array with Frame.from_array(array, 'rgb'), or 'bgr' if it comes from OpenCV"
    )
