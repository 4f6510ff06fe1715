"""A real V4L2 driver with no camera: the kernel's `vivid`, in an emulated guest.

The guest sees this machine's files, and what it writes is lost, so it reports on stdout. A boot takes
tens of seconds: do many things in one. Inside it, `control` changes what the camera does.
"""

import fcntl
import os
import shutil
import struct
import subprocess

from tests.support import ROOT, SHARED, need

PATTERN, RED = 0xF0F000, 7
TEXT, NO_TEXT = 0xF0F001, 2
COLORSPACE, REC709 = 0xF0F019, 1
ENCODING, BT2020 = 0xF0F01B, 6
QUANTIZATION, FULL_RANGE = 0xF0F01C, 1
DEFAULT = 0  # of those three
PERCENT_DROPPED = 0xF0F040  # 100 is a stall
UNPLUG = 0xF0F041  # it comes back once every descriptor is closed


def run_with_camera(*command, options="", timeout=280):
    """Run a command in the project's root, where /dev/video0 is vivid. Its stderr joins its stdout.

    `options` are the module's, such as "multiplanar=2". Only PATH, HOME and LANG reach the command.
    """
    rig = SHARED / "rigs" / "vivid-run"
    need(rig.exists(), "needs ../shared/rigs/vivid-run")
    need(shutil.which("qemu-system-x86_64"), "needs QEMU (qemu-system-x86)")
    environment = {**os.environ, "VIVID_OPTIONS": options, "VIVID_TIMEOUT": str(timeout)}
    return subprocess.run(
        [rig, *map(str, command)],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def control(name, value, device="/dev/video0"):
    """Set one of the controls above (VIDIOC_S_CTRL)."""
    fd = os.open(device, os.O_RDWR)
    try:
        fcntl.ioctl(fd, 0xC008561C, struct.pack("Ii", name, value))
    finally:
        os.close(fd)


def set_format(fourcc, size, row_stride=0, device="/dev/video0"):
    """Set a single-planar device's format, as `v4l2-ctl --set-fmt-video` would (VIDIOC_S_FMT)."""
    fd = os.open(device, os.O_RDWR)
    try:
        request = struct.pack("I4xII4sII", 1, *size, fourcc.encode(), 0, row_stride)
        fcntl.ioctl(fd, 0xC0D05605, request.ljust(208, b"\0"))
    finally:
        os.close(fd)
