import random

import numpy as np
import pytest
from PIL import Image

from streamproc.errors import ArgumentError, SinkError
from streamproc.events import Evidence
from tests.sinks.helpers import evidence, flat, lose, noise, on_small_disk, result, running, sink_of, tell


def feed(sink, results, rgb=None):
    for each in results:
        tell(sink, each, noise(0) if rgb is None else rgb)
        if sink.wants_evidence(each):
            sink.take_evidence(each, evidence(noise(0) if rgb is None else rgb))


def states(*labels, start=0):
    return [result(label, frame=frame) for frame, label in enumerate(labels, start)]


def names(folder):
    return sorted(
        path.name for path in folder.rglob("*") if path.is_file() and path.parent.name != ".streamproc"
    )


def test_each_change_of_state_is_saved_once(tmp_path):
    with running(sink := sink_of("snapshots", tmp_path / "new")):
        feed(sink, states(None, "cat", "cat", None, "tabby cat"), flat((200, 40, 10)))
        assert not sink.wants_evidence(result("tabby cat"))
        lose(sink, "main", "unplugged")
        feed(sink, states("tabby cat", start=20), flat((200, 40, 10)))
    assert names(tmp_path / "new" / "changes") == [
        "20261225T120000.050Z.main.cat.jpg",
        "20261225T120000.150Z.main.unknown.jpg",
        "20261225T120000.200Z.main.tabby_cat.jpg",
        "20261225T120001.000Z.main.tabby_cat.jpg",
    ]
    image = Image.open(next(tmp_path.rglob("*.jpg")))
    assert image.size == (64, 48) and np.allclose(image, (200, 40, 10), atol=3)


def test_the_files_do_not_depend_on_how_far_the_sink_lags(tmp_path):
    rng = random.Random(5)
    results = [result(rng.choice(["cat", "cat", "dog", None]), frame=frame) for frame in range(60)]
    with running(prompt := sink_of("snapshots", tmp_path / "a", uncertain=(0, 1), interval=0.5)):
        feed(prompt, results)
    with running(late := sink_of("snapshots", tmp_path / "b", uncertain=(0, 1), interval=0.5)):
        for each in results:
            tell(late, each, noise(0))
        for each in [each for each in results if late.wants_evidence(each)]:
            late.take_evidence(each, evidence(noise(0)))
    assert len(names(tmp_path / "a")) > 30 and names(tmp_path / "a") == names(tmp_path / "b")


def test_uncertain_crops_are_rationed_by_region(tmp_path):
    scores = {"door": 0.4, "lamp": 0.6, "sure": 0.61, "none": 0.1}
    with running(sink := sink_of("snapshots", tmp_path, changes=False, uncertain=(0.3, 0.6)), regions=scores):
        for time in range(25):
            feed(
                sink, [result(scores={"on": score}, region=name, time=time) for name, score in scores.items()]
            )
        feed(sink, [result(scores={}, time=99), result(scores={"on": 0.4}, time=99, reused=True)])
    assert names(tmp_path) == [
        f"20261225T1200{s}0.000Z.main.{r}.on.jpg" for s in "012" for r in ("door", "lamp")
    ]
    assert {Image.open(path).size for path in (tmp_path / "uncertain").iterdir()} == {(32, 24)}


def test_any_label_stays_inside_the_folder_and_the_quota(tmp_path):
    labels = ["../../up", "/etc", "", "a\0b", "猫" * 300, "a.b", "\udcff", "CON:"]
    with running(sink := sink_of("snapshots", tmp_path / "in")):
        feed(sink, [result(label, stream=label, region=label) for label in labels])
    assert len(names(tmp_path)) == len(list((tmp_path / "in" / "changes").iterdir())) == len(labels)
    with running(sink := sink_of("snapshots", tmp_path / "in", quota_mb=0.005)):
        feed(sink, states("cat", start=99))
    assert len(names(tmp_path)) == 1


def test_the_quota_holds_across_restarts_and_spares_other_files(tmp_path):
    (tmp_path / "changes").mkdir()
    others = [
        "changes/holiday.jpg",
        "changes/20200101T000000.000Z.main.cat copy.jpg",
        "20200101T000000.000Z.a.b.jpg",
    ]
    for name in others:
        (tmp_path / name).write_bytes(bytes(50_000))
    for run in range(3):
        with running(sink := sink_of("snapshots", tmp_path, quota_mb=0.02)):
            feed(sink, states(*["cat", "dog"] * 5, start=20 * run))
        own = sorted(tmp_path.glob("changes/2026*"))
        assert 15_000 < sum(path.stat().st_size for path in own) <= 20_000
        assert all(path.name.startswith(f"20261225T12000{run}") for path in own) and ".450Z" in own[-1].name
    assert all((tmp_path / name).exists() for name in others)


def test_a_full_disk_leaves_no_broken_picture(tmp_path):
    code = """
with running(sink := sink_of("snapshots", disk)), pytest.raises(SinkError, match="the disk is full"):
    for frame in range(99):
        tell(sink, result(str(frame), frame=frame), noise(frame, (640, 480)))
"""
    assert {np.asarray(Image.open(path)).shape for path in on_small_disk(code, tmp_path).rglob("*.jpg")} == {
        (480, 640, 3)
    }


def test_mistakes_are_named(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(SinkError, match="file is not a folder"),
        running(sink_of("snapshots", tmp_path / "file" / "in")),
    ):
        pass
    with (
        pytest.raises(SinkError, match="quota_mb"),
        running(sink := sink_of("snapshots", tmp_path, quota_mb=1e-5)),
    ):
        feed(sink, states("cat"))
    with pytest.raises(ArgumentError, match="the lower first"):
        sink_of("snapshots", tmp_path, uncertain=(0.7, 0.3))
    with pytest.raises(ArgumentError, match=r"must end in one of \.png"):
        sink_of("save_input", tmp_path / "input.jpg")
    with (
        pytest.raises(SinkError, match="no folder"),
        running(sink_of("save_input", tmp_path / "no" / "input.png")),
    ):
        pass


@pytest.mark.parametrize("name", ["in.png", "in.BMP", "in.ppm", "in.tif"])
def test_the_first_model_input_is_saved_exactly(tmp_path, name):
    with running(sink := sink_of("save_input", tmp_path / name)):
        for seed in range(2):
            sink.take_evidence(result(), Evidence(pytest.fail, pytest.fail, noise(seed).copy))
        assert not sink.wants_evidence(result())
    assert np.array_equal(Image.open(tmp_path / name), noise(0))


def test_each_stream_and_region_has_its_own_model_input(tmp_path):
    with running(sink := sink_of("save_input", tmp_path / "in.png"), ["a", "b"], ["door", "lamp"]):
        feed(sink, [result(stream=stream, region=region) for stream in "ab" for region in ("door", "lamp")])
    assert names(tmp_path) == ["in.a.door.png", "in.a.lamp.png", "in.b.door.png", "in.b.lamp.png"]


def test_stills_that_name_their_place_in_a_file_count_against_the_quota(tmp_path):
    for start in 0, 72_000:  # a second run must know the first one's files
        with running(sink := sink_of("snapshots", tmp_path, quota_mb=0.001), live=False):
            feed(sink, [result("cat", frame=start + 1, source="in/" + "é" * 100 + " 7.mp4")], flat((9, 9, 9)))
    assert [name.partition("Z_")[2] for name in names(tmp_path)] == ["é" * 11 + "_7_1h00m00s050.main.cat.jpg"]
