"""Strides, padding, `out`, and the proof that no kernel strays from its buffers."""

import ctypes
import math
import mmap
import os
import signal
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from streamproc import ArgumentError, Frame, convert, orient, to_rgb, to_tensor
from streamproc.kernels import program
from streamproc.kernels.sampler import RegionSampler, Sampler
from streamproc.kernels.sampling import FITS
from tests.kernels.reference import FORMATS, noise, random_rect, random_sampling
from tests.support import ROOT

needs_mprotect = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")


def fenced(shape, at_end, dtype=np.uint8):
    """An array whose last byte, or else whose first, touches a page that cannot be read or written."""
    length, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    room = length + -length % page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (room - length if at_end else 0)
    return memory[start : start + length].view(dtype).reshape(shape)


def fenced_copy(frame, at_end, chroma_step=1):
    planes = []
    for n, plane in enumerate(frame.planes):
        step = chroma_step if n else 1
        memory = fenced([(plane.size - 1) * step + 1], at_end)
        planes.append(memory[::step].reshape(plane.shape))
        planes[-1][...] = plane
    return replace(frame, planes=planes)


def results(frame):
    return [
        to_rgb(frame).tobytes(),
        to_tensor(frame, (21, 34)).tobytes(),
        convert(frame, "i444").tobytes(),
        convert(frame, frame.format).tobytes(),
        *(orient(frame, to).tobytes() for to in range(1, 9)),
    ]


@needs_mprotect
@pytest.mark.parametrize("at_end", [False, True])
def test_the_fence_stops_a_stray_read(at_end):
    code = (
        "import ctypes, resource; from tests.kernels.test_memory import fenced;"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        f"a = fenced([100], {at_end}); ctypes.string_at(a.ctypes.data + {100 if at_end else -1}, 1)"
    )
    assert -subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode in (
        signal.SIGSEGV,
        signal.SIGBUS,
    )


@needs_mprotect
@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("format", "chroma_step"), [*((format, 1) for format in FORMATS), ("YV12", 2)])
def test_no_kernel_touches_a_byte_outside_its_buffers(format, chroma_step, at_end, monkeypatch):
    scratch = cache(lambda length: fenced([length], at_end))
    monkeypatch.setattr(program._scratch, "address_of", lambda length: scratch(length).ctypes.data)
    random = np.random.default_rng(2)
    widths = [1, 2, 3, 5, 6, 15, 16, 17, 21, 22, 31, 32, 33, 43, 63, 64, 65, 127, 128, 129, 258]
    for width, height in zip(widths, random.permutation(widths).tolist(), strict=True):
        plain = noise(format, (width, height))
        frame = fenced_copy(plain, at_end, chroma_step)
        for orientation in range(1, 9):
            turned = replace(frame, orientation=orientation)
            rgb = to_rgb(turned, out=fenced([*turned.descriptor.upright_size[::-1], 3], at_end))
            assert np.array_equal(rgb, to_rgb(replace(plain, orientation=orientation)))
            expected = orient(plain, orientation)
            assert (
                orient(frame, orientation, out=fenced_copy(expected, at_end)).tobytes() == expected.tobytes()
            )
        for target in random.choice(FORMATS, 4).tolist():
            expected = convert(plain, target)
            assert convert(frame, target, out=fenced_copy(expected, at_end)).tobytes() == expected.tobytes()
        samplings = [random_sampling(random, frame.size) for _ in range(3)]
        whole = (0, 0, *samplings[0].orientation.map_size(frame.size))
        for sampling in [*samplings, replace(samplings[0], roi=whole)]:
            sampler = Sampler(frame.descriptor, sampling)
            assert np.array_equal(
                sampler(frame, fenced(sampler.shape, at_end, sampler.dtype)), sampler(plain)
            )
        regions = RegionSampler(frame.descriptor, sampling, FITS[width % 3])
        for roi in [whole, random_rect(random, whole[2:]), (0, 0, *np.minimum(whole[2:], sampling.size))]:
            out = fenced(sampler.shape, at_end, sampler.dtype)
            assert np.array_equal(regions(frame, roi, out), regions(plain, roi))


@pytest.mark.parametrize("format", FORMATS)
def test_the_padding_of_out_is_left_alone(format):
    source = noise("rgb", (70, 37), orientation=6)
    for work, size in [
        (lambda out: convert(source, format, out=out), (70, 37)),
        (lambda out: orient(convert(source, format), out=out), (37, 70)),
    ]:
        out = noise(format, size, padding=5)
        before = [plane.base[:, -5:].copy() for plane in out.planes]
        assert work(out).tobytes() == work(None).tobytes()
        assert all(
            np.array_equal(plane.base[:, -5:], kept) for plane, kept in zip(out.planes, before, strict=True)
        )


VIEWS = {
    "upside down": lambda a: a[::-1],
    "mirrored": lambda a: a[:, ::-1],
    "transposed": lambda a: np.ascontiguousarray(a.swapaxes(0, 1)).swapaxes(0, 1),
    "last axis reversed": lambda a: a[..., ::-1],
    "every other column": lambda a: a.repeat(2, 1)[:, ::2],
    "part of the last axis": lambda a: np.concatenate([a, a[..., :1]], -1)[..., :-1],
    "one row repeated": lambda a: np.broadcast_to(a[:1], a.shape),
    "read-only": lambda a: np.frombuffer(a.tobytes(), np.uint8).reshape(a.shape),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("format", ["RGB", "GRAY", "NV21", "I420", "YUYV"])
def test_any_strides(format, view):
    for size in [(1, 1), (1, 5), (5, 1), (69, 35)]:
        frame = noise(format, size, orientation=6)
        frame = replace(frame, planes=[VIEWS[view](plane) for plane in frame.planes])
        assert results(frame) == results(Frame.from_buffer(frame.tobytes(), *size, format, orientation=6))
        if view not in ("one row repeated", "read-only"):
            source = noise("bgr", size)
            assert convert(source, format, out=frame).tobytes() == convert(source, format).tobytes()


def junk(length):
    return np.random.default_rng(length).bytes(length)


def android(gap):
    """The last row is not padded, and the chroma planes start `gap` bytes apart."""
    chroma = memoryview(junk(215_007 + abs(gap)))
    u, v = (chroma[start : start + 215_007] for start in (max(gap, 0), max(-gap, 0)))
    return Frame.from_planes(
        junk(430_048), u, v, 864, 480, y_row_stride=896, uv_row_stride=896, uv_pixel_stride=2
    )


DEVICES = {
    "Android NV21": lambda: android(1),
    "Android NV12": lambda: android(-1),
    "Android, separate planes": lambda: android(300_000),
    "Android YV12": lambda: Frame.from_buffer(junk(522_240), 720, 480, "yv12", uv_row_stride=368),
    "Raspberry Pi stride": lambda: Frame.from_buffer(junk(512 * 684), 456, 456, "i420", row_stride=512),
    "Raspberry Pi rows": lambda: Frame.from_buffer(junk(1920 * 1632), 1920, 1080, "i420", rows=1088),
}


@pytest.mark.parametrize("device", DEVICES)
def test_buffers_as_devices_deliver_them(device):
    frame = DEVICES[device]()
    assert results(frame) == results(Frame.from_buffer(frame.tobytes(), *frame.size, frame.format))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((8, 6, 3), np.uint8), r"uint8 of shape \(6, 8, 3\), not uint8 of shape \(8, 6, 3\)"),
        (np.zeros((6, 8, 3), np.int8), "not int8"),
        (np.zeros((6, 16, 3), np.uint8)[:, ::2], "contiguous"),
        (read_only(np.zeros((6, 8, 3), np.uint8)), "read-only"),
        (bytearray(144), "NumPy array"),
    ],
)
def test_a_wrong_array_is_refused(out, message, threads):
    with pytest.raises(ArgumentError, match=message):
        to_rgb(noise("nv21", (8, 6)), out=out, threads=threads)
    assert not np.any(out)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (noise("nv12", (8, 6)), "8x6 I420, not 8x6 NV12"),
        (noise("i420", (6, 8)), "8x6 I420, not 6x8 I420"),
        (np.zeros((9, 8), np.uint8), "not ndarray"),
        (Frame.from_buffer(bytes(72), 8, 6, "i420"), "read-only"),
    ],
)
def test_a_wrong_frame_is_refused(out, message):
    with pytest.raises(ArgumentError, match=message):
        convert(noise("nv21", (8, 6)), "i420", out=out)


def test_an_overlap_of_one_byte_is_refused_and_touching_is_not():
    memory = np.zeros(192 + 71, np.uint8)
    tensor = memory[:192].view(np.float32).reshape(4, 4, 3)
    with pytest.raises(ArgumentError, match="overlaps"):
        to_tensor(Frame.from_buffer(memory[191:], 8, 6, "nv21"), (4, 4), out=tensor)
    assert to_tensor(Frame.from_buffer(memory[192:258], 11, 6, "gray"), (4, 4), out=tensor) is tensor


@pytest.mark.parametrize("view", ["upside down", "mirrored", "last axis reversed"])
def test_working_in_place_is_refused(view):
    array = noise("rgb", (8, 8)).planes[0]
    before, frame = array.copy(), Frame.from_array(VIEWS[view](array))
    with pytest.raises(ArgumentError, match="overlaps"):
        to_rgb(frame, out=array)
    with pytest.raises(ArgumentError, match="overlaps"):
        orient(frame, 3, out=Frame.from_array(array))
    assert np.array_equal(array, before)


def test_two_halves_of_one_array_do_not_overlap():
    left, right = np.split(noise("rgb", (80, 8)).planes[0], 2, axis=1)
    orient(Frame.from_array(left), 2, out=Frame.from_array(right))
    assert np.array_equal(right, left[:, ::-1])
