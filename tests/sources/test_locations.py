import random
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from streamproc.errors import ConfigError
from streamproc.frames import PixelFormat
from streamproc.sources import SourceOptions, is_location, redact
from streamproc.sources.timing import LiveTimeline, Timeline
from tests.sources.helpers import source


def test_what_is_not_a_path():
    assert all(map(is_location, [0, "12", "demo", "synthetic", "-", "rtsp://cam", "HTTP://cam/a.mjpg"]))
    assert not any(map(is_location, ["0.mp4", "./demo", "/dev/video0", "C://clips", "a/b://c", "²", ""]))


@pytest.mark.parametrize("uri", [0, "me@work/clip.mp4", r"C:\me@work\clip.mp4"])
def test_what_is_not_a_url_is_shown_whole(uri):
    assert redact(uri) == str(uri)


@pytest.mark.parametrize(
    "uri",
    [
        "me:hunter2@127.0.0.1/live",
        "rtsp:/me:hunter2@127.0.0.1/live",
        "rtsp//me:hunter2:@127.0.0.1/live",
        "'rtsp://me:hunter2@127.0.0.1/live'",
        "127.0.0.1/v.cgi?user=me&pwd=hunter2",
        Path("rtsp://me:hunter2@127.0.0.1/live"),
    ],
)
def test_a_mistyped_url_is_refused_and_not_shown(uri):
    with pytest.raises(ConfigError, match="nor a URL, which starts like rtsp://") as error:
        source(uri)
    assert "hunter2" not in f"{error.value} {redact(uri)} {SourceOptions(uri)}"


def test_a_file_may_be_named_like_a_login(tmp_path):
    (path := tmp_path / "12:30@door.mp4").touch()
    assert source(path).name == redact(path) == str(path)


@pytest.mark.parametrize(
    ("uri", "option", "value"),
    [
        ("clip.mp4", "size", (640, 480)),
        ("clip.mp4", "format", PixelFormat.NV21),
        ("photo.jpg", "full_range", False),
        ("-", "loop", True),
        (0, "loop", True),
        (0, "raw", ((2, 2), PixelFormat.NV21)),
        ("demo", "size", (640, 480)),
        ("synthetic", "raw", ((2, 2), PixelFormat.NV21)),
        ("rtsp://me:hunter2@127.0.0.1/live", "size", (640, 480)),
    ],
)
def test_an_option_that_cannot_apply_is_refused(uri, option, value):
    with pytest.raises(ConfigError, match=f"`{option}` does not apply to") as error:
        source(uri, **{option: value})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("uri", "fps"), [("", None), (-1, None), ("demo", 0), ("demo", float("nan"))])
def test_nonsense_is_refused(uri, fps):
    with pytest.raises(ConfigError):
        source(uri, fps=fps)


def test_time_rises_whatever_the_timestamps_do():
    chance, recorded, live, clock, times = random.Random(6), Timeline(), LiveTimeline(), 50.0, []
    for _ in range(3000):
        clock += chance.choice([0, 0.03, 5])
        stamp = chance.choice([None, 0, clock, clock - 0.1, chance.uniform(-1e4, 1e4)])
        times.append((recorded.place(stamp, 30), live.place(stamp, clock), clock))
    assert times[0][:2] == (0, 0)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(times))
    assert all(abs(at - (clock - times[0][2])) < 0.6 for _, at, clock in times)


def test_importing_loads_no_decoder():
    check = "import sys, streamproc.sources; print({'av', 'cv2', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
