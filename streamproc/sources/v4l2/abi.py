"""The structures and requests of <linux/videodev2.h> that capture needs, under the header's own names."""

import ctypes
from ctypes import Structure, Union, c_char, c_long, c_void_p
from ctypes import c_uint8 as u8
from ctypes import c_uint16 as u16
from ctypes import c_uint32 as u32
from typing import Any, TypeVar

CAP_VIDEO_CAPTURE, CAP_VIDEO_CAPTURE_MPLANE = 0x1, 0x1000
CAP_IO_MC = 0x20000000  # its input must be wired up through the media controller
CAP_STREAMING, CAP_DEVICE_CAPS, CAP_TIMEPERFRAME = 0x4000000, 0x80000000, 0x1000
BUF_TYPE_VIDEO_CAPTURE, BUF_TYPE_VIDEO_CAPTURE_MPLANE = 1, 9
BUF_FLAG_ERROR, BUF_FLAG_TIMESTAMP_MASK, BUF_FLAG_TIMESTAMP_MONOTONIC = 0x40, 0xE000, 0x2000
MEMORY_MMAP = 1
DISCRETE = 1  # of frame sizes and of frame intervals
MAX_PLANES = 8


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, u32) for name in names.split()]


class Capability(Structure):
    _fields_ = (
        *(("driver", c_char * 16), ("card", c_char * 32), ("bus_info", c_char * 32)),
        *_words("version capabilities device_caps"),
        ("reserved", u32 * 3),
    )


class FmtDesc(Structure):
    _fields_ = (
        *_words("index type flags"),
        ("description", c_char * 32),
        *_words("pixelformat mbus_code"),
        ("reserved", u32 * 3),
    )


class FrmSizeEnum(Structure):
    """`sizes` is width and height or, for a range, the least, most and step of each in turn."""

    _fields_ = (*_words("index pixel_format type"), ("sizes", u32 * 6), ("reserved", u32 * 2))


class FrmIvalEnum(Structure):
    """`intervals` is one fraction of a second or, for a range, the least, the most and the step."""

    _fields_ = (
        *_words("index pixel_format width height type"),
        ("intervals", u32 * 6),
        ("reserved", u32 * 2),
    )


class PixFormat(Structure):
    _fields_ = _words(
        "width height pixelformat field bytesperline sizeimage colorspace priv flags "
        "ycbcr_enc quantization xfer_func"
    )


class PlanePixFormat(Structure):
    _fields_ = (*_words("sizeimage bytesperline"), ("reserved", u16 * 6))


class PixFormatMplane(Structure):
    _fields_ = (
        *_words("width height pixelformat field colorspace"),
        ("plane_fmt", PlanePixFormat * MAX_PLANES),
        *((name, u8) for name in ("num_planes", "flags", "ycbcr_enc", "quantization", "xfer_func")),
        ("reserved", u8 * 7),
    )


class _AnyFormat(Union):
    # Members that are left out hold pointers, which set the alignment.
    _fields_ = (("pix", PixFormat), ("pix_mp", PixFormatMplane), ("raw_data", u8 * 200), ("align", c_void_p))


class Format(Structure):
    _fields_ = (("type", u32), ("fmt", _AnyFormat))


class StreamParm(Structure):
    _fields_ = (*_words("type capability capturemode numerator denominator"), ("rest", u32 * 46))


class RequestBuffers(Structure):
    _fields_ = _words("count type memory capabilities flags")


class _Memory(Union):
    _fields_ = (("offset", u32), ("planes", c_void_p))


class BufferPlane(Structure):
    _fields_ = (*_words("bytesused length"), ("m", _Memory), ("data_offset", u32), ("reserved", u32 * 11))


class Buffer(Structure):
    _fields_ = (
        *_words("index type bytesused flags field"),
        *(("seconds", c_long), ("microseconds", c_long), ("timecode", u32 * 4)),
        *_words("sequence memory"),
        ("m", _Memory),
        *_words("length reserved2 request_fd"),
    )


def _request(number: int, argument: Any, direction: int = 3) -> int:
    """Linux's _IOWR('V', number, argument); a `direction` of 1 makes it _IOW, and 2 _IOR."""
    return direction << 30 | ctypes.sizeof(argument) << 16 | ord("V") << 8 | number


QUERYCAP = _request(0, Capability, direction=2)
ENUM_FMT = _request(2, FmtDesc)
G_FMT = _request(4, Format)
S_FMT = _request(5, Format)
REQBUFS = _request(8, RequestBuffers)
QUERYBUF = _request(9, Buffer)
QBUF = _request(15, Buffer)
DQBUF = _request(17, Buffer)
STREAMON = _request(18, u32, direction=1)
STREAMOFF = _request(19, u32, direction=1)
G_PARM = _request(21, StreamParm)
S_PARM = _request(22, StreamParm)
ENUM_FRAMESIZES = _request(74, FrmSizeEnum)
ENUM_FRAMEINTERVALS = _request(75, FrmIvalEnum)

_Argument = TypeVar("_Argument", bound=Structure | u32)


def call(fd: int, request: int, argument: _Argument) -> _Argument:
    """`argument`, as the driver has filled it in."""
    import fcntl

    fcntl.ioctl(fd, request, argument)
    return argument


def fourcc(name: str) -> int:
    return int.from_bytes(name.encode(), "little")


def fourcc_name(code: int) -> str:
    return (code & 0x7FFFFFFF).to_bytes(4, "little").decode("latin-1")  # the top bit means big-endian
