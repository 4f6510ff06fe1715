import socket
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from streamproc.errors import ConfigError, SourceError
from streamproc.sources import Capture, Offline, redact
from streamproc.sources.addresses import checked_url
from tests.sources.helpers import ffmpeg, pattern, read, rising, source, watching
from tests.support.rtsp import RtspCamera, free_port


def test_rtsp_comes_back_after_every_fault(tmp_path):
    with RtspCamera(tmp_path, running=False) as camera:
        stream = source(camera.url)
        assert stream.open() is None and stream.live
        with watching(stream) as watcher:
            assert "refused" in watcher.until(Offline).reason
            camera.start()
            assert watcher.until(Capture).frame.size == (320, 240)
            assert stream.fps == 20

            camera.kill()
            watcher.until(Offline)
            time.sleep(1)  # several attempts
            camera.restart(size=(160, 120))
            assert watcher.until(Capture).frame.size == (160, 120)

            camera.freeze()
            watcher.until(Offline)
            before = watcher.seen[-2]
            camera.thaw()
            after = watcher.until(Capture)
    assert len(watcher.outages) == 3 and rising(watcher.seen)
    assert after.time - before.time == pytest.approx(after.clock - before.clock, abs=1)


def test_rtsp_logins(tmp_path, capfd, caplog):
    caplog.set_level("DEBUG")
    with RtspCamera(tmp_path, password="s3cr#t") as camera:
        bare = f"rtsp://127.0.0.1:{camera.port}/cam"
        for url in (camera.url, camera.url.replace("%23", "#")):
            assert read(url, 1)[0].source == redact(bare)
        with pytest.raises(SourceError) as error:
            read(camera.url.replace("s3cr", "s3cr0"))
        assert str(error.value) == f"{redact(bare)} refused access: the user name or password is wrong"
        with pytest.raises(SourceError, match="needs a login"):
            read(bare)
    assert "s3cr" not in caplog.text + "".join(capfd.readouterr())


def test_a_wrong_password_is_an_error_even_if_the_server_starts_late(tmp_path):
    with RtspCamera(tmp_path, password="right", running=False) as camera:
        stream = source(camera.url.replace("right", "wrong"))
        assert stream.open() is None
        with watching(stream) as watcher:
            assert "wrong" not in watcher.until(Offline).reason
            camera.start()
            assert "refused access" in str(watcher.until(SourceError))


def test_hls_and_rtmp(tmp_path):
    with RtspCamera(tmp_path, hls=True, rtmp=True) as camera:
        for url in (camera.rtmp_url, camera.hls_url):
            stream = source(url)
            stream.open()
            with watching(stream) as watcher:
                captures = [watcher.until(Capture) for _ in range(10)]
            assert stream.live and rising(captures) and captures[0].frame.size == (320, 240)


def test_a_sender_that_serves_one_connection_keeps_it():
    video = ffmpeg(pattern(10, "320x240"), "-c:v libx264 -preset ultrafast -f h264 -")
    with socket.create_server(("127.0.0.1", 0)) as server:
        stream = source(f"tcp://127.0.0.1:{server.getsockname()[1]}")

        def send():
            with server.accept()[0] as client, pytest.raises(ConnectionError):
                while True:
                    client.sendall(video)
                    time.sleep(0.1)

        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        assert stream.open().size == (320, 240)
        with watching(stream) as watcher:
            watcher.until(Capture)
        sender.join(30)
    assert not watcher.outages and not sender.is_alive()


ABANDON = """
import os, signal, sys, threading, time
from streamproc.sources import SourceOptions, make_source
stream = make_source(SourceOptions(sys.argv[1]))
stream.open()
threading.Thread(target=lambda: [None for _ in stream.captures(threading.Event())], daemon=True).start()
time.sleep(0.3)
print("reading", flush=True)
input()
"""


@pytest.mark.parametrize("frozen", [False, True])
def test_the_process_exits_cleanly_around_an_abandoned_capture_thread(tmp_path, frozen):
    with RtspCamera(tmp_path, fps=100) as camera:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([sys.executable, "-c", ABANDON, camera.url], text=True, **pipes) as program:
            assert program.stdout.readline() == "reading\n"
            if frozen:
                camera.freeze()
            assert program.communicate("\n", timeout=60) == ("", "")
    assert program.returncode == 0


def test_closing_before_capture_leaves_no_thread(tmp_path):
    before = set(threading.enumerate())
    with RtspCamera(tmp_path) as camera, closing(source(camera.url)) as stream:
        assert stream.open().size == (320, 240)
        stream.close()
        for thread in set(threading.enumerate()) - before:
            thread.join(30)
            assert not thread.is_alive()


def test_stopping_while_offline():
    stream = source(f"rtsp://127.0.0.1:{free_port()}/cam")
    assert stream.open() is None
    with watching(stream) as watcher:
        watcher.until(Offline)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" RTSP://cam/live \n", "rtsp://cam/live"),
        ("rtsp://me:p@ss@cam:554/live", "rtsp://me:p@ss@cam:554/live"),
        ("rtsp://me:a/b#c?@cam/live", "rtsp://me:a%2Fb%23c%3F@cam/live"),
        ("http://[::1]:80/a@2x.mjpg", "http://[::1]:80/a@2x.mjpg"),
    ],
)
def test_urls_as_people_type_them(typed, meant):
    assert checked_url(typed) == meant


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("rstp://me:hunter2@cam/live", "did you mean 'rtsp'"),
        ("rtsp://me:hunter2@x/y@cam/live", "write @ as %40"),
        ("rtsp://me:hunter2/live", "no valid host"),
        ("rtsp://", "no valid host"),
    ],
)
def test_urls_that_cannot_work_are_refused(url, message):
    with pytest.raises(ConfigError, match=message) as error:
        source(url)
    assert "hunter2" not in str(error.value)
