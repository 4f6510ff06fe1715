import random
from subprocess import PIPE

import av
import numpy as np
import pytest

from streamproc.errors import ArgumentError, SinkError
from tests.sinks.helpers import flat, on_small_disk, picture, program, running, sink_of


def decode(path):
    with av.open(path) as container:
        container.streams.video[0].codec_context.options = {"err_detect": "explode"}
        return list(container.decode(video=0))


def record(sink, frames, **options):
    with running(sink, **options):
        for frame in frames:
            sink.show(picture(flat(frame % 250), frame))


@pytest.mark.parametrize(
    ("name", "live"), [("a.mp4", True), ("a.MP4", False), ("a.mov", False), ("a.mkv", True)]
)
def test_every_frame_keeps_its_time_when_others_drop(tmp_path, name, live):
    frames = sorted(random.Random(3).sample(range(10, 240), 60))
    record(sink_of("record", tmp_path / name), frames, live=live)
    decoded = decode(tmp_path / name)
    assert [each.time for each in decoded] == pytest.approx([(n - frames[0]) / 20 for n in frames], abs=1e-3)
    assert [each.to_ndarray(format="rgb24").mean() for each in decoded] == pytest.approx(frames, abs=4)


def test_a_finished_file_is_an_ordinary_mp4(tmp_path):
    record(sink_of("record", tmp_path / "a.mp4"), range(50), live=False)
    with av.open(tmp_path / "a.mp4") as container:
        video = container.streams.video[0]
        assert (video.frames, video.average_rate, container.duration) == (50, 20, 2_500_000)


def test_colours_are_bt709_and_tagged_so(tmp_path):
    with running(sink := sink_of("record", tmp_path / "a.mp4")):
        sink.show(picture(flat((255, 0, 0))))
    [frame] = decode(tmp_path / "a.mp4")
    assert (frame.format.name, frame.colorspace, frame.color_range) == ("yuv420p", 1, 1)
    assert [bytes(plane)[0] for plane in frame.planes] == pytest.approx([63, 102, 240], abs=2)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (64, 3)])
def test_odd_sizes_grow_by_a_repeated_edge(tmp_path, size):
    with running(sink := sink_of("record", tmp_path / "a.mp4")):
        sink.show(picture(flat(200, size)))
    [frame] = decode(tmp_path / "a.mp4")
    assert (frame.width, frame.height) == tuple(side + side % 2 for side in size)
    assert np.allclose(frame.to_ndarray(format="rgb24"), 200, atol=4)


def test_a_new_size_is_fitted_without_stretching(tmp_path):
    with running(sink := sink_of("record", tmp_path / "a.mp4")):
        for frame, size in enumerate([(128, 64), (300, 300), (32, 16)]):
            sink.show(picture(flat(200, size), frame))
    shares = [(frame.to_ndarray(format="gray") > 100).mean() for frame in decode(tmp_path / "a.mp4")]
    assert shares == [1, 0.5, 1]


def test_segments_are_named_by_their_start_and_never_overwrite(tmp_path):
    for _ in range(2):
        record(sink_of("record", tmp_path / "a.mp4", segment=1), range(50))
    assert {path.name: len(decode(path)) for path in tmp_path.iterdir()} == {
        f"a-20261225T12000{second}.00{run}Z.mp4": count
        for second, count in enumerate([20, 20, 10])
        for run in range(2)
    }


def test_a_day_offline_starts_another_file(tmp_path):
    record(sink_of("record", tmp_path / "a.mp4"), [0, 1, 20 * 86400])
    counts = {path.name: len(decode(path)) for path in tmp_path.iterdir()}
    assert counts == {"a.mp4": 2, "a-20261226T120000.000Z.mp4": 1}


@pytest.mark.parametrize("pattern", ["{stream}.mp4", "{stream}/a {b} %d.mp4"])
def test_each_stream_has_its_own_file_inside_the_folder(tmp_path, pattern):
    streams = ["yard", "../up", "a/b", "a_b"]
    with running(sink := sink_of("record", tmp_path / pattern), streams):
        for stream in streams:
            sink.show(picture(flat(9), stream=stream))
    assert sorted(tmp_path.rglob("*.mp4")) == sorted(sink.check(dict.fromkeys(streams)))
    assert [len(decode(path)) for path in tmp_path.rglob("*.mp4")] == [1] * 4


def test_mistakes_are_named_and_damage_nothing(tmp_path):
    (tmp_path / "a.mp4").write_text("precious")
    with pytest.raises(ArgumentError, match=r"must end in one of \.mp4"):
        sink_of("record", tmp_path / "a.txt")
    with pytest.raises(ValueError, match="greater than 0"):
        sink_of("record", tmp_path / "a.mp4", segment=0)
    with pytest.raises(SinkError, match="no folder"):
        record(sink_of("record", tmp_path / "no" / "a.mp4"), [0])
    with pytest.raises(SinkError, match=r"put \{stream\}"):
        record(sink_of("record", tmp_path / "a.mp4"), [0], streams=["a", "b"])
    record(sink_of("record", tmp_path / "a.mp4"), [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_a_kill_loses_under_half_a_second(tmp_path):
    code = """
import time
at = sys.argv[1]
segments = {"a.mp4": None, "b.mp4": 60, "c.mkv": None}
sinks = [sink_of("record", f"{at}/{name}", segment=segment) for name, segment in segments.items()]
with running(sinks[0]), running(sinks[1]), running(sinks[2]):
    for frame in range(75):
        for sink in sinks:
            sink.show(picture(flat(frame), frame))
    print(flush=True)
    time.sleep(60)
"""
    with program(code, tmp_path, stdout=PIPE) as child:
        child.stdout.readline()
        child.kill()
    assert [len(decode(path)) > 65 for path in tmp_path.iterdir()] == [True] * 3


@pytest.mark.parametrize(("name", "live"), [("a.mp4", True), ("a.mp4", False), ("a.mkv", True)])
def test_a_full_disk_keeps_what_is_there_and_recording_resumes(tmp_path, name, live):
    code = f"""
(disk / "ballast").write_bytes(bytes(900_000))
failed = []
with running(sink := sink_of("record", disk / "{name}"), live={live}):
    for frame in range(300):
        if frame == 220:
            (disk / "ballast").unlink()
        try:
            sink.show(picture(noise(frame), frame))
        except SinkError as error:
            assert str(error).endswith("{name}: the disk is full"), error
            failed.append(frame)
assert 20 < failed[0] < 150 and 219 <= failed[-1] < 250, failed
assert failed == list(range(failed[0], failed[-1] + 1)), failed
"""
    kept = on_small_disk(code, tmp_path)
    [later] = set(kept.iterdir()) - {kept / name}
    assert len(decode(kept / name)) > 15
    assert len(decode(later)) >= 55
