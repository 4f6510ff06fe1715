"""A camera with a substream, over real RTSP. Each frame of both streams shows its number."""

import json
import logging
import threading
import time
import urllib.request
from contextlib import ExitStack, closing
from itertools import islice

import av
import cv2
import numpy as np
import pytest

import streamproc as sp
from streamproc.config.identity import identity_of
from streamproc.config.schema import StreamKeys
from streamproc.images import decoded
from streamproc.sources import SourceOptions, make_source
from streamproc.sources.base import Capture, Purpose
from streamproc.sources.main_frames import RunDecoder
from tests.sources.test_certificates import certificate, secure_camera
from tests.support.models import colour_model
from tests.support.rtsp import free_port
from tests.support.scenes import until
from tests.support.two_streams import TimedStream

FPS, FRAMES, MAIN, SUB = 20, 160, (640, 360), (160, 120)
LAMP, STRIPES = (480, 200, 160, 160), (16, 280, 32, 32)
BITS = 8
ENCODERS = {
    "h264": ("libx264", {"x264-params": "bframes=0:scenecut=0"}),
    "hevc": ("libx265", {"x265-params": "bframes=2:scenecut=0:open-gop=0:log-level=none"}),
}


def walker(number):
    """The rectangle of a white square, which goes once across the picture in each half of the loop."""
    return 7 * (number % 80), 90, 80, 80


def lamp(number):
    return ("red", "green")[number // 20 % 2]


def scene(number):
    """The number is in binary along the top. Only the main stream is fine enough to show the stripes."""
    rgb = np.full((MAIN[1], MAIN[0], 3), 60, np.uint8)
    for bit in range(BITS):
        rgb[:16, 16 * bit : 16 * bit + 16] = 160 * (number >> bit & 1)
    for (x, y, width, height), colour in (walker(number), 255), (LAMP, np.eye(3)[number // 20 % 2] * 255):
        rgb[y : y + height, x : x + width] = colour
    x, y, width, height = STRIPES
    rgb[y : y + height, x : x + width] = np.resize([0, 255], width)[:, None]
    return rgb


def number_in(rgb):
    return sum(int(rgb[8, 16 * bit + 8].mean() > 80) << bit for bit in range(BITS))


def is_fine(rgb):
    x, y, width, height = STRIPES
    return rgb[y : y + height, x : x + width].std() > 80


def detail(rgb):
    return [float(rgb.std() > 80), float(rgb.std() <= 80)]


def film(path, size, step, interval, codec="h264"):
    encoder, options = ENCODERS[codec]
    with av.open(path, "w") as file:
        options = options | {"preset": "ultrafast", "crf": "18", "g": str(interval)}
        stream = file.add_stream(encoder, FPS // step, options, width=size[0], height=size[1])
        for number in range(0, FRAMES, step):
            rgb = cv2.resize(scene(number), size, interpolation=cv2.INTER_AREA)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        file.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    main = {codec: film(folder / f"{codec}.mp4", MAIN, 1, 16, codec) for codec in ENCODERS}
    return main | {"sub": film(folder / "sub.mp4", SUB, 2, 5), "model": colour_model(folder / "m.tflite")}


class Camera:
    def __init__(self, stack, folder, films, codec="h264", delays=(0, 0), sub_runs=True, password=None):
        epoch = time.monotonic()
        self.main = stack.enter_context(TimedStream(folder, films[codec], epoch, delays[0]))
        sub = TimedStream(folder, films["sub"], epoch, delays[1], running=sub_runs, password=password)
        self.sub = stack.enter_context(sub)
        self.keys = {"uri": self.main.url, "substream": self.sub.url}
        self.config = {"source": self.keys, "classifier": {"model": films["model"]}}


@pytest.fixture
def camera(tmp_path, films):
    with ExitStack() as stack:
        yield lambda **keys: Camera(stack, tmp_path, films, **keys)


class Recorder:
    def __init__(self):
        self.results, self.events, self.pictures = [], [], {}

    def write(self, result):
        self.results.append(result)

    def on_event(self, event):
        if jpeg := event.jpeg():
            self.pictures[event.id] = decoded(jpeg)
        self.events.append(event)


@pytest.mark.parametrize(("codec", "delays"), [("h264", (0.9, 0)), ("hevc", (0, 0.7))])
def test_a_moment_gives_the_main_frame_with_the_same_number(camera, codec, delays):
    def number(frame):
        return number_in(sp.to_tensor(frame, MAIN))

    keys, captures = camera(codec=codec, delays=delays).keys, []
    with closing(make_source(SourceOptions(**keys))) as source:
        assert source.open().size == MAIN
        for item in source.captures(threading.Event()):
            if isinstance(item, Capture) and item.main:
                captures.append(item)
                assert item.frame.size == SUB and item.time < 60
                if len(captures) > 45 and not item.main.alignment.is_due:
                    break
        # The oldest has kept its own packets. Each step back makes the decoder begin again.
        for capture in (captures[-back] for back in (14, 20, 19, 18, 33, 1)):
            frame = capture.main.frame(Purpose.PICTURE)
            assert frame.size == MAIN and number(frame) == number(capture.frame)

        def decodes(purpose):
            """The share of 60 moments that get a frame, if each needs the decoder to begin again."""
            return np.mean([bool(each.main.frame(purpose)) for each in captures[-33:-13:4] * 12])

        assert decodes(Purpose.SUBJECT) < 0.7
    assert decodes(Purpose.PICTURE) < 0.7, "a stop must not wait for pictures"


def test_a_substream_gives_only_as_many_frames_as_are_asked_for(camera):
    def gaps(step):
        source.demand.step = step
        times = [each.frame.timestamp for each in islice((c for c in items if getattr(c, "main", None)), 8)]
        return round(float(np.median(np.diff(times))), 2)

    with closing(make_source(SourceOptions(**camera().keys))) as source:
        source.open()
        items = source.captures(threading.Event())
        assert [gaps(step) for step in (0, 0.23, 0.15)] == [0.1, 0.2, 0.1]


def test_pictures_clips_and_regions_are_the_main_streams(camera, tmp_path, monkeypatch):
    fed, feed = [], RunDecoder._feed
    monkeypatch.setattr(RunDecoder, "_feed", lambda *arguments: fed.append(1) or feed(*arguments))
    seen, clips = Recorder(), tmp_path / "clips"
    sinks = [{"clips": {"folder": clips, "before": 0.5, "after": 0.2}}]
    config = camera(delays=(0.3, 0)).config | {"regions": {"lamp": LAMP}, "sinks": sinks}
    with sp.Pipeline(config, sinks=[seen]) as pipeline:
        until(lambda: len(seen.events) >= 5)
        assert "the main stream is decoded for pictures\n" in pipeline.explain()
    assert [each.state for each in seen.events[1:5]] == [each.state for each in seen.events[3:5]] * 2
    for event in seen.events[2:5]:
        rgb = seen.pictures[event.id]
        assert event.rect == LAMP and rgb.shape == (360, 640, 3) and is_fine(rgb)
        assert lamp(number_in(rgb)) == event.state
    assert len(fed) < 20 * (len(seen.events) + 2)
    filmed = []
    for path in clips.rglob("*.mp4"):
        with av.open(path) as clip:
            numbers = [number_in(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]
        assert set(np.diff(numbers) % FRAMES) <= {1}
        filmed += numbers
    shown = number_in(seen.pictures[seen.events[3].id])
    assert {(shown - 8) % FRAMES, (shown + 2) % FRAMES} <= set(filmed)


def test_a_small_region_is_cut_from_the_main_stream(camera):
    served, seen = camera(), Recorder()
    classifier = {"model": detail, "size": (32, 32), "labels": ["fine", "coarse"], "mean": 0, "std": 1}
    config = {"source": served.keys, "regions": {"stripes": STRIPES}, "gate": {"max_age": 0.2}}
    with sp.Pipeline(config | {"classifier": classifier}, sinks=[seen]):
        until(lambda: seen.results and seen.results[-1].state == "fine")
        served.main.kill()
        count = len(seen.results)
        until(lambda: len(seen.results) > count + 15)
    assert {each.state for each in seen.results[count:]} == {"fine"}


def test_boxes_are_in_the_main_streams_pixels(camera):
    seen = Recorder()
    follow = {"detector": "motion", "min_size": 70}  # in the substream it has 20 by 27 pixels
    follow["mask"] = [LAMP, (0, 0, 16 * BITS + 16, 32)]
    with sp.Pipeline(camera().config | {"follow": follow, "state": {"enter": 0.2}}, sinks=[seen]):
        event = until(lambda: [each for each in seen.events if each.kind == "leave"])[0]
    rgb, (x, y, width, height) = seen.pictures[event.id], event.box
    left, top, across, down = walker(number_in(rgb))
    assert is_fine(rgb) and abs(y - top) < 12 and abs(height - down) < 16
    assert abs(x + width - left - across) < 24


def test_a_small_subject_is_cut_from_the_main_stream(camera):
    def find(frame):
        sizes.add(frame.size)
        return [STRIPES]

    seen, sizes = Recorder(), set()
    classifier = {"model": detail, "size": (38, 38), "labels": ["fine", "coarse"], "mean": 0, "std": 1}
    with sp.Pipeline(
        {"source": camera().keys, "classifier": classifier, "follow": {"detector": find}}, sinks=[seen]
    ):
        result = until(lambda: [each for each in seen.results if each.state == "fine"])[0]
    assert result.box == STRIPES and sizes == {MAIN}


def test_either_stream_may_drop_while_the_other_goes_on(camera, caplog):
    caplog.set_level(logging.INFO, "streamproc")
    served, seen, port = camera(sub_runs=False, password="hunter2"), Recorder(), free_port()
    config = served.config | {"regions": {"wall": (100, 200, 300, 150)}, "state": {"enter": 0.2}}

    def degraded():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/health") as answer:
            return json.load(answer)["degraded"].get("main", "")

    def goes_on_while(words):
        until(lambda: (now := degraded()).startswith(words) and bool(now) == bool(words))
        assert "hunter2" not in degraded()
        count = len(seen.results)
        until(lambda: len(seen.results) > count + 5)

    with sp.Pipeline(config | {"sinks": [{"web": port}]}, sinks=[seen]):
        until(lambda: seen.events)
        goes_on_while("the substream is missing")
        served.sub.start()
        goes_on_while("")
        served.main.kill()
        goes_on_while("the main stream is missing")
        served.main.start()
        goes_on_while("")
        served.sub.kill()
        goes_on_while("the substream is missing")
        assert [each.kind for each in seen.events] == ["change"]
        served.main.kill()
        until(lambda: seen.events[-1].kind == "offline")
    times = [each.time for each in seen.results]
    assert times == sorted(times) and len({each.source for each in seen.results}) == 1
    assert caplog.text.count("the substream is missing") == 2 and "hunter2" not in caplog.text
    assert caplog.text.count("the main stream is missing") == 1


def test_a_wrong_password_or_swapped_addresses_are_refused(camera):
    served = camera(password="hunter2")
    wrong = served.keys | {"substream": served.sub.url.replace("hunter2", "hunter3")}
    swapped = {"uri": served.sub.url, "substream": served.main.url}
    for keys, words in (wrong, "password"), (swapped, "swap the two"):
        with pytest.raises(sp.StreamprocError, match=words) as caught:
            sp.Pipeline(served.config | {"source": keys}).run()
        assert "hunter" not in str(caught.value)


def test_a_turned_and_cropped_camera_is_painted_whole_and_leaves_nothing_behind(camera, tmp_path):
    served, seen, threads = camera(), Recorder(), threading.active_count()
    config = served.config | {"source": served.keys | {"orientation": 6, "decode": "auto"}}
    config |= {"preprocess": [{"crop": (0, 300, 360, 340)}], "sinks": [{"record": tmp_path / "all.mp4"}]}
    with sp.Pipeline(config | {"regions": {"lamp": (0, 180, 160, 160)}}, sinks=[seen]) as pipeline:
        until(lambda: {each.state for each in seen.events} >= {"red", "green"})
        pipeline.update(config | {"regions": {"wall": (200, 0, 20, 20)}})
        until(lambda: seen.results[-1].region == "wall")
    assert {rgb.shape for rgb in seen.pictures.values()} == {(340, 360, 3)}
    with av.open(tmp_path / "all.mp4") as recording:
        assert {(each.width, each.height) for each in recording.decode(video=0)} == {(360, 340)}
    until(lambda: threading.active_count() <= threads)


def test_the_substreams_certificate_is_checked(tmp_path):
    cert = certificate(tmp_path, "typical", "DNS:ipcam", 0)
    server, (secure, *_) = secure_camera(tmp_path, cert)
    with server:
        server.start()
        source = make_source(SourceOptions(server.url, secure))
        with closing(source), pytest.raises(sp.SourceError, match="not trusted"):
            source.open()
        with closing(make_source(SourceOptions(server.url, secure, fingerprint=cert.fingerprint))) as source:
            source.open()
            assert any(getattr(each, "main", None) for each in source.captures(threading.Event()))


URL, SECRET = "rtsp://127.0.0.1:9/main", "rtsp://admin:hunter2@127.0.0.1:9/sub"


@pytest.mark.parametrize(
    "keys",
    [
        {"uri": "clip.mp4", "substream": SECRET},
        {"uri": "demo", "substream": SECRET},
        {"uri": 0, "substream": SECRET},
        {"uri": URL, "substream": "admin:hunter2@127.0.0.1/sub"},
        {"uri": URL, "substream": [SECRET]},
        {"uri": SECRET, "substream": SECRET},
        {"uri": URL, "substream": SECRET, "loop": True},
    ],
)
def test_it_is_refused_by_name_where_it_makes_no_sense(keys):
    with pytest.raises(sp.ConfigError, match="substream") as caught:
        sp.Pipeline({"source": keys}).run()
    assert "hunter2" not in str(caught.value)


def test_it_is_hidden_and_changes_no_identity_and_goes_to_no_other_camera():
    plain, both = (StreamKeys(source={"uri": URL, **more}) for more in ({}, {"substream": SECRET}))
    assert "hunter2" not in repr(both) + repr(both.source.options())
    assert identity_of({"main": plain}, None) == identity_of({"main": both}, None)
    other = StreamKeys(source="rtsp://127.0.0.1:9/other").source.over(both.source)
    assert other.options().substream is None
    assert StreamKeys(source={"decode": "auto"}).source.over(both.source).substream == SECRET
