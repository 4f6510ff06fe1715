"""Motion and the tracker, on real videos and on generated scenes with known boxes."""

import cv2
import numpy as np
import pytest

import streamproc as sp
from streamproc.kernels import background
from tests.following import scenes
from tests.following.scenes import Actor, Scene, boxes_by_frame, frames_of, iou, score
from tests.support import shared
from tests.support.scenes import Viewer, top, yuv

DARK_RED = 120, 0, 0


def visits(heard):
    return sorted((e.time - e.duration, e.time) for e in heard.events if e.kind == "leave")


def square(path, side=30, colour=DARK_RED):
    return Actor(np.full((side, side, 3), colour, np.uint8), path)


def small(actors, seconds, **keys):
    return Scene(scenes.texture(np.random.default_rng(1), (320, 200), 40, 140, 15), actors, seconds, **keys)


@pytest.mark.parametrize("seed", range(20))
def test_blobs_are_opencvs_connected_components(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(1, 70, 2).tolist())
    changed = (rng.random(size[::-1]) < rng.choice([0.03, 0.1, 0.6])).astype(np.uint8)
    model, inside = background.Background(size), np.s_[2:-2, 2:-2]
    model.flags[background.WATCHED][inside], model.flags[background.LUMA][inside] = 1, 100 * changed
    grown = cv2.boxFilter(changed, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT) > 1
    count, labels = cv2.connectedComponents(grown.astype(np.uint8), connectivity=4)
    cells = [np.argwhere((labels == n) & (changed > 0))[:, ::-1] + 2 for n in range(1, count)]
    expected = [(*each.min(0), *each.max(0) + 1, len(each)) for each in cells if len(each)]
    assert sorted(blob[:5] for blob in model.blobs(10, 1, 10_000)) == sorted(expected)


@pytest.mark.parametrize("name", scenes.REAL_VISITS)
def test_real_visits_are_each_reported_once(follow, name):
    heard = follow(None, source=shared(f"video/{name}"))
    assert np.array(visits(heard)) == pytest.approx(np.array(scenes.REAL_VISITS[name]), abs=2)
    assert sorted(e.track for e in heard.events if e.kind == "enter") == list(
        range(1, len(visits(heard)) + 1)
    )
    for track in range(1, len(visits(heard)) + 1):
        assert np.mean([not each.reused for each in heard.results if each.track == track]) <= 0.2


def test_a_person_in_the_first_frame_leaves_no_ghost(follow):
    heard = follow(None, source={"uri": shared("video/visitors.mp4"), "start": 38, "end": 73})
    assert visits(heard)[-1] == pytest.approx((50, 69), abs=2)
    assert not any(each.track for each in heard.results if 47 < each.time < 50 or each.time > 71)


@pytest.mark.parametrize("fps", [2, 10])
@pytest.mark.parametrize("kind", scenes.KINDS, ids=lambda kind: kind.__name__)
def test_generated_scenes(follow, kind, fps):
    scene = scenes.make(kind, 3, fps)
    found = score(scene, boxes_by_frame(follow(frames_of(scene)).results))
    assert found.visits == pytest.approx(len(scene.actors), abs=kind is scenes.crowd)
    assert found.f1 >= (0.7 if kind is scenes.already_there else 0.8) and found.swaps <= 2


def test_two_cross_at_60_fps_and_keep_their_numbers(follow):
    pair = [
        square([(0.3, -30, 80), (3, 320, 80)]),
        square([(0.3, 320, 90), (3, -30, 90)], colour=(0, 0, 150)),
    ]
    heard = follow(frames_of(scene := small(pair, 3.2, fps=60)))
    assert score(scene, boxes_by_frame(heard.results))[1:] == (2, 0)
    assert sorted(e.state for e in heard.events if e.kind == "leave") == ["blue", "red"]


def test_one_that_parks_for_good_is_reported_once(follow):
    scene = small([square([(1, -30, 80), (3, 150, 80), (100, 150, 80)])], 100, fps=2)
    assert visits(follow(frames_of(scene))) == [pytest.approx((2, 99.5), abs=0.6)]
    assert visits(follow(frames_of(scene), {"park_after": 20})) == [pytest.approx((2, 23), abs=0.6)]


def test_a_region_a_mask_and_a_smallest_size(follow):
    rows = [
        square([(0.5, 20, y), (2, 120, y)], side) for y, side in [(10, 30), (60, 30), (110, 16), (160, 30)]
    ]
    keys = {"mask": [0, 50, 320, 50], "min_size": 24}
    heard = follow(frames_of(scene := small(rows, 2)), keys, regions={"upper": [0, 0, 320, 150]})
    assert [(e.kind, e.region) for e in heard.events] == [("enter", "upper"), ("leave", "upper")]
    assert all(iou(r.box, scene.boxes(r.time)[0]) > 0.75 for r in heard.results if r.track)
    assert len(visits(follow(frames_of(scene)))) == 4


def test_masks_and_sizes_are_in_pixels_of_the_reference_size(follow):
    rows = [square([(0.5, 20, y), (2, 120, y)], side) for y, side in [(10, 30), (60, 30), (150, 16)]]
    heard = follow(
        frames_of(small(rows, 2)), {"mask": [[0, 100, 640, 100]], "min_size": 48}, reference_size="640x400"
    )
    assert [event.box.y for event in heard.events] == pytest.approx([10, 10], abs=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_and_their_overlay_are_upright(model, orientation):
    scene, stored = small([square([(0.3, 200, 120), (1, 230, 120)])], 1), []
    transposes, across, down = sp.Orientation(orientation).moves
    for picture, time in zip(scene.pictures(), scene.times, strict=True):
        picture = picture[:: -1 if down else 1, :: -1 if across else 1]
        picture = np.ascontiguousarray(picture.swapaxes(0, 1) if transposes else picture)
        stored.append(yuv(picture, orientation=orientation, timestamp=time))
    sp.Pipeline({"classifier": model, "follow": "motion"}, source=stored, sinks=[seen := Viewer()]).run()
    last, (x, y, width, _) = seen.results[-1], seen.results[-1].box
    assert iou(last.box, scene.boxes(last.time)[0]) > 0.8 and top(last) == "red"
    red, green, _ = seen.pictures[-1].rgb[y, x + width // 2].astype(int)
    assert green > red + 80  # the first subject's outline


def test_boxes_are_in_the_preprocessed_picture(follow):
    scene = small([square([(0.3, 200, 120), (1, 230, 120)])], 1)
    last = follow(frames_of(scene), preprocess=[{"crop": [100, 0, 220, 200]}, np.flipud]).results[-1]
    x, y, _, _ = scene.boxes(last.time)[0]
    assert iou(last.box, (x - 100, 200 - y - 30, 30, 30)) > 0.8 and last.state == "red"


def test_hundreds_of_blobs_give_only_the_largest_and_few_inferences(follow):
    drops = [square([(0.5, x, y), (3, x, y + 4)], 9) for x in range(4, 310, 16) for y in range(4, 130, 16)]
    large = [square([(1, x, 150), (3, x + 20, 150)]) for x in (40, 200)]
    heard = follow(frames_of(scene := small(drops + large, 3)), {"max_subjects": 5})
    frames = boxes_by_frame(heard.results)
    assert len(drops) > 150 and max(map(len, frames)) == 5
    for actor in large:
        assert any(iou(box, actor.box(scene.times[-1])) > 0.7 for box in frames[-1].values())
    assert sum(not result.reused for result in heard.results) <= 5 + 10 * 3


def test_the_gate_changes_no_visit(follow):
    scene = small([square([(1, -30, 80), (3, 150, 80), (9, 150, 80), (11, 320, 80)])], 15, noise=1)
    assert visits(follow(frames_of(scene), gate=True)) == [
        pytest.approx(*visits(follow(frames_of(scene))), abs=0.21)
    ]


def test_a_small_bird_is_named_where_the_whole_picture_fails(follow, both_weights):
    scene = scenes.feeder(shared("video/cockatoo.mp4"), shared("video/visitors.mp4"))
    results = follow(frames_of(scene), classifier="resnet18").results
    named = [result for result in results if result.state == "sulphur-crested cockatoo"]
    assert len(named) >= 0.9 * sum(bool(scene.boxes(time)) for time in scene.times)
    whole = sp.ImageClassifier().classify(list(frames_of(scene))[40])
    assert "cockatoo" not in whole.categories[0].label


def standing(seconds=16, **keys):
    return small([square([(1, -30, 80), (2.5, 140, 80), (12, 140, 80), (13.5, 320, 80)])], seconds, **keys)


@pytest.mark.parametrize(("gain", "until"), [(0, 5.1), (4, 5.1), (0.3, 8), (1.6, 8), (0.6, 99)])
def test_a_change_of_light_while_a_subject_stands_is_no_second_visit(follow, gain, until):
    scene = standing(fps=5, light=lambda picture, time: picture * (gain if 5 <= time < until else 1))
    assert visits(follow(frames_of(scene))) == [pytest.approx((1.5, 13.4), abs=0.5)]


@pytest.mark.parametrize("grain", [4, 12])
def test_the_texture_that_a_subject_uncovers_is_no_subject(follow, grain):
    backdrop = scenes.texture(np.random.default_rng(0), (320, 200), grain, 130, 30)
    scene = Scene(backdrop, [square([(0, 140, 70), (2, 140, 70), (5, 320, 70)], 40)], 10)
    assert visits(follow(frames_of(scene))) == [pytest.approx((2.7, 5), abs=0.7)]


@pytest.mark.parametrize("fps", [5, 15])
def test_a_hop_is_no_second_visit(follow, fps):
    path = [(1, 60, 80), (3, 60, 80), (3.2, 130, 80), (5, 130, 80), (5.2, 200, 60), (6, 200, 60)]
    assert len(visits(follow(frames_of(small([square(path, 24)], 7, fps=fps))))) == 1


def test_a_subject_that_covers_half_the_picture(follow):
    large = Actor(np.full((160, 190, 3), DARK_RED, np.uint8), [(1.5, 60, 15), (6, 60, 15)])
    assert visits(follow(frames_of(small([large], 12, fps=2)))) == [(2, 6)]


def test_rain_and_a_slight_shake_hide_no_subject_and_make_none(follow):
    rng = np.random.default_rng(0)

    def weather(picture, _):
        for x, y in rng.integers(200, size=(10, 2)).tolist():
            cv2.line(picture, (x, y), (x + 2, y + 12), (230, 230, 230))
        return np.roll(picture, rng.integers(-1, 2, 2), (0, 1))

    scene = small([square([(2, -30, 80), (6, 320, 80)], 40)], 8, light=weather)
    assert visits(follow(frames_of(scene))) == [pytest.approx((2.5, 6), abs=1)]


def test_the_gate_does_not_split_the_visit_of_a_small_slow_subject(follow):
    scene = small([square([(1, 20, 80), (9, 200, 80)], 10)], 10, noise=1)
    assert len(visits(follow(frames_of(scene), gate=True))) == 1


def test_one_that_comes_in_where_another_goes_out_has_its_own_number(follow):
    pair = [square([(1, -30, 70), (5, 320, 70)]), square([(4.6, 320, 85), (8, -30, 85)], colour=(0, 0, 150))]
    assert visits(follow(frames_of(small(pair, 9)))) == [
        pytest.approx(each, abs=0.7) for each in [(1, 5), (5, 8)]
    ]


def test_frames_that_the_gate_finds_unchanged_teach_the_background_nothing(follow):
    """The fixed region keeps a worker busy, so the followed one's still frames pass through its follower."""

    def light(picture, time):
        picture[:, :160] = picture[:, :160] ** 2 / 200 if time >= 1 else picture[:, :160]
        picture[:, 200:] = 255 * (round(time * 10) % 2)
        return picture

    regions = {"lit": [0, 0, 160, 200], "busy": {"rect": [200, 0, 120, 200], "follow": False}}
    scene = small([square([(2, 10, 80), (4, 110, 80)])], 6, noise=1, light=light)
    plain, gated = (follow(frames_of(scene), regions=regions, gate=gate) for gate in (False, True))
    assert len(visits(plain)) == 1 and boxes_by_frame(gated.results) == boxes_by_frame(plain.results)
