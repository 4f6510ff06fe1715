"""Cameras that are awkward but not offline."""

import time
from contextlib import closing

import pytest

import streamproc as sp
from streamproc.sources import Capture, Offline, SourceOptions
from streamproc.sources.v4l2.camera import V4L2Source
from tests.sources.footage import write_footage
from tests.sources.helpers import ffmpeg, pattern, read, source, watching
from tests.sources.test_web_cameras import MULTIPART, PHOTO, for_ever, serving, whole
from tests.support.rtsp import RtspCamera
from tests.support.scenes import RED

SNAPSHOT = whole(PHOTO, "image/jpeg")
ASKS = 401, {"WWW-Authenticate": 'Basic realm="cam"'}, []


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr("streamproc.sources.network._RETRY", 0.01)


@pytest.mark.parametrize(
    ("at", "miss"),
    [
        (0, (503, {}, [])),
        (2, (503, {}, [])),
        (2, ASKS),
        (2, whole(b"", "image/jpeg")),
        (2, whole(b'[{"error": "busy"}]', "text/html")),
        (2, (200, {"Content-Length": len(PHOTO)}, [PHOTO[:999]])),
    ],
    ids=["503 at first", "503", "401", "empty", "a page", "cut off"],
)
def test_one_missed_snapshot_is_no_outage(at, miss):
    with serving(lambda _, number: miss if number == at else SNAPSHOT) as url:
        assert all(isinstance(each, Capture) for each in read(url, 6, fps=20))


def test_snapshots_that_go_on_failing_are_an_outage(monkeypatch):
    monkeypatch.setattr("streamproc.sources.network.SILENCE", 0.2)
    with serving(lambda _, number: (503, {}, []) if number > 2 else SNAPSHOT) as url:
        camera = source(url, fps=20)
        camera.open()
        with watching(camera) as watcher:
            assert watcher.until(Offline).reason.endswith("it answers 503 Service Unavailable")


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Length": 2**31 - 1},
        {"Content-Length": 2**31 - 1, "Accept-Ranges": "bytes"},
        {"Content-Length": 10**6},
    ],
)
def test_flv_with_no_duration_that_drops_is_live(headers):
    video = ffmpeg(
        pattern(20, "320x240"), "-c:v libx264 -preset ultrafast -g 5 -f flv -flvflags no_duration_filesize -"
    )
    with serving(lambda *_: (200, headers, [video])) as url, closing(source(url)) as stream:
        stream.open()
        assert stream.live
        with watching(stream) as watcher:
            watcher.until(Offline)
            watcher.until(Capture)


def test_a_redirect_after_a_login_is_followed_but_the_login_stays_with_its_host():
    def camera(request, _):
        if not request.headers["Authorization"]:
            return ASKS
        places = {"/cam": "/next", "/cam/away": other.replace("127.0.0.1", "localhost")}
        return (302, {"Location": places[request.path]}, []) if request.path in places else SNAPSHOT

    def stranger(request, _):
        logins.append(request.headers["Authorization"])
        return ASKS

    logins = []
    with serving(camera) as url, serving(stranger) as other:
        url = url.replace("//", "//me:secret@")
        assert len(read(url)) == 1
        with pytest.raises(sp.SourceError, match="sent only to its own host"):
            read(f"{url}/away")
    assert logins == [None]


def test_joining_long_before_a_key_frame_waits_on_one_connection(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("streamproc.sources.network.SILENCE", 0.2)
    monkeypatch.setattr("streamproc.sources.network._UNDECODABLE", -2.5)  # so 0.5 s in all
    video = write_footage(tmp_path / "a.mp4", [RED] * 60, interval=60, fps=20)
    with RtspCamera(tmp_path, video=video) as camera:
        time.sleep(0.5)  # the first key frame goes by
        assert read(camera.url, 1)[0].frame.size == (192, 128)
    assert caplog.text.count("waiting for a key frame") == 1


def test_a_slow_streams_pace_is_learnt(monkeypatch):
    monkeypatch.setattr("streamproc.sources.live.SILENCE", 0.25)
    with serving(lambda *_: (200, MULTIPART, for_ever(b"--123\r\n\r\n" + PHOTO, pause=0.4))) as url:
        stream = source(url)
        stream.open()
        with watching(stream) as watcher:
            for _ in range(5):
                watcher.until(Capture)
    assert len(watcher.outages) <= 2


def test_a_camera_that_is_plugged_in_again_is_found_under_its_new_number(tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.sources.v4l2.camera._LINKS", tmp_path)
    first, second, link = tmp_path / "video0", tmp_path / "video2", tmp_path / "by-id" / "usb-cam"
    first.touch(), second.touch(), link.parent.mkdir(), link.symlink_to(first)
    camera = V4L2Source(SourceOptions(0), str(first))
    assert first.samefile(camera._path())
    camera._has_worked = True
    link.unlink()
    with pytest.raises(sp.SourceError, match="is unplugged"):  # though another camera has its number
        next(camera._connect())
    link.symlink_to(second)
    assert second.samefile(camera._path())
