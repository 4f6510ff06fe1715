"""What a clip holds, whatever the camera sends."""

import io
import re
import shutil
import time
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from streamproc.frames import Descriptor, Orientation
from streamproc.sinks.clip_video import Footage
from streamproc.sources.ring import Encoded, PacketRing, VideoTrack
from tests.sinks.alerts.helpers import AT_ONCE
from tests.sinks.alerts.test_clips import clips_of, payloads, story, written
from tests.support import need
from tests.support.scenes import BLUE, GREEN, RED, read_clip, stripes

SCENE = [BLUE] * 25 + [RED] * 10 + [BLUE] * 25
QUIET = {"x265-params": "log-level=none"}


def cornered(colour, size=(96, 64)):
    """With a green top left corner that is wider than high, which shows every turn and flip."""
    rgb = stripes(colour, size=size)
    rgb[: size[1] // 4, : size[0] // 2] = GREEN
    return rgb


def write_video(path, codec, colours=SCENE, pix_fmt="yuv420p", fps=20, gop=10):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, fps, QUIET, width=96, height=64, gop_size=gop, pix_fmt=pix_fmt)
        for colour in colours:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(cornered(colour))))
        container.mux(stream.encode())
    return path


def packets_of(codec, colours, size=(96, 64), settings="bframes=0"):
    """(bytes, whether it is a key frame), with parameter sets before every key frame."""
    context = av.CodecContext.create(codec, "w")
    context.width, context.height, context.pix_fmt = *size, "yuv420p"
    context.time_base, context.framerate = Fraction(1, 20), 20
    settings += ":keyint=10:scenecut=0:open-gop=0"
    context.options = {"x264-params": settings, "x265-params": settings + ":log-level=none"}
    frames = [av.VideoFrame.from_ndarray(cornered(colour, size)) for colour in colours]
    return [(bytes(each), each.is_keyframe) for frame in [*frames, None] for each in context.encode(frame)]


def split_sets(codec, data):
    """A packet's parameter sets, and the rest of it."""
    parts = {True: b"", False: b""}
    for unit in re.split(b"\0?\0\0\1", data)[1:]:
        is_set = unit[0] & 31 in (7, 8) if codec == "libx264" else unit[0] >> 1 in (32, 33, 34)
        parts[is_set] += b"\0\0\0\1" + unit
    return parts[True], parts[False]


def write_ts(path, codec, packets, stamp=lambda number: number / 20):
    """A transport stream with any timestamps, which a muxer would refuse, so each packet is muxed alone."""
    with path.open("wb") as file:
        for number, (data, key) in enumerate(packets):
            with av.open(part := io.BytesIO(), "w", "mpegts") as container:
                stream = container.add_mux_stream({"libx264": "h264", "libx265": "hevc"}[codec], 20)
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), key
                packet.pts = packet.dts = round(1000 * (9000 + stamp(number)))
                container.mux(packet)
            file.write(part.getvalue())
    return path


def clip_from(folder, model, source, clips=(), **keys):
    sinks = [clips_of(folder, **dict(clips))]
    sp.Pipeline({"source": source, "classifier": model, "state": AT_ONCE, "sinks": sinks} | keys).run()
    (clip,) = written(folder)
    return clip


def is_whole(clip):
    return re.fullmatch("b{20,25}r{10}b{10,14}", story(clip))


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    path = need(shutil.which("chromium"), "needs Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser.new_page()


def shown_in(page, clip):
    """The last frame as the browser shows it, after it has played the whole clip."""
    play = """async video => {
        video.muted = true, video.playbackRate = 16;
        await video.play();
        await new Promise((done, failed) => { video.onended = done; video.onerror = failed; });
    }"""
    (html := clip.parent.with_name("page.html")).write_text(f'<video src="clips/{clip.name}"></video>')
    page.goto(html.as_uri())
    page.locator("video").evaluate(play)
    return np.asarray(Image.open(io.BytesIO(page.locator("video").screenshot())).convert("RGB"))


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "steps", "expected", "copied"),
    [
        ("a.mp4", "libx264", "yuv420p", [{"rotate": 90}], lambda a: np.rot90(a, 2), True),
        ("a.mp4", "libx264", "yuv420p", [{"flip": "vertical"}], lambda a: np.rot90(a, -1)[::-1], False),
        ("a.mp4", "libx264", "yuv444p", [], lambda a: np.rot90(a, -1), False),
        ("a.mp4", "libx265", "yuv420p10le", [{"rotate": 270}], lambda a: a, False),
        ("a.webm", "libvpx", "yuv420p", [{"rotate": 270}], lambda a: a, True),
        ("a.webm", "libvpx-vp9", "yuv420p", [], lambda a: np.rot90(a, -1), True),
        ("a.avi", "mjpeg", "yuvj422p", [{"flip": "horizontal"}], lambda a: a.swapaxes(0, 1), False),
        ("a.avi", "mpeg4", "yuv420p", [{"rotate": 180}], np.rot90, False),
        ("a.ts", "mpeg2video", "yuv420p", [], lambda a: np.rot90(a, -1), False),
        ("a.y4m", "wrapped_avframe", "yuv420p", [{"rotate": 90}], lambda a: np.rot90(a, 2), False),
    ],
)
def test_a_browser_plays_every_clip_upright(
    page, model, tmp_path, name, codec, pix_fmt, steps, expected, copied
):
    video = write_video(tmp_path / name, codec, pix_fmt=pix_fmt)
    clip = clip_from(tmp_path, model, {"uri": video, "orientation": 6}, preprocess=steps)
    assert is_whole(clip) and (set(payloads(clip)) <= set(payloads(video))) == copied
    shown, wanted = shown_in(page, clip), expected(cornered(BLUE))
    assert shown.shape == wanted.shape and np.abs(shown - wanted.astype(int)).mean() < 8


def test_hevc_is_copied_on_request(model, tmp_path):
    video = write_video(tmp_path / "a.mp4", "libx265")
    clip = clip_from(tmp_path, model, video, {"copy_hevc": True})
    assert is_whole(clip) and set(payloads(clip)) <= set(payloads(video))


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize(("codec", "copy_hevc"), [("libx264", False), ("libx265", False), ("libx265", True)])
def test_the_streams_own_parameter_sets_count(model, tmp_path, codec, copy_hevc, once):
    """The first key frame's become the container's, as an SDP's do. Later ones differ, and may come once."""
    early = packets_of(codec, [BLUE] * 10, (64, 48), "bframes=0:cabac=0:ctu=16")
    late = packets_of(codec, [BLUE] * 20 + SCENE)
    if once:
        late[1:] = [(split_sets(codec, data)[1], key) for data, key in late[1:]]
    video = write_ts(tmp_path / "a.ts", codec, early + late)
    if once:  # the muxer would put the first ones back
        (video := tmp_path / f"a.h{codec[-3:]}").write_bytes(b"".join(data for data, _ in early + late))
    clip = clip_from(tmp_path, model, video, {"copy_hevc": copy_hevc, "before": 1.25})
    assert re.fullmatch("b{15,35}r{10}b{10,20}", story(clip))
    assert np.abs(read_clip(clip)[0] - cornered(BLUE).astype(int)).mean() < 8


@pytest.mark.parametrize("late", [0, 7200, -7200])
def test_a_clip_is_whole_when_the_size_changes_at_the_event(page, model, tmp_path, late):
    packets = packets_of("libx264", SCENE[:25]) + packets_of("libx264", SCENE[25:], (192, 96))
    video = write_ts(tmp_path / "a.ts", "libx264", packets, lambda n: n / 20 + late * (n % 20 == 13))
    clip = clip_from(tmp_path, model, video)
    assert is_whole(clip) and shown_in(page, clip).shape == (96, 192, 3)
    with av.open(clip) as container:
        assert np.diff([frame.time for frame in container.decode(video=0)]) == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(("name", "fps"), [("a.mp4", None), ("a.ts", None), ("a.mp4", 1), ("a.mp4", 20)])
def test_a_slow_camera_with_only_key_frames(model, tmp_path, name, fps):
    video = write_video(tmp_path / name, "libx264", [RED] * 2 + [BLUE] * 60, fps=2, gop=1)
    clip = clip_from(tmp_path, model, {"uri": video, "fps": fps}, {"after": 2})
    assert story(clip).startswith("rrb") and 1 <= len(story(clip)) - 2 * (fps or 2) <= 4


@pytest.mark.parametrize("codec", ["libx265", "mjpeg"])
def test_with_no_time_left_frames_are_left_out_but_the_clip_still_spans_the_event(tmp_path, codec):
    video = write_video(tmp_path / "a.mkv", codec, pix_fmt="yuvj420p" if codec == "mjpeg" else "yuv420p")
    (ring := PacketRing()).hold("test")
    with av.open(video) as container:
        context = container.streams.video[0].codec_context
        track = VideoTrack(context.name, context.extradata, timed=True)
        for each in filter(lambda each: each.size, container.demux()):
            ring.add(Encoded(each, track, float(each.pts * each.time_base), each.is_keyframe, each.size))
    ring.place(0.0, 0.0, Descriptor((96, 64)))
    (footage := Footage(Orientation.TOP_LEFT, 20)).add(ring.between(0, 9))
    assert footage.prepare(deadline=time.monotonic()) and footage.finish()
    footage.write(tmp_path / "out.mp4")
    assert re.fullmatch("b+r+b+", story(tmp_path / "out.mp4")) and len(story(tmp_path / "out.mp4")) < 40
