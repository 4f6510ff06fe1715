"""Order, loss, errors and endings, through the public Pipeline."""

import asyncio
import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest

import streamproc as sp
from streamproc.graph import OperatorNode
from tests.support.scenes import (
    BLUE,
    GREEN,
    RED,
    Collector,
    Viewer,
    read_clip,
    read_jsonl,
    solid,
    stripes,
    top,
    until,
    write_clip,
    yuv,
)

CAMERA = {"uri": "synthetic", "size": "96x64", "fps": 200}
COLOURS = [solid(RED), solid(GREEN), solid(BLUE)]


def pause(seconds):
    """A step that makes the model seem slow."""

    def slow(rgb):
        time.sleep(seconds() if callable(seconds) else seconds)
        return rgb

    return lambda graph: graph.insert(OperatorNode("slow", slow), graph.producer("classifier"))


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("streamproc-worker")]


def test_a_file_loses_nothing_and_keeps_its_order(model):
    rng, sink = np.random.default_rng(0), Collector()
    uneven = pause(lambda: rng.uniform(0, 0.002))
    with sp.Pipeline({"classifier": model}, source=COLOURS * 100, sinks=[sink], passes=[uneven]) as pipeline:
        results = list(pipeline)
    assert [(r.frame, top(r)) for r in results] == list(enumerate(["red", "green", "blue"] * 100))
    assert sink.results == results and sink.closed
    stats = pipeline.stats()
    assert (stats.captured, stats.classified, stats.dropped) == (300, 300, 0)
    assert {"capture", "queue", "preprocess", "inference"} <= stats.stages_ms.keys()
    assert not our_threads()


def test_a_file_waits_for_its_caller(model):
    taken = itertools.count()
    with sp.Pipeline({"classifier": model}, source=(COLOURS[0] for _ in taken)) as pipeline:
        until(lambda: pipeline.stats().captured >= 16)
        time.sleep(0.3)
        assert pipeline.stats().captured < 64
        assert [r.frame for r in itertools.islice(pipeline, 200)] == list(range(200))


def test_a_source_may_reuse_its_buffer(model):
    def camera():
        buffer = np.zeros((64, 96, 3), np.uint8)
        for colour in [RED, GREEN, BLUE] * 10:
            buffer[:] = colour
            yield sp.Frame.from_array(buffer)

    results = sp.Pipeline({"classifier": model}, source=camera(), passes=[pause(0.003)])
    assert list(map(top, results)) == ["red", "green", "blue"] * 10


def test_a_live_source_keeps_its_rate_and_its_video_however_slow_the_model(model):
    viewer, released = Viewer(), threading.Event()
    stuck = pause(lambda: released.wait(60) and 0)
    with sp.Pipeline({"source": CAMERA, "classifier": model}, sinks=[viewer], passes=[stuck]) as pipeline:
        until(lambda: len(viewer.pictures) >= 50)
        assert pipeline.stats().classified == 0
        released.set()
        numbers = [result.frame for result in itertools.islice(pipeline, 12)]
    assert numbers == sorted(numbers) and numbers[-1] >= 50  # the newest frame won
    stats = pipeline.stats()
    assert stats.dropped >= 40 and stats.captured == stats.classified + stats.dropped


def test_every_captured_frame_is_accounted_for(model):
    config = {"source": CAMERA | {"fps": 2000}, "classifier": model, "frames": 500, "gate": True}
    stats = sp.Pipeline(config, passes=[pause(0.005)]).run()
    assert stats.captured == 500 == stats.classified + stats.reused + stats.dropped
    assert stats.dropped and stats.classified


def test_async_for_lets_other_tasks_run_while_it_waits(model):
    """Each frame is held back until another task has run, so a loop that blocked would never end."""
    ticked = threading.Semaphore(0)

    def frames():
        for frame in COLOURS * 5:
            assert ticked.acquire(timeout=20), "the event loop was blocked"
            yield frame

    async def main():
        loop, labels = asyncio.get_running_loop(), []
        loop.call_later(0.01, ticked.release)  # during `async with`
        async with sp.Pipeline({"classifier": model}, source=frames()) as pipeline:
            async for result in pipeline:
                labels.append(top(result))
                loop.call_later(0.01, ticked.release)  # during the wait for the next result
        return labels

    assert asyncio.run(main()) == ["red", "green", "blue"] * 5


def test_cancelling_an_async_loop_ends_the_pipeline(model):
    sink = Collector()

    async def consume():
        async with sp.Pipeline({"source": CAMERA, "classifier": model}, sinks=[sink]) as pipeline:
            async for _ in pipeline:
                asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(consume())
    assert sink.closed


@pytest.mark.parametrize("place", ["source", "step", "write", "show", "close"])
@pytest.mark.parametrize("kind", [ZeroDivisionError, SystemExit])
def test_an_error_on_any_thread_reaches_the_caller(model, place, kind):
    def explode(*_):
        raise kind(place)

    def frames():
        yield from COLOURS * 3
        if place == "source":
            explode()

    sink, seen = Viewer(), []
    if hasattr(sink, place):
        setattr(sink, place, explode)
    config = {"classifier": model, "preprocess": [explode] * (place == "step")}
    with (
        pytest.raises(kind, match=place),
        sp.Pipeline(config, source=frames(), sinks=[sink]) as p,
    ):
        seen.extend(p)
    if place == "source":
        assert len(seen) == len(sink.results) == 9 and sink.closed


def test_a_stuck_or_failing_sink_stalls_no_live_source_and_no_other_sink(model, caplog):
    stuck, failing, healthy, released = Collector(), Collector(), Collector(), threading.Event()
    stuck.write = lambda result: released.wait(60)
    failing.write = lambda result: 1 / 0
    config = {"source": CAMERA | {"fps": 1000}, "classifier": model}
    with pytest.raises(ZeroDivisionError), sp.Pipeline(config, sinks=[stuck, failing, healthy]) as pipeline:
        until(lambda: len(healthy.results) > 400)
        assert "division by zero" in pipeline.stats().sink_errors["Collector"]
    released.set()
    assert healthy.closed and caplog.text.count("failed, and will be tried again") == 1
    assert "cannot keep up" in caplog.text and "is stuck" in caplog.text


def test_leaving_does_not_wait_for_a_source_that_hangs(model):
    released = threading.Event()

    def frames():
        yield COLOURS[0]
        released.wait(200)

    sink = Collector()
    with sp.Pipeline({"classifier": model}, source=frames(), sinks=[sink]) as pipeline:
        assert top(next(iter(pipeline))) == "red"
    assert sink.closed
    released.set()


def test_a_stop_ends_the_wait_for_a_first_frame(model):
    released = threading.Event()

    def frames():
        pipeline.stop()
        released.wait(200)
        yield COLOURS[0]

    pipeline = sp.Pipeline({"classifier": model}, source=frames())
    assert pipeline.run().captured == 0
    released.set()


def test_the_sources_tags_apply_to_a_users_frames(model):
    config = {"source": {"orientation": 3}, "classifier": model, "regions": {"left": [0, 0, 48, 64]}}
    assert list(map(top, sp.Pipeline(config, source=[yuv(stripes(RED, BLUE))]))) == ["blue"]


def test_a_time_limit_on_a_file_drops_nothing(model):
    sink, config = Collector(), {"classifier": model, "seconds": 0.3}
    stats = sp.Pipeline(config, source=itertools.cycle(COLOURS), sinks=[sink], passes=[pause(0.01)]).run()
    assert stats.dropped == 0 and [r.frame for r in sink.results] == list(range(stats.captured))


def test_regions_follow_the_source_through_changes_of_size_format_and_orientation(model):
    scene = stripes(BLUE, GREEN, RED, GREEN, size=(160, 40))
    frames = [
        yuv(scene),
        sp.Frame.from_array(scene.repeat(2, 0).repeat(3, 1)[..., ::-1], "bgr"),
        yuv(np.ascontiguousarray(np.rot90(scene[::2, ::2])), orientation=6),
    ]
    config = {
        "classifier": model,
        "preprocess": [{"crop": [0, 0, 120, 40]}, {"flip": "horizontal"}],
        "regions": {
            "left": [0, 0, 40, 40],
            "right": {"rect": [80, 0, 40, 40], "classifier": {"labels": ["r", "g", "b"]}},
        },
    }
    viewer = Viewer()
    results = list(sp.Pipeline(config, source=frames, sinks=[viewer]))
    assert [(r.region, top(r)) for r in results] == [("left", "red"), ("right", "b")] * 3
    assert [picture.rgb.shape for picture in viewer.pictures] == [(40, 120, 3), (80, 360, 3), (20, 60, 3)]


def test_a_recording_has_every_frame_even_under_a_rate_cap(model, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [RED] * 20 + [BLUE] * 20)
    sinks = [{"record": tmp_path / "out.mp4"}, {"jsonl": tmp_path / "out.jsonl"}]
    stats = sp.Pipeline({"source": clip, "classifier": model, "max_fps": 5, "sinks": sinks}).run()
    assert [line["frame"] for line in read_jsonl((tmp_path / "out.jsonl").read_text())] == [*range(0, 40, 4)]
    assert (stats.classified, stats.dropped) == (10, 30)
    assert [int(rgb[-1, -1].argmax()) for rgb in read_clip(tmp_path / "out.mp4")] == [0] * 20 + [2] * 20


def test_snapshots_and_the_models_input(model, tmp_path):
    from PIL import Image

    sinks = [{"save_input": tmp_path / "seen.png"}, {"snapshots": tmp_path / "shots"}]
    frames = [sp.Frame.from_array(stripes(RED, RED, RED, BLUE), orientation=3)] * 30
    sp.Pipeline({"classifier": model, "sinks": sinks}, source=frames).run()
    assert np.array_equal(Image.open(tmp_path / "seen.png"), stripes(BLUE, RED, RED, RED, size=(32, 32)))
    assert [Image.open(shot).size for shot in (tmp_path / "shots").rglob("*red*.jpg")] == [(96, 64)]


def test_a_running_pipeline_allocates_no_picture_per_frame(model):
    class Glance(Collector):
        def write(self, result):
            pass

        def show(self, picture):
            pass

    frame = solid(RED, (1920, 1080), orientation=6)
    with sp.Pipeline({"classifier": model}, source=itertools.repeat(frame), sinks=[Glance()]) as pipeline:
        results = iter(pipeline)
        list(itertools.islice(results, 60))
        tracemalloc.start()
        large = 0
        for _ in itertools.islice(results, 120):
            before = tracemalloc.get_traced_memory()[0]
            tracemalloc.reset_peak()
            time.sleep(0.002)
            large += tracemalloc.get_traced_memory()[1] - before > 1_000_000
        tracemalloc.stop()
    assert large < 15  # the pools may still grow by a few buffers


def test_nothing_is_overwritten_by_a_run_that_cannot_start(model, tmp_path):
    clip, kept = write_clip(tmp_path / "in.mp4", [RED]), tmp_path / "kept.jsonl"
    (tmp_path / "link.mp4").hardlink_to(clip)
    kept.write_text("precious")
    before = clip.read_bytes(), model.read_bytes()
    for change, more, words in [
        ({}, {"record": tmp_path / "link.mp4"}, "also an input"),
        ({"classifier": {"labels": kept}}, "window", "also an input"),
        ({}, {"jsonl": kept}, "two outputs"),
        ({}, {"record": clip / "out.mp4"}, "out.mp4"),
        ({"classifier": tmp_path / "none.tflite"}, "window", "none.tflite"),
        ({"regions": {"door": [300, 0, 40, 40]}}, "window", r"regions\[door\].*leaves the 320x240"),
    ]:
        config = {"source": clip, "classifier": model, "sinks": [{"jsonl": kept}, more]} | change
        with pytest.raises(sp.StreamprocError, match=words):
            sp.Pipeline(config).run()
        assert kept.read_text() == "precious" and (clip.read_bytes(), model.read_bytes()) == before
