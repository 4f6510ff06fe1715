"""Pixel formats, the planes that each has, and colour matrices."""

from enum import StrEnum
from functools import cache, lru_cache
from numbers import Integral
from typing import NamedTuple

from streamproc.errors import ArgumentError, suggest
from streamproc.frames.geometry import Size

MATRICES = ("bt601", "bt709", "bt2020")

Shape = tuple[int, ...]


class PixelFormat(StrEnum):
    """How the bytes of a picture are laid out. `PixelFormat("nv21")` takes a name in any case."""

    RGB = "RGB"
    BGR = "BGR"
    RGBA = "RGBA"
    BGRA = "BGRA"
    GRAY = "GRAY"
    NV12 = "NV12"
    NV21 = "NV21"
    YV12 = "YV12"
    I420 = "I420"
    YV21 = "I420"
    I422 = "I422"
    I444 = "I444"
    YUYV = "YUYV"
    UYVY = "UYVY"

    @classmethod
    def _missing_(cls, value: object) -> "PixelFormat":
        if isinstance(value, str) and value.upper() in cls.__members__:
            return cls[value.upper()]
        raise ArgumentError(
            f"format must be one of {', '.join(cls)}, not {value!r}{suggest(value, cls.__members__)}"
        )

    @classmethod
    def from_code(cls, code: int) -> "PixelFormat":
        """From TFLite Support's codes: 0 RGB, 1 GRAY, 2 NV12, 3 NV21, 4 YV12, 5 YV21."""
        formats = [cls.RGB, cls.GRAY, cls.NV12, cls.NV21, cls.YV12, cls.YV21]
        if not isinstance(code, Integral) or not 0 <= code < len(formats):
            raise ArgumentError(f"a format code must be from 0 to 5, not {code!r}")
        return formats[code]

    @property
    def is_yuv(self) -> bool:
        """Whether a colour matrix and a range apply. GRAY is always full range."""
        return any("u" in plane.letters for plane in layouts(self))


class PlaneLayout(NamedTuple):
    """One plane of a format: what each byte of an element is, and the pixels that an element covers."""

    letters: str
    across: int
    down: int


_PLANES = {
    PixelFormat.RGB: [("rgb", 1, 1)],
    PixelFormat.BGR: [("bgr", 1, 1)],
    PixelFormat.RGBA: [("rgba", 1, 1)],
    PixelFormat.BGRA: [("bgra", 1, 1)],
    PixelFormat.GRAY: [("y", 1, 1)],
    PixelFormat.NV12: [("y", 1, 1), ("uv", 2, 2)],
    PixelFormat.NV21: [("y", 1, 1), ("vu", 2, 2)],
    PixelFormat.YV12: [("y", 1, 1), ("v", 2, 2), ("u", 2, 2)],
    PixelFormat.I420: [("y", 1, 1), ("u", 2, 2), ("v", 2, 2)],
    PixelFormat.I422: [("y", 1, 1), ("u", 2, 1), ("v", 2, 1)],
    PixelFormat.I444: [("y", 1, 1), ("u", 1, 1), ("v", 1, 1)],
    PixelFormat.YUYV: [("yuyv", 2, 1)],
    PixelFormat.UYVY: [("uyvy", 2, 1)],
}


@cache
def layouts(format: PixelFormat) -> tuple[PlaneLayout, ...]:
    """The planes of a format, in memory order."""
    return tuple(PlaneLayout(*plane) for plane in _PLANES[format])


@lru_cache(maxsize=256)
def plane_shapes(format: PixelFormat, size: Size) -> tuple[Shape, ...]:
    """The array shape of each plane: rows, elements and, where an element has several, its bytes.

    >>> plane_shapes(PixelFormat.NV21, (5, 3))
    ((3, 5), (2, 3, 2))
    """
    width, height = size
    return tuple(
        (-(-height // down), -(-width // across), len(letters))[: 3 if len(letters) > 1 else 2]
        for letters, across, down in _PLANES[format]
    )


def usual_matrix(size: Size) -> str:
    """The matrix of video that states none: BT.709 from 720 lines up."""
    return "bt709" if min(size) >= 720 else "bt601"
