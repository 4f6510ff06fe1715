"""A camera may reconnect for months, so a lost connection must leave nothing for the garbage collector."""

import threading
from contextlib import closing
from itertools import islice

import pytest

from streamproc.sources import Offline, live
from tests.sources.helpers import ffmpeg, pattern, read, source
from tests.sources.test_web_cameras import MULTIPART, PHOTO, serving, whole
from tests.support.garbage import collector_off, kinds
from tests.support.rtsp import RtspCamera, free_port


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(live, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(live, "_LONGEST_PAUSE", 0.02)


@pytest.mark.parametrize("kind", ["mjpeg", "transport stream"])
def test_an_http_camera_that_hangs_up(kind):
    video = ffmpeg(pattern(10), "-c:v libx264 -preset ultrafast -f mpegts -")
    answer = (200, MULTIPART, [b"--123\r\n\r\n" + PHOTO] * 3) if kind == "mjpeg" else (200, {}, [video])
    with serving(lambda *_: answer) as url, closing(source(url)) as camera:
        camera.open()
        outages = (item for item in camera.captures(threading.Event()) if isinstance(item, Offline))
        next(outages)
        with collector_off() as garbage:
            assert len(list(islice(outages, 5))) == 5 and not kinds(garbage)


def test_an_rtsp_camera_that_restarts(tmp_path):
    def until(online):
        next(item for item in items if isinstance(item, Offline) != online)

    with RtspCamera(tmp_path) as server, closing(source(server.url)) as camera:
        camera.open()
        items = camera.captures(threading.Event())
        until(online=True)
        with collector_off() as garbage:
            server.restart()
            until(online=False)
            until(online=True)
            assert not kinds(garbage)


@pytest.mark.parametrize("scheme", ["http", "rtsp", "rtsps"])
def test_a_camera_that_is_down(scheme):
    def stay_offline():
        options = {"fingerprint": "0" * 64} if scheme == "rtsps" else {}
        with closing(source(f"{scheme}://127.0.0.1:{free_port()}/", **options)) as camera:
            camera.open()
            threading.Timer(0.1, (stop := threading.Event()).set).start()
            assert [type(item) for item in camera.captures(stop)] == [Offline]

    stay_offline()
    with collector_off() as garbage:
        stay_offline()
        assert not kinds(garbage)


def test_a_file_on_a_server(tmp_path):
    ffmpeg(pattern(5), tmp_path / "clip.mp4")
    with serving(lambda *_: whole((tmp_path / "clip.mp4").read_bytes())) as url:
        read(url)
        with collector_off() as garbage:
            assert len(read(url)) == 5 and not kinds(garbage)
