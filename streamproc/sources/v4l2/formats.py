"""V4L2's pixel formats and colour fields, and a buffer's bytes as a Frame."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamproc.errors import ArgumentError
from streamproc.frames import Frame, PixelFormat, Size
from streamproc.frames.buffers import Bytes, buffer_planes, view
from streamproc.frames.formats import plane_shapes

# A code with an M keeps each plane in a buffer of its own.
RAW_FORMATS = {
    code: PixelFormat(format)
    for format, codes in {
        "NV12": "NV12 NM12",
        "NV21": "NV21 NM21",
        "I420": "YU12 YM12",
        "YV12": "YV12 YM21",
        "YUYV": "YUYV",
        "UYVY": "UYVY",
        "I422": "422P YM16",
        "I444": "YM24",
        "RGB": "RGB3",
        "BGR": "BGR3",
        "RGBA": "AB24 XB24",
        "BGRA": "AR24 XR24",
        "GRAY": "GREY",
    }.items()
    for code in codes.split()
}
JPEG_FORMATS = ("MJPG", "JPEG")

_ENCODINGS = {2: "bt709", 4: "bt709", 6: "bt2020", 7: "bt2020", 8: "bt709"}  # enum v4l2_ycbcr_encoding
_COLORSPACES = {2: "bt709", 3: "bt709", 10: "bt2020", 12: "bt709"}  # the default of each v4l2_colorspace
_COLORSPACE_JPEG, _FULL_RANGE = 7, 1


def format_name(code: str) -> str:
    """Our name for a format that we can read, and the driver's for any other."""
    return "MJPEG" if code in JPEG_FORMATS else str(RAW_FORMATS.get(code, code.strip()))


def colour(colorspace: int, ycbcr_enc: int, quantization: int) -> tuple[str, bool]:
    """The matrix, and whether the range is full. A field of 0 takes its default from `colorspace`."""
    matrix = _ENCODINGS.get(ycbcr_enc, "bt601") if ycbcr_enc else _COLORSPACES.get(colorspace, "bt601")
    return matrix, quantization == _FULL_RANGE if quantization else colorspace == _COLORSPACE_JPEG


@dataclass(frozen=True)
class BufferLayout:
    """The format, size and strides that the driver has agreed to."""

    code: str
    size: Size
    strides: tuple[int, ...]  # one for each buffer of a frame
    matrix: str
    full_range: bool

    def frame(self, buffers: Sequence[Bytes]) -> Frame | None:
        """A view of a raw format's buffers, or None if they are short, as happens on a busy USB bus."""
        format = RAW_FORMATS[self.code]
        try:
            if len(buffers) == 1:
                planes = buffer_planes(buffers[0], self.size, format, self.strides[0] or None)
            else:
                parts = zip(buffers, plane_shapes(format, self.size), self.strides, strict=True)
                planes = tuple(view(buffer, "a plane", shape, stride) for buffer, shape, stride in parts)
        except ArgumentError:
            return None
        return Frame(planes, *self.size, format, matrix=self.matrix, full_range=self.full_range)
