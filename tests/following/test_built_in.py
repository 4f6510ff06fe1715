"""`follow: [labels]`, with the real built-in detector, on scenes made from scikit-image's photos."""

from itertools import takewhile

import av
import cv2
import numpy as np
import pytest
import skimage.data

import streamproc as sp
from streamproc.models.detector import Detector
from tests.following.scenes import REAL_VISITS
from tests.support import need, shared
from tests.support.scenes import Listener, yuv

SIZE = 640, 360
WALL = cv2.GaussianBlur(np.dstack([cv2.resize(skimage.data.gravel(), (1400, 360))] * 3), (0, 0), 2)
PERSON = cv2.resize(skimage.data.astronaut()[:, 20:380], (130, 185), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module", autouse=True)
def detector():
    """It also keeps the model loaded from test to test."""
    try:
        return sp.ObjectDetector()
    except sp.ModelError as error:
        need("cannot download" not in str(error), str(error))
        raise


def picture(*people, pan=0):
    """`people` are the top left corners of each."""
    wall = WALL.copy()
    for x, y in people:
        wall[y : y + 185, round(x) + 200 : round(x) + 330] = PERSON
    return wall[:, 200 + round(pan) :][:, : SIZE[0]].copy()


def scene(*people, pan=0, light=1.0, time=None):
    return yuv((picture(*people, pan=pan) * light).astype(np.uint8), timestamp=time)


def run(frames, **config):
    pipeline = sp.Pipeline({"follow": ["person"]} | config, source=frames, sinks=[heard := Listener()])
    heard.looks = pipeline.run().classified
    return heard


def told(heard):
    return [(event.kind, event.direction or event.track) for event in heard.events]


def test_a_photo():
    results = run([scene((30, 100), (400, 60))]).results
    assert sorted((each.state, round(each.box.x / 200)) for each in results) == [("person", 0), ("person", 2)]


def test_a_walker_is_one_visit_and_one_crossing_for_a_few_looks():
    frames = [scene((min(max(-135, 14 * n - 200), 650), 100), time=n / 10) for n in range(75)]
    heard = run(frames, lines={"door": [[320, 0], [320, 360]]})
    assert told(heard) == [("enter", 1), ("cross", "in"), ("leave", 1)] and heard.looks <= 6
    errors = [r.box.x + r.box.width / 2 - (14 * r.frame - 135) for r in heard.results[18:48]]
    assert max(map(abs, errors)) < 30


def test_what_stands_is_one_visit_through_a_night_and_ends_when_it_goes():
    def frames():
        for minute in range(25):
            yield scene((250, 100), light=0.05 if 8 <= minute < 22 else 1, time=60 * minute)
        for n in range(1, 50):
            yield scene((min(250 + 20 * n, 650), 100), time=1440 + n / 10)
        for second in range(5, 12):
            yield scene(time=1440 + second)

    enter, leave = run(frames()).events
    assert enter.time == 0 and 1441 < leave.time < 1444


def test_a_moving_camera():
    heard = run([scene((250, 100), pan=150 * np.sin(n / 12), time=n / 10) for n in range(40)])
    assert told(heard) == [("enter", 1), ("leave", 1)]
    errors = [r.box.x + r.box.width / 2 - 315 + 150 * np.sin(r.frame / 12) for r in heard.results[15:]]
    assert max(map(abs, errors)) < 50


def test_what_moves_but_is_no_person_is_looked_at_less_and_less():
    def frames():
        for n in range(300):
            picture = WALL[:, : SIZE[0]].copy()
            if n:
                cv2.circle(picture, (320 + round(30 * np.sin(n / 3)), 180), 50, (255, 255, 230), -1)
            yield yuv(picture, timestamp=n / 10)

    heard = run(frames())
    assert not heard.events and 2 <= heard.looks <= 14


def test_real_visitors():
    heard = run(None, source=shared("video/visitors.mp4"))
    visits = [(e.state, e.time - e.duration, e.time) for e in heard.events if e.kind == "leave"]
    assert visits == [
        ("person", pytest.approx(start, abs=1), pytest.approx(end, abs=2))
        for start, end in REAL_VISITS["visitors.mp4"]
    ]


@pytest.mark.parametrize(
    ("start", "end", "gaps"),
    [
        (4, 12, [(6.7, 7.9)]),  # she stops at the table meanwhile
        (72, 80, [(75.1, 76.3)]),  # he is then beside his last place
        (38, 50, [(43.1, 44.0), (44.5, 45.6)]),  # he is last seen as a sliver at the edge
        (80, 91, [(85.6, 86.4)]),
        (22.89, 30, [(22.9, 25.4)]),  # only his head is in the first frame
    ],
)
def test_frames_that_a_slow_look_loses_leave_one_visit(start, end, gaps):
    def frames():
        with av.open(shared("video/visitors.mp4")) as file:
            for frame in takewhile(lambda each: each.time < end, file.decode(video=0)):
                if frame.time >= start and not any(a + 0.01 < frame.time < b - 0.01 for a, b in gaps):
                    yield yuv(frame.to_ndarray(format="rgb24"), timestamp=frame.time - start)

    heard = run(frames())
    assert told(heard) == [("enter", 1), ("leave", 1)]
    left = next(left for came, left in REAL_VISITS["visitors.mp4"] if left > start)
    assert start + heard.events[1].time == pytest.approx(min(left, end), abs=2.5)


def test_rain_is_no_person():
    assert not run(None, source=shared("../faults/downpour.mp4")).events


def test_parked_vehicles_are_one_visit_each_while_people_pass():
    heard = run(None, source={"uri": shared("video/plaza.mp4"), "end": 12}, follow=["vehicle"])
    visits = [(e.time - e.duration, e.time) for e in heard.events if e.kind == "leave"]
    assert len(visits) in (1, 2) and all(start < 1 and end > 11 for start, end in visits)


def test_bench_runs_the_detector_on_every_frame_of_a_still_scene(monkeypatch):
    looks, detect = [], Detector.detect
    monkeypatch.setattr(Detector, "detect", lambda *given: looks.append(1) or detect(*given))
    stats = sp.bench({"follow": ["person"]}, source=[sp.Frame.from_array(WALL[:, :640])] * 3)
    assert len(looks) >= stats.classified == 3
