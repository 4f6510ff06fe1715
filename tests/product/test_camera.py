"""The camera source and the whole product on the kernel's vivid driver, in one boot of an emulated guest."""

import sys

import pytest

from tests.product import camera_guest
from tests.sources import vivid_guest
from tests.support import vivid
from tests.support.scenes import cli, without_display

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def guest(model, tmp_path_factory):
    # Compiling is slow under emulation, so it is done here, for a processor that host and guest both are.
    # These runs also leave the bytecode of what they import.
    settings = {"NUMBA_CPU_NAME": "generic", "STREAMPROC_CACHE": str(tmp_path_factory.mktemp("cache"))}
    for format in "nv21", "yv12":
        camera = ["synthetic", "--size", "320x180", "--pixel-format", format]
        cli("run", *camera, "--model", model, "--frames", 1, env=without_display(**settings))
    variables = [f"{name}={value}" for name, value in settings.items()]
    command = ["env", *variables, sys.executable, "-m", camera_guest.__name__, model]
    return vivid.run_with_camera(*command, options=vivid_guest.DEVICES, timeout=550)


def test_the_real_driver(guest):
    lines = guest.stdout.partition(camera_guest.DIVIDER)[0].splitlines()
    assert lines == [f"passed {check.__name__}" for check in vivid_guest.CHECKS], guest.stdout


def test_a_real_driver_from_the_command_line_and_through_faults(guest):
    assert guest.returncode == 0 and "all seen" in guest.stdout, guest.stdout
