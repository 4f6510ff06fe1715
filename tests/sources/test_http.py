import base64
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import cv2
import numpy as np
import psutil
import pytest

from streamproc.errors import ConfigError, SourceError
from streamproc.sources import Capture, Offline, live, redact
from tests.sources.helpers import centre, ffmpeg, pattern, read, rising, source, watching
from tests.support.scenes import until


class Handler(BaseHTTPRequestHandler):
    """An MJPEG camera whose nth frame has the grey level n, or one file."""

    def do_GET(self):
        server = self.server
        if (
            server.login
            and self.headers["Authorization"] != f"Basic {base64.b64encode(server.login).decode()}"
        ):
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="cam"', "Content-Length": 0})
        if server.file:
            self.answer(200, {"Content-Length": len(server.file)})
            return self.wfile.write(server.file)
        self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=next"})
        with suppress(ConnectionError):
            for level in range(server.frames) if server.frames else count():
                server.flowing.wait()
                jpeg = cv2.imencode(".jpg", np.full(server.shape, min(level, 255), np.uint8))[1].tobytes()
                head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                server.sent = level
                time.sleep(server.interval)
        return None

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/video"
        server.login = server.file = server.frames = None
        server.shape, server.interval, server.sent, server.flowing = (48, 64, 3), 0.05, 0, threading.Event()
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()


def test_mjpeg_is_bt601_at_any_size_and_timed_by_its_arrival(server):
    server.shape = (720, 1280, 3)
    captures = read(server.url, 5)
    assert str(captures[0].frame.descriptor) == "1280x720 I420 bt601 full"
    assert captures[-1].time == pytest.approx(captures[-1].clock - captures[0].clock, abs=0.001)


def test_what_was_sent_before_capture_began_is_not_delivered(server):
    stream = source(server.url)
    stream.open()
    until(lambda: server.sent >= 40)
    with watching(stream) as watcher:
        assert centre(watcher.until(Capture).frame)[0] >= 25


def test_a_frozen_server_is_offline_until_it_thaws(server):
    stream = source(server.url + "?token=s3cret")
    stream.open()
    with watching(stream) as watcher:
        watcher.until(Capture)
        server.flowing.clear()
        assert stream.name in watcher.until(Offline).reason
        server.shape = (96, 128, 3)
        server.flowing.set()
        assert watcher.until(Capture).frame.size == (128, 96)
    assert len(watcher.outages) == 1 and rising(watcher.seen)


def test_a_password_may_hold_anything(server):
    server.login = b"me:a/b#c"
    assert read(server.url.replace("//", "//me:a/b#c@"), 1)[0].source == redact(server.url)
    with pytest.raises(SourceError, match="password is wrong"):
        read(server.url.replace("//", "//me:other@"))


def test_a_file_on_a_server_is_read_once_and_whole(server, tmp_path):
    ffmpeg(pattern(12), "-movflags faststart", tmp_path / "clip.mp4")
    server.file = (tmp_path / "clip.mp4").read_bytes()
    with closing(source(server.url)) as file:
        file.open()
        assert (file.live, file.length, file.fps) == (False, 12, 10)
    assert [capture.time for capture in read(server.url)] == pytest.approx(np.arange(12) / 10)
    assert read(server.url, 30, loop=True)[-1].time == pytest.approx(2.9)


def test_a_web_page_is_not_a_stream(server):
    server.file = b"<!doctype html><title>Camera</title>" * 20
    stream = source(server.url)
    assert stream.open() is None  # a camera may show one while it boots
    with watching(stream) as watcher:
        assert "it answers, but not with video" in watcher.until(Offline).reason


def test_a_live_stream_cannot_loop(server):
    with pytest.raises(ConfigError, match="`loop` does not apply to a live stream"):
        read(server.url, loop=True)


def test_nothing_grows_over_a_thousand_reconnections(server, monkeypatch):
    monkeypatch.setattr(live, "_FIRST_PAUSE", 0)
    server.frames, server.interval = 8, 0
    process, usage = psutil.Process(), []
    with closing(source(server.url)) as stream:
        stream.open()
        outages = (item for item in stream.captures(threading.Event()) if isinstance(item, Offline))
        for number in (100, 1000):
            for _ in range(number):
                next(outages)
            usage.append((process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()))
    assert (np.subtract(usage[1], usage[0]) < (10, 4, 4)).all()
