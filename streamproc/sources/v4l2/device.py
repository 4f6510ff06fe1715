"""One open video device: asking what it offers, setting it up, and borrowing its buffers."""

import errno
import mmap
import os
import select
import time
from collections.abc import Iterator
from contextlib import suppress
from ctypes import Structure, addressof, c_uint32
from fractions import Fraction
from itertools import count
from typing import Any, Self

import numpy as np

from streamproc.errors import SourceError
from streamproc.frames import MAX_SIDE, Size
from streamproc.frames.buffers import Bytes
from streamproc.sources.v4l2 import abi
from streamproc.sources.v4l2.formats import BufferLayout, colour
from streamproc.sources.v4l2.modes import CameraMode

_BUFFERS = 4


class NotACamera(SourceError):
    """The device exists, and does not capture video."""


class Device:
    """An open V4L2 device. Its methods raise the driver's errors as OSError."""

    def __init__(self, path: str) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
        self._maps: list[list[Bytes]] = []
        self._held: int | None = None
        about = abi.Capability()
        with suppress(OSError):
            abi.call(self._fd, abi.QUERYCAP, about)
        able = about.device_caps if about.capabilities & abi.CAP_DEVICE_CAPS else about.capabilities
        self.is_loopback = about.driver == b"v4l2 loopback"  # it captures only while a program writes to it
        self.needs_libcamera = bool(able & abi.CAP_IO_MC)
        if not self.is_loopback and not _captures(able):
            os.close(self._fd)
            raise NotACamera(f"{path} is not a device that captures video: `streamproc cameras` lists those")
        self.card: str = about.card.decode(errors="replace")
        self._multi = not (able & abi.CAP_VIDEO_CAPTURE or self.is_loopback)
        self._type = abi.BUF_TYPE_VIDEO_CAPTURE_MPLANE if self._multi else abi.BUF_TYPE_VIDEO_CAPTURE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Each mapping goes with the last frame over it, so a frame kept too long is stale but safe.
        if self._maps:
            self._maps.clear()
            with suppress(OSError):
                abi.call(self._fd, abi.STREAMOFF, c_uint32(self._type))
                self._request_buffers(0)  # so that such a frame does not keep the camera busy
        os.close(self._fd)

    def modes(self, *, brief: bool = False) -> Iterator[CameraMode]:
        """With `brief`, an unsupported format is only named, which spares most of the driver's calls."""
        for format in self._list(abi.ENUM_FMT, abi.FmtDesc, type=self._type):
            code = format.pixelformat
            any_size = CameraMode(abi.fourcc_name(code), (MAX_SIDE, MAX_SIDE), min_size=(1, 1))
            listed = self._list(abi.ENUM_FRAMESIZES, abi.FrmSizeEnum, pixel_format=code)
            sizes = list(listed) if any_size.supported or not brief else []
            if not sizes:
                yield any_size
            for entry in sizes:
                a, b, _, c, d, _ = entry.sizes
                is_range = entry.type != abi.DISCRETE
                yield self._mode(code, (b, d), (a, c)) if is_range else self._mode(code, (a, b))

    def _mode(self, code: int, size: Size, min_size: Size | None = None) -> CameraMode:
        rates, any_rate = set(), False
        where = {"pixel_format": code, "width": size[0], "height": size[1]}
        for entry in self._list(abi.ENUM_FRAMEINTERVALS, abi.FrmIvalEnum, **where):
            any_rate = entry.type != abi.DISCRETE
            fractions = [entry.intervals[:2], entry.intervals[2:4]][: 1 + any_rate]
            rates |= {frames / seconds for seconds, frames in fractions if seconds}
        return CameraMode(abi.fourcc_name(code), size, tuple(sorted(rates, reverse=True)), min_size, any_rate)

    def _list(self, request: int, kind: type[Structure], **known: int) -> Iterator[Any]:
        """The entries of one of the driver's lists."""
        for index in count():
            try:
                yield abi.call(self._fd, request, kind(index=index, **known))
            except OSError as error:
                if error.errno in (errno.EINVAL, errno.ENOTTY):
                    return
                raise

    def layout(self) -> BufferLayout:
        """The present format."""
        pix = self._pix(abi.call(self._fd, abi.G_FMT, abi.Format(self._type)))
        planes = pix.plane_fmt[: pix.num_planes] if self._multi else [pix]
        return BufferLayout(
            abi.fourcc_name(pix.pixelformat),
            (pix.width, pix.height),
            tuple(plane.bytesperline for plane in planes),
            *colour(pix.colorspace, pix.ycbcr_enc, pix.quantization),
        )

    def set_format(self, code: str, size: Size) -> None:
        """The driver may settle on something else: see `layout`."""
        format = abi.Format(self._type)
        pix = self._pix(format)
        pix.pixelformat, (pix.width, pix.height) = abi.fourcc(code), size
        abi.call(self._fd, abi.S_FMT, format)

    def _pix(self, format: abi.Format) -> Any:
        return format.fmt.pix_mp if self._multi else format.fmt.pix

    def set_rate(self, fps: float | None) -> float | None:
        """Ask for a rate, if the driver has a choice, and return the one that it reports."""
        try:
            parm = abi.call(self._fd, abi.G_PARM, abi.StreamParm(self._type))
        except OSError:
            return None
        if fps and parm.capability & abi.CAP_TIMEPERFRAME:
            parm.numerator, parm.denominator = Fraction(1 / fps).limit_denominator(60000).as_integer_ratio()
            abi.call(self._fd, abi.S_PARM, parm)
        return parm.denominator / parm.numerator if parm.numerator and parm.denominator else None

    def start(self) -> None:
        for index in range(self._request_buffers(_BUFFERS)):
            _, planes = self._exchange(abi.QUERYBUF, index)
            maps = (mmap.mmap(self._fd, p.length, prot=mmap.PROT_READ, offset=p.m.offset) for p in planes)
            self._maps.append([np.frombuffer(map, np.uint8) for map in maps])
            self._exchange(abi.QBUF, index)
        abi.call(self._fd, abi.STREAMON, c_uint32(self._type))

    def _request_buffers(self, number: int) -> int:
        request = abi.RequestBuffers(number, self._type, abi.MEMORY_MMAP)
        return int(abi.call(self._fd, abi.REQBUFS, request).count)

    def _exchange(self, request: int, index: int = 0) -> tuple[abi.Buffer, list[Any]]:
        """A request about one buffer, and its planes. A single-planar buffer has the fields of a plane."""
        buffer = abi.Buffer(index, self._type, memory=abi.MEMORY_MMAP)
        planes = (abi.BufferPlane * abi.MAX_PLANES)()
        if self._multi:
            buffer.m.planes, buffer.length = addressof(planes), len(planes)
        abi.call(self._fd, request, buffer)
        return buffer, planes[: buffer.length] if self._multi else [buffer]

    def read(self, seconds: float) -> tuple[list[Bytes], float] | None:
        """The newest frame's buffers, lent until the next read, and when it was taken. None if none came."""
        self._give_back()
        poll = select.poll()
        poll.register(self._fd, select.POLLIN)
        if not poll.poll(seconds * 1000):
            return None
        newest = None
        with suppress(BlockingIOError):
            for _ in self._maps:
                newest = self._exchange(abi.DQBUF)
                self._give_back()
                self._held = newest[0].index
        if not newest or newest[0].flags & abi.BUF_FLAG_ERROR:
            return None
        buffer, planes = newest
        parts = zip(self._maps[buffer.index], planes, strict=True)
        return [map[getattr(p, "data_offset", 0) : p.bytesused] for map, p in parts], _clock(buffer)

    def _give_back(self) -> None:
        if self._held is not None:
            self._exchange(abi.QBUF, self._held)
            self._held = None


def _captures(able: int) -> bool:
    return bool(able & (abi.CAP_VIDEO_CAPTURE | abi.CAP_VIDEO_CAPTURE_MPLANE) and able & abi.CAP_STREAMING)


def _clock(buffer: abi.Buffer) -> float:
    """The driver's timestamp, where that is on the clock of time.monotonic()."""
    now, stamp = time.monotonic(), float(buffer.seconds + buffer.microseconds / 1e6)
    monotonic = buffer.flags & abi.BUF_FLAG_TIMESTAMP_MASK == abi.BUF_FLAG_TIMESTAMP_MONOTONIC
    return min(stamp, now) if monotonic and stamp else now
