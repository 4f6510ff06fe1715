"""Decoding only what is needed, judged against decoding everything."""

import random
import threading
from contextlib import closing

import av
import pytest

import streamproc as sp
from streamproc.sources import Capture
from tests.sources.footage import CODECS, FPS, WATCHED, number_on, visit, write_footage
from tests.sources.helpers import ffmpeg, pattern, read, source
from tests.support.scenes import BLUE, GREEN, RED, Listener, Viewer, read_jsonl, top

WHOLE = [codec for codec in CODECS if codec != "intra-refresh"]


def run(model, file, sinks=(), **keys):
    options = {key: keys.pop(key) for key in ("decode", "start", "end", "fps", "loop") if key in keys}
    config = {"source": {"uri": file, **options}, "classifier": model, "regions": WATCHED, **keys}
    sink = Listener()
    sink.stats = sp.Pipeline(config, sinks=[sink, *sinks]).run()
    return sink


def story(sink):
    return [(event.state, event.frame, event.time) for event in sink.events]


def frames(sink):
    return [result.frame for result in sink.results]


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("codec", WHOLE)
def test_key_frames_keep_their_numbers_and_times(model, tmp_path, codec, suffix):
    file = write_footage(tmp_path / f"a.{suffix}", visit(25, 20, 22), codec)
    sink = run(model, file, decode="keyframes")
    assert [(r.frame, r.time) for r in sink.results] == [
        (n, pytest.approx(n / FPS)) for n in range(0, 67, 10)
    ]
    assert list(map(top, sink.results)) == ["red"] * 3 + ["blue"] * 2 + ["red"] * 2
    assert (sink.stats.captured, sink.stats.dropped, sink.stats.undecoded) == (67, 60, 60)


@pytest.mark.parametrize(
    ("codec", "suffix"), [*((codec, "mp4") for codec in WHOLE), ("h264-b", "h264"), ("mjpeg", "mkv")]
)
def test_auto_gives_the_events_of_all_from_far_fewer_frames(model, tmp_path, codec, suffix):
    colours = visit(83, 64, 90) + [GREEN] * 2  # the last change has no key frame after it
    file = write_footage(tmp_path / f"a.{suffix}", colours, codec)
    whole, auto = run(model, file, gate=True), run(model, file, decode="auto")
    assert story(auto) == story(whole) and len(story(auto)) == 3 and top(auto.results[-1]) == "green"
    assert all(
        top(r) == top(whole.results[r.frame]) and r.time == whole.results[r.frame].time for r in auto.results
    )
    assert auto.stats.captured == len(colours) and auto.stats.undecoded == auto.stats.dropped > 110


@pytest.mark.parametrize("seed", range(24))
def test_whatever_is_asked_for_each_frame_has_its_own_number_and_every_wanted_one_comes(tmp_path, seed):
    """The stream's side is played at random, and the pictures say which frames they are."""
    rng = random.Random(seed)
    codec, decode = WHOLE[seed % len(WHOLE)], rng.choice(["all", "all", "auto", "auto", "keyframes"])
    file = write_footage(
        tmp_path / f"a.{rng.choice(['mp4', 'mkv', 'ts'])}", [RED] * 120, codec, rng.choice([7, 20])
    )
    period, number, due = rng.choice([3, 17, 45]) * (decode == "all" or seed % 3 == 0), 0, 0
    with closing(source(file, decode=decode)) as video:
        video.open()
        video.demand.differs = lambda frame: rng.random() < 0.4
        for item in video.captures(threading.Event()):
            if not isinstance(item, Capture):
                number += item.count
                continue
            if (shown := number_on(item.frame)) >= due:
                assert shown == number and (decode != "all" or shown == due)
                due = shown + max(1, period)
            assert item.time == pytest.approx(shown / FPS)
            video.demand.rest, video.demand.still = (due - shown) / FPS * bool(period), rng.random() < 0.8
            number += 1
    assert number == 120


@pytest.mark.parametrize("codec", ["h264", "h264-b", "h265-b", "mjpeg"])
def test_max_fps_on_a_file_skips_decoding_and_changes_no_result(model, tmp_path, codec):
    file = write_footage(tmp_path / "a.mkv", visit(53, 64, 90), codec)
    spared, recorded = run(model, file, max_fps=0.3), run(model, file, [viewer := Viewer()], max_fps=0.3)
    assert [(r.frame, r.time, r.categories) for r in spared.results] == [
        (r.frame, r.time, r.categories) for r in recorded.results
    ]
    assert spared.stats.captured == len(viewer.pictures) == 207
    assert spared.stats.undecoded > 100 and recorded.stats.undecoded == 0


@pytest.mark.parametrize("decode", ["auto", "keyframes"])
def test_intra_refresh_is_decoded_whole(model, tmp_path, caplog, decode):
    file = write_footage(tmp_path / "a.mp4", visit(53, 30, 40), "intra-refresh")
    assert story(run(model, file, decode=decode)) == story(run(model, file, gate=True))
    assert caplog.text.count("intra refresh") == 1


def test_auto_does_not_wait_for_rare_key_frames(model, tmp_path):
    file = write_footage(tmp_path / "a.mp4", visit(350, 30, 220), interval=300)
    assert story(run(model, file, decode="auto")) == story(run(model, file, gate=True))
    assert frames(run(model, file, decode="keyframes")) == [0, 300]


@pytest.mark.parametrize(
    ("codec", "suffix"), [("h264-b", "mp4"), ("h265-b", "mkv"), ("h264", "ts"), ("h264-b", "h264")]
)
def test_start_and_end_keep_the_files_own_time(tmp_path, codec, suffix, caplog):
    file = write_footage(tmp_path / f"a.{suffix}", [RED] * 460, codec)
    for start, end, wanted in [
        (0.35, 0.8, range(4, 8)),
        (40.8, 41.25, range(408, 413)),
        (45.7, 99, range(457, 460)),
    ]:
        captures = [each for each in read(file, start=start, end=end) if isinstance(each, Capture)]
        assert [(number_on(c.frame), c.time) for c in captures] == [
            (n, pytest.approx(n / FPS)) for n in wanted
        ]
    assert [c.time for c in read(file, 7, start=1, end=1.3, loop=True)] == pytest.approx(
        [1 + n / FPS for n in range(7)]
    )
    assert not caplog.text
    with pytest.raises(sp.SourceError, match="has no frame from 60 s on"):
        read(file, start=60)


def test_the_flags_and_their_mistakes(command, model, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    file = write_footage(tmp_path / "in/deep/a.mp4", [RED] * 40 + [BLUE] * 40)
    flags = [
        "--decode",
        "keyframes",
        "--start",
        2.5,
        "--end",
        6.5,
        "--gate",
        "--max-fps",
        5,
        "--matrix",
        "bt601",
    ]
    out, err = command("run", file, "--model", model, "--jsonl", "-", *flags)
    assert [line["time"] for line in read_jsonl(out)] == [3, 4, 5, 6] and "never decoded" in err
    assert {capture.source for capture in read(tmp_path / "in", recursive=True)} == {str(file)}
    with pytest.raises(sp.SourceError, match="--recursive"):
        read(tmp_path / "in")
    for uri, options, words in [
        (file, {"start": 5, "end": 5}, "must be after start"),
        (tmp_path, {"start": 1}, "does not apply to a folder"),
        (0, {"end": 1}, "`seconds` limits any run"),
        (file, {"recursive": True}, "for a folder"),
        ("rtsp://127.0.0.1/cam", {"fingerprint": "0" * 64}, "has a certificate"),
    ]:
        with pytest.raises(sp.ConfigError, match=words):
            source(uri, **options)


@pytest.mark.parametrize("codec", ["h264", "h265-b"])
def test_the_ring_holds_what_is_asked_for_and_it_decodes(tmp_path, codec):
    file = write_footage(tmp_path / "a.mp4", [RED] * 100, codec)
    with closing(source(file, decode="keyframes", loop=True)) as video:
        video.open()
        captures = (item for item in video.captures(threading.Event()) if isinstance(item, Capture))
        next(capture for capture in captures if capture.time >= 3)
        assert video.ring.between(0, 9)[0].time == pytest.approx(3)  # no holder: since the last key frame
        video.ring.keep_from("clips", 4.5)
        next(capture for capture in captures if capture.time >= 12)
        packets, lap = video.ring.between(5.5, 7.25), video.ring.between(11, 11)
        assert video.ring.between(0, 99)[0].time == pytest.approx(4) and video.ring.latest >= 12
    decoder = av.CodecContext.create(packets[0].track.codec, "r")
    decoder.extradata = packets[0].track.extradata
    pictures = [
        picture for packet in [*(each.packet for each in packets), None] for picture in decoder.decode(packet)
    ]
    assert [number_on(sp.Frame.from_av(picture)) for picture in pictures][:23] == list(range(50, 73))
    assert lap[0].time == pytest.approx(11) and lap[0].track is not packets[0].track


def test_b_frames_at_one_frame_a_second_are_no_jump_in_time(model, tmp_path):
    file = write_footage(tmp_path / "a.mp4", [RED] * 30, "h265-b", interval=8, fps=1)
    assert frames(run(model, file, decode="keyframes")) == [0, 8, 16, 24]
    with closing(source(file)) as video:
        video.open()
        video.ring.keep_from("clips", 0)
        list(video.captures(threading.Event()))
    assert sorted(packet.time for packet in video.ring.between(0, 99)) == pytest.approx(range(30))


@pytest.mark.parametrize(("codec", "interval", "start"), [("h264-b", 999, 35.5), ("h265-b", 10, 39.8)])
def test_a_seek_loses_no_frame_and_no_time(tmp_path, codec, interval, start):
    file = write_footage(tmp_path / "a.mp4", [RED] * 410, codec, interval)
    found = [(number_on(c.frame), c.time) for c in read(file, start=start) if isinstance(c, Capture)]
    assert found == [(n, pytest.approx(n / FPS)) for n in range(round(start * FPS), 410)]


def test_key_frames_of_a_trimmed_file_and_from_a_start(model, tmp_path, caplog):
    file = write_footage(tmp_path / "a.mp4", [RED] * 50)
    ffmpeg("-ss 0.5 -i", file, "-c copy", tmp_path / "trimmed.mp4")
    assert frames(run(model, tmp_path / "trimmed.mp4", decode="keyframes"))[-4:] == [5, 15, 25, 35]
    assert frames(run(model, file, decode="keyframes", start=2.5)) == [5, 15] and not caplog.text


def test_an_avi_with_b_frames_keeps_true_time(tmp_path):
    ffmpeg(pattern(40), "-c:v libx264 -bf 2", tmp_path / "a.avi")
    assert [each.time for each in read(tmp_path / "a.avi")] == pytest.approx([n / 10 for n in range(40)])
