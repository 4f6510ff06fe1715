"""Real cameras: decoding little, and never falling behind in silence."""

import signal
import socket
import threading
import time
from contextlib import closing, suppress
from itertools import pairwise

import psutil
import pytest

import streamproc as sp
from streamproc.sources import Capture, Offline, Undecoded
from streamproc.sources.arrivals import StreamClock
from tests.sources.footage import WATCHED, number_on, visit, write_footage
from tests.sources.helpers import ffmpeg, pattern, read, source, watching
from tests.sources.test_pipes import LENGTH, RAW, feed, fifo  # noqa: F401
from tests.support.rtsp import RtspCamera, free_port
from tests.support.scenes import RED, Listener, fetch, read_jsonl, start_cli, until


@pytest.mark.parametrize("codec", ["h264", "h265-b"])
def test_auto_reports_a_change_at_its_own_time_through_a_reconnection_and_a_new_size(model, tmp_path, codec):
    """Key frames are a second apart, and the scene turns blue for a second and a half, 0.2 s after one."""
    videos = [
        write_footage(tmp_path / f"{size[0]}.mp4", visit(84, 30, 46), codec, 20, size, fps=20)
        for size in [(192, 128), (384, 256)]
    ]
    sink = Listener()

    def a_whole_visit():
        """From a time when only key frames were being decoded."""
        skipped = pipeline.stats().undecoded
        until(lambda: pipeline.stats().undecoded > skipped)
        before = len(sink.events)
        came = until(lambda: next((e for e in sink.events[before:] if e.state == "blue"), None))
        went = until(
            lambda: next((e for e in sink.events if e.previous == "blue" and e.time > came.time), None)
        )
        assert went.frame - came.frame == pytest.approx(30, abs=4)
        assert went.duration == pytest.approx(1.5, abs=0.6)

    with RtspCamera(tmp_path, video=videos[0]) as camera:
        config = {"source": {"uri": camera.url, "decode": "auto"}, "classifier": model, "regions": WATCHED}
        config |= {"reference_size": [192, 128], "state": {"hold": 0, "smoothing": 0}}
        with sp.Pipeline(config, sinks=[sink]) as pipeline:
            a_whole_visit()
            camera.video = videos[1]
            camera.restart()
            until(lambda: any(event.kind == "online" for event in sink.events))
            a_whole_visit()
    assert all(a.frame < b.frame and a.time < b.time for a, b in pairwise(sink.results))


def test_a_slow_decoder_skips_ahead_counts_it_and_tells_the_true_delay(tmp_path, caplog):
    """The test takes ten frames a second from a camera of forty, which is all that a slow decoder is."""
    video = write_footage(tmp_path / "a.mp4", [RED] * 1000, interval=20, fps=40)
    with RtspCamera(tmp_path, video=video) as camera, closing(source(camera.url)) as stream:
        stream.open()
        count, seen = 0, []
        for item in stream.captures(threading.Event()):
            if isinstance(item, Undecoded):
                count += item.count
                continue
            seen.append((count, number_on(item.frame), time.monotonic(), time.monotonic() - item.clock))
            count += 1
            time.sleep(0.1)
            if len(seen) == 40:
                break
    (_, first, began, first_age), ages = seen[0], [age for *_, age in seen]
    assert all(shown - first == count - seen[0][0] for count, shown, *_ in seen) and count > 80
    true_ages = [first_age + (now - began) - (shown - first) / 40 for _, shown, now, _ in seen]
    assert ages == pytest.approx(true_ages, abs=0.4) and 0.7 < max(ages) < 2.5
    assert caplog.text.count("frames are skipped") == 1


def test_after_the_process_was_stopped_no_old_frame_passes_for_new(model, tmp_path):
    def lines():
        text = out.read_text() if out.exists() else ""
        return read_jsonl(text[: text.rfind("\n") + 1])

    video, out, port = (
        write_footage(tmp_path / "a.mp4", [RED] * 1000, interval=20, fps=20),
        tmp_path / "out",
        free_port(),
    )
    with (
        RtspCamera(tmp_path, video=video) as camera,
        start_cli("run", camera.url, "--model", model, "--jsonl", out, "--web", port) as run,
    ):
        try:
            until(lambda: len(lines()) > 10)
            psutil.Process(run.pid).suspend()
            time.sleep(4)
            before = len(lines())
            psutil.Process(run.pid).resume()
            until(lambda: len(lines()) > before + 30)
            assert fetch(port, "/health")[1]["delay_ms"]["main"] > 0
            assert b'streamproc_frames_undecoded_total{stream="main"} 0.0' not in fetch(port, "/metrics")[1]
        finally:
            run.send_signal(signal.SIGINT)
        assert "offline" not in run.communicate()[1]
    taken = [line["timestamp"] - line["frame"] / 20 for line in lines()]  # the same, if each tells the truth
    assert max(taken) - min(taken) < 1


@pytest.mark.parametrize("speed", [0.3, 0.999, 1.01, 3])
def test_a_cameras_wrong_clock_is_no_delay(speed):
    clock = StreamClock()
    assert max(n / 10 - clock.due(speed * n / 10 + 500 * (n > 5000), n / 10) for n in range(10_000)) < 1e-6
    clock, clumps = StreamClock(), [n // 5 / 2 for n in range(999)]  # five frames arrive together
    assert max(now - clock.due(speed * n / 10, now) for n, now in enumerate(clumps)) < 0.5 * max(1, speed)


def test_a_stream_that_keeps_slipping_is_noticed_but_drift_and_a_stall_are_not():
    def slips(arrivals):
        clock = StreamClock()
        return any(clock.due(n / 10, now) < 0 or clock.is_slipping for n, now in enumerate(arrivals))

    assert slips(n / 5 for n in range(100)) and not slips(n / 9.8 for n in range(9000))
    assert not slips(max(n / 10, 17 + n / 1e4) if n > 100 else n / 10 for n in range(999))


def test_auto_looks_at_the_last_frames_before_a_disconnection(model, tmp_path):
    video, sink = write_footage(tmp_path / "a.ts", visit(42, 7, 0)).read_bytes(), Listener()
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        config = {"source": {"uri": uri, "decode": "auto"}, "classifier": model, "regions": WATCHED}

        def send():
            with server.accept()[0] as client:
                client.sendall(video[:third])
                started.wait(60)
                # Frames are discarded until the reader's thread runs, so go slowly until there is a result.
                for start in range(third, len(video), 188):
                    client.sendall(video[start : start + 188])
                    time.sleep(0 if sink.results else 0.2)

        started, third = threading.Event(), len(video) // 3
        threading.Thread(target=send, daemon=True).start()
        with sp.Pipeline(config | {"queue": {"size": 64}}, sinks=[sink]):
            started.set()
            until(lambda: any(event.kind == "offline" for event in sink.events))
    assert [result.categories[0].label for result in sink.results].count("blue") == 7


def test_a_server_that_takes_long_to_wake_is_waited_for(monkeypatch):
    monkeypatch.setattr("streamproc.sources.live.SILENCE", 0.3)
    video = ffmpeg(pattern(30, "320x240"), "-c:v libx264 -preset ultrafast -f mpegts -")
    with socket.create_server(("127.0.0.1", 0)) as server:

        def wake():
            with server.accept()[0] as client, suppress(ConnectionError):
                time.sleep(1.5)
                client.sendall(video)

        threading.Thread(target=wake, daemon=True).start()
        with closing(source(f"tcp://127.0.0.1:{server.getsockname()[1]}")) as stream:
            assert stream.open().size == (320, 240)


@pytest.mark.parametrize("way", ["file", "pipe"])
@pytest.mark.parametrize(
    "later",
    ["-map 0 -map 1", "-map 1 -map 0", "-map 0 -mpegts_start_pid 500 -mpegts_pmt_start_pid 400"],
    ids=["sound joins", "sound takes its number", "renumbered"],
)
def test_every_frame_of_a_transport_stream_arrives_however_its_tracks_change(tmp_path, fifo, way, later):  # noqa: F811
    def part(tracks):
        inputs = "-f lavfi -i testsrc2=s=160x120:r=10:d=8 -f lavfi -i sine=d=8"
        return ffmpeg(inputs, tracks, "-c:v libx264 -preset ultrafast -f mpegts -")

    data = (bytes(99) if way == "pipe" else b"") + part("-map 0") + part(later) + part("-map 0")
    (tmp_path / "a.ts").write_bytes(data)
    if way == "pipe":
        feed(fifo, lambda file: file.write(data))
    assert len(read(fifo if way == "pipe" else tmp_path / "a.ts")) == 240


def test_a_live_pipe_whose_writer_stalls_is_offline(fifo, monkeypatch):  # noqa: F811
    monkeypatch.setattr("streamproc.sources.pipes.SILENCE", 0.5)
    resumed = threading.Event()
    feed(fifo, lambda file: (file.write(bytes(LENGTH)), resumed.wait(60), file.write(bytes(9 * LENGTH))))
    pipe = source(fifo, raw=RAW, realtime=True)
    pipe.open()
    with watching(pipe) as watcher:
        assert "has sent no video" in watcher.until(Offline).reason
        resumed.set()
        watcher.until(Capture)


def test_a_login_that_ffmpeg_cannot_do_and_a_percent_sign_are_named(tmp_path):
    def challenge():
        while True:
            with suppress(OSError), server.accept()[0] as client:
                while asked := client.recv(9999).decode():
                    number = asked.partition("CSeq: ")[2].split()[0]
                    offer = 'Digest realm="cam", nonce="1", algorithm=SHA-256'
                    headers = f"CSeq: {number}\r\nWWW-Authenticate: {offer}\r\n"
                    client.sendall(f"RTSP/1.0 401 Unauthorized\r\n{headers}\r\n".encode())
            if server.fileno() < 0:
                return

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=challenge, daemon=True).start()
        with pytest.raises(sp.SourceError, match=r"SHA-256, which FFmpeg cannot do.*MD5"):
            read(f"rtsp://me:right@127.0.0.1:{server.getsockname()[1]}/cam")
    with RtspCamera(tmp_path, password="Cam$x") as camera, pytest.raises(sp.SourceError, match="written %25"):
        read(camera.url.replace("Cam%24x", "Cam%24y"))
