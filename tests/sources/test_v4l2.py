"""What needs no device. The checks on a real driver are in vivid_guest.py."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from streamproc.errors import SourceError
from streamproc.frames import PixelFormat
from streamproc.sources import CameraMode, SourceOptions
from streamproc.sources.v4l2 import abi
from streamproc.sources.v4l2.camera import V4L2Source
from streamproc.sources.v4l2.formats import BufferLayout, colour
from streamproc.sources.v4l2.modes import choose_mode
from tests.sources.helpers import centre, read
from tests.support import need

VGA, HD, FULL_HD = (640, 480), (1280, 720), (1920, 1080)

# A USB 2 webcam: raw video is fast only when small.
WEBCAM = [
    CameraMode("YUYV", VGA, (30, 15, 5)),
    CameraMode("YUYV", HD, (10, 5)),
    CameraMode("MJPG", VGA, (60, 30)),
    CameraMode("MJPG", HD, (29.97,)),
    CameraMode("MJPG", FULL_HD, (30,)),
    CameraMode("H264", FULL_HD, (60,)),
]


def test_requests_are_those_of_the_kernel_header(tmp_path):
    need(shutil.which("cc") and Path("/usr/include/linux/videodev2.h").exists(), "needs cc and Linux headers")
    ours = {
        f"VIDIOC_{name}": value
        for name, value in vars(abi).items()
        if isinstance(value, int) and value > 2**30
    }
    ours["V4L2_CAP_DEVICE_CAPS"] = ours.pop("VIDIOC_CAP_DEVICE_CAPS")
    ours["sizeof(struct v4l2_plane)"] = ctypes.sizeof(abi.BufferPlane)
    claims = "".join(f'_Static_assert({name} == {value}u, "{name}");\n' for name, value in ours.items())
    (tmp_path / "abi.c").write_text("#include <linux/videodev2.h>\n" + claims)
    assert len(ours) == 16
    assert subprocess.run(["cc", "-fsyntax-only", tmp_path / "abi.c"]).returncode == 0


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("YUYV", VGA, 30)),
        ({"size": HD}, ("MJPG", HD, 29.97)),
        ({"size": HD, "fps": 30}, ("MJPG", HD, 29.97)),
        ({"size": HD, "fps": 10}, ("YUYV", HD, 10)),
        ({"size": HD, "format": PixelFormat.YUYV}, ("YUYV", HD, 10)),
        ({"size": FULL_HD}, ("MJPG", FULL_HD, 30)),
        ({"fps": 60}, ("MJPG", VGA, 60)),
        ({"fps": 12}, ("YUYV", VGA, 15)),
    ],
)
def test_mjpeg_is_chosen_only_where_the_size_or_rate_needs_it(options, expected):
    assert choose_mode("cam", WEBCAM, SourceOptions(0, **options), ("MJPG", VGA)) == expected


def test_the_present_format_stays_among_equals():
    modes = [CameraMode(code, VGA, (30,)) for code in ("YUYV", "NV12", "YV12", "GREY")]
    assert choose_mode("cam", modes, SourceOptions(0), ("YV12", VGA))[0] == "YV12"
    assert choose_mode("cam", modes, SourceOptions(0), ("GREY", VGA))[0] == "NV12"


def test_a_camera_with_nothing_usable_says_what_it_has():
    modes = [CameraMode("RG10", VGA), CameraMode("RG10", HD), CameraMode("H264", HD)]
    with pytest.raises(SourceError, match=r"no supported format \(it offers RG10, H264\)"):
        choose_mode("cam", modes, SourceOptions(0), ("RG10", VGA))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ((8, 0, 0), ("bt601", False)),
        ((3, 0, 0), ("bt709", False)),
        ((3, 1, 0), ("bt601", False)),
        ((7, 0, 0), ("bt601", True)),
        ((7, 0, 2), ("bt601", False)),
        ((10, 0, 1), ("bt2020", True)),
    ],
)
def test_colour_fields_of_zero_follow_the_colorspace(fields, expected):
    assert colour(*fields) == expected


def test_mjpeg_buffers_are_decoded_and_bad_ones_skipped():
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422]
    jpeg = cv2.imencode(".jpg", np.full((720, 1280, 3), (40, 60, 200), np.uint8), sampling)[1].tobytes()
    # Webcams omit the Huffman tables.
    bare = jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(b"\xff\xda") :]
    layout = BufferLayout("MJPG", (1280, 720), (0,), "bt601", True)
    frames_in = V4L2Source(SourceOptions(0), "camera")._frames_in(layout)
    for junk in (b"", bytes(1000), jpeg[:40], jpeg[: len(jpeg) // 2], jpeg[: len(jpeg) // 2] + b"\xff\xd9"):
        assert not list(frames_in([np.frombuffer(junk, np.uint8)], 0))
    for data in (bare, jpeg + bytes(100)):
        ((frame, _),) = frames_in([np.frombuffer(data, np.uint8)], 0)
        assert str(frame.descriptor) == "1280x720 I422 bt601 full"
        assert centre(frame) == pytest.approx((200, 60, 40), abs=3)


def test_a_short_raw_buffer_is_skipped():
    layout = BufferLayout("YUYV", VGA, (1280,), "bt601", False)
    assert layout.frame([np.zeros(1280 * 479, np.uint8)]) is None
    assert layout.frame([np.zeros(1280 * 480, np.uint8)]).size == VGA


@pytest.mark.skipif(sys.platform != "linux", reason="V4L2 is Linux's")
def test_a_missing_or_wrong_device():
    with pytest.raises(SourceError, match=r"no camera at /dev/video9999.*`streamproc demo`"):
        read(9999)
    with pytest.raises(SourceError, match="no camera at /dev/v4l/by-id/absent"):
        read("/dev/v4l/by-id/absent")
    with pytest.raises(SourceError, match="/dev/null is not a device that captures video"):
        read("/dev/null")
