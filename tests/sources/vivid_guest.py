"""The camera checks that run inside the guest. product/test_camera.py boots it once for all of them.

/dev/video0 is a single-planar webcam, 1 a multi-planar one, and 2 an HDMI input with a range of sizes.
"""

import math
import os
import re
import threading
import time
import traceback
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from streamproc.errors import SourceError
from streamproc.frames import PixelFormat
from streamproc.sources import Capture, Offline, list_cameras
from streamproc.sources.v4l2.device import Device
from streamproc.sources.v4l2.formats import RAW_FORMATS
from tests.sources.helpers import centre, read, rising, source, watching
from tests.support import vivid
from tests.support.scenes import until

DEVICES = "n_devs=3 multiplanar=1,2,1 node_types=1,1,1 num_inputs=1,1,1 input_types=0,0,3"
SMALL = (320, 180)


@contextmanager
def refused(message):
    """Like `pytest.raises`, which the guest would take ten seconds to import."""
    try:
        yield
    except SourceError as error:
        assert re.search(message, str(error)), error
    else:
        raise AssertionError(f"not refused with {message!r}")


def is_red(frame):
    return np.abs(centre(frame) - (255, 0, 0)).max() < 4


def all_alike(frame):
    """A solid picture read with a wrong stride or offset would take in padding, or another plane."""
    return all((plane == plane[0, 0]).all() for plane in frame.planes)


def check_listing():
    cameras = list_cameras()
    assert [(camera.index, camera.name, camera.problem) for camera in cameras] == [
        (index, "vivid", None) for index in range(3)
    ]
    mode = next(mode for mode in cameras[0].modes if (mode.format, mode.size) == ("NV21", SMALL))
    assert mode.supported and 30 in mode.rates and mode.min_size is None
    assert not all(mode.supported for mode in cameras[0].modes)
    assert all(mode.min_size for mode in cameras[2].modes)


def check_every_format():
    for format in set(PixelFormat) - {PixelFormat.I444, PixelFormat.GRAY}:
        frame = read(0, 1, format=format, size=SMALL)[0].frame
        assert (frame.format, frame.size) == (format, SMALL)
        assert is_red(frame) and all_alike(frame), format
    assert read("0", 1, format=PixelFormat.GRAY)[0].frame.format == "GRAY"
    assert read(0, 1)[0].frame.format in ("NV12", "NV21", "I420", "YV12")


def check_planes_in_separate_buffers():
    for code in ("NV21", "NM12", "NM21", "YM12", "YM21", "YM16", "YM24"):
        with Device("/dev/video1") as device:
            device.set_format(code, SMALL)
        frame = read(1, 1, format=RAW_FORMATS[code])[0].frame
        assert is_red(frame) and all_alike(frame), code
        with Device("/dev/video1") as device:
            assert device.layout().code == code


def check_padded_rows():
    for code in ("NV21", "YV12", "YUYV"):
        vivid.set_format(code, SMALL, row_stride=768)
        with closing(source(0, format=PixelFormat(code))) as camera:
            camera.open()
            frame = next(camera.captures(threading.Event())).frame
            assert frame.planes[0].strides[0] == 768
            assert is_red(frame) and all_alike(frame), code


def check_colour():
    for name, value, expected in [
        (vivid.COLORSPACE, vivid.REC709, ("bt709", False)),
        (vivid.QUANTIZATION, vivid.FULL_RANGE, ("bt709", True)),
        (vivid.ENCODING, vivid.BT2020, ("bt2020", True)),
    ]:
        vivid.control(name, value)
        frame = read(0, 1, format=PixelFormat.NV21)[0].frame
        assert (frame.matrix, frame.full_range) == expected and is_red(frame)
    assert read(0, 1, matrix="bt601", orientation=6)[0].frame.matrix == "bt601"


def check_range_of_sizes():
    assert read(2, 1, size=(640, 360))[0].frame.size == (640, 360)


def check_timestamps_and_no_backlog():
    link = Path("/dev/v4l/by-id/usb-camera-video-index0")
    link.parent.mkdir(parents=True)
    link.symlink_to("../../video0")
    assert list_cameras()[0].stable_path == str(link)
    camera = source(link, fps=10, size=SMALL)
    camera.open()
    assert (camera.live, camera.lends, camera.fps) == (True, True, 10)
    time.sleep(2)
    asked = time.monotonic()
    with watching(camera) as watcher:
        captures = [watcher.until(Capture) for _ in range(5)]
    assert asked - 0.5 < captures[0].clock < time.monotonic() and rising(captures)
    assert math.isclose(captures[-1].time, captures[-1].clock - captures[0].clock, rel_tol=1e-6)


def check_refusals():
    for uri, options, message in [
        (7, {}, "no camera at /dev/video7.*streamproc demo"),
        (0, {"size": (333, 222)}, "does not offer 333x222; it has 320x180, "),
        (0, {"format": PixelFormat.I444}, "does not offer I444; it has .*NV21"),
        (0, {"fps": 500}, "does not offer 500 fps; its fastest is 60"),
    ]:
        with refused(message):
            read(uri, 1, **options)


def check_busy():
    with closing(source(0)) as first:
        first.open()
        with refused("/dev/video0 is busy"):
            read(0, 1)
        assert list_cameras()[0].modes
    until(lambda: "/dev/video" not in Path("/proc/self/maps").read_text())  # although `first` still exists


def check_forbidden():
    os.seteuid(65534)
    try:
        with refused(r"no permission to use /dev/video0.*`video` group"):
            read(0, 1)
        assert "no permission" in list_cameras()[0].problem
    finally:
        os.seteuid(0)


def check_a_frame_kept_too_long_is_safe():
    with closing(source(0)) as camera:
        camera.open()
        kept = next(camera.captures(threading.Event())).frame
    assert is_red(read(0, 1)[0].frame) and is_red(kept)


def check_stall_unplug_and_replug():
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    camera = source(0, size=SMALL)
    camera.open()
    with watching(camera) as watcher:
        watcher.until(Capture)
        vivid.control(vivid.PERCENT_DROPPED, 100)
        assert "no frame for 3 s" in watcher.until(Offline).reason
        vivid.control(vivid.PERCENT_DROPPED, 0)
        watcher.until(Capture)
        for _ in range(3):
            holder = os.open("/dev/video0", os.O_RDWR)  # keeps it away
            vivid.control(vivid.UNPLUG, 1)
            assert "unplugged" in watcher.until(Offline).reason
            time.sleep(0.5)
            os.close(holder)
            assert is_red(watcher.until(Capture).frame)
    assert len(watcher.outages) == 4 and rising(watcher.seen)
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors
    assert "/dev/video" not in Path("/proc/self/maps").read_text()


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]


def run_checks():
    for device in ("/dev/video0", "/dev/video1"):
        vivid.control(vivid.PATTERN, vivid.RED, device)
        vivid.control(vivid.TEXT, vivid.NO_TEXT, device)
    for check in CHECKS:
        try:
            check()
            print("passed", check.__name__, flush=True)
        except Exception:
            traceback.print_exc()
