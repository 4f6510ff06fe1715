"""Generated scenes in which every subject's box is known, and a score for what a follower made of them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import av
import cv2
import numpy as np

from tests.support.scenes import yuv


def texture(rng, size, grain, mean, spread):
    """Soft random colour, with features about `grain` pixels across."""
    shape = size[1] // grain + 2, size[0] // grain + 2
    coarse = rng.normal(0, spread, (*shape, 1)) + rng.normal(0, spread / 4, (*shape, 3)) + mean
    return cv2.resize(coarse.astype(np.float32), size, interpolation=cv2.INTER_CUBIC).clip(0, 255)


@dataclass
class Actor:
    """`path` has (time, x, y) of its top left corner. It is there from the first time to the last."""

    look: np.ndarray
    path: list

    def box(self, time):
        times, xs, ys = zip(*self.path, strict=True)
        if times[0] <= time <= times[-1]:
            return (
                round(np.interp(time, times, xs)),
                round(np.interp(time, times, ys)),
                *self.look.shape[1::-1],
            )
        return None


@dataclass
class Scene:
    backdrop: np.ndarray
    actors: list
    seconds: float
    fps: float = 10
    noise: float = 3
    light: object = None  # function(picture, time) -> picture
    pillars: list = field(default_factory=list)  # (x, width) of parts of the backdrop that are in front

    @property
    def size(self):
        return self.backdrop.shape[1::-1]

    @property
    def times(self):
        return np.arange(round(self.seconds * self.fps)) / self.fps

    def boxes(self, time):
        """By actor: the part of its box that is in the picture."""
        clipped = {n: clip(box, self.size) for n, actor in enumerate(self.actors) if (box := actor.box(time))}
        return {n: box for n, box in clipped.items() if box}

    def pictures(self):
        """RGB arrays."""
        rng, (width, height) = np.random.default_rng(0), self.size
        grain = rng.normal(0, self.noise, (height + 64, width + 64, 1)).astype(np.int16).repeat(3, axis=2)
        backdrop = self.backdrop.astype(np.uint8)
        for time in self.times:
            picture = backdrop.copy()
            for n, (x, y, w, h) in self.boxes(time).items():
                left, top, _, _ = self.actors[n].box(time)
                picture[y : y + h, x : x + w] = self.actors[n].look[y - top :, x - left :][:h, :w]
            for x, w in self.pillars:
                picture[:, x : x + w] = backdrop[:, x : x + w]
            if self.light:
                picture = self.light(picture.astype(np.float32), time).clip(0, 255).astype(np.uint8)
            x, y = rng.integers(64, size=2)
            yield cv2.add(picture, grain[y : y + height, x : x + width], dtype=cv2.CV_8U)


def clip(box, size):
    x, y, right, bottom = max(box[0], 0), max(box[1], 0), *np.minimum(np.add(box[:2], box[2:]), size).tolist()
    return (x, y, right - x, bottom - y) if right > x and bottom > y else None


def iou(a, b):
    across, down = (min(a[n] + a[n + 2], b[n] + b[n + 2]) - max(a[n], b[n]) for n in (0, 1))
    shared = max(across, 0) * max(down, 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


class Score(NamedTuple):
    f1: float  # of boxes, where one is right if it overlaps a true one by half (intersection over union)
    visits: int
    swaps: int  # the times that an actor's number was not its usual one, as a share of its boxes in percent


def score(scene, found):
    """`found` has, for each frame, its boxes by their numbers."""
    right = claimed = wanted = 0
    numbers = defaultdict(Counter)
    for time, boxes in zip(scene.times, found, strict=True):
        truth, boxes = scene.boxes(time), dict(boxes)
        claimed, wanted = claimed + len(boxes), wanted + len(truth)
        for overlap, n, number in sorted(
            ((iou(a, b), n, m) for n, a in truth.items() for m, b in boxes.items()), reverse=True
        ):
            if overlap >= 0.5 and n in truth and number in boxes:
                del truth[n], boxes[number]
                numbers[n][number] += 1
                right += 1
    odd = sum(each.total() - max(each.values()) for each in numbers.values())
    visits = len({number for boxes in found for number in boxes})
    return Score(
        2 * right / (claimed + wanted) if claimed + wanted else 1.0, visits, round(100 * odd / max(right, 1))
    )


SIZE = 640, 360


def _backdrop(rng):
    return texture(rng, SIZE, 90, 120, 18) + texture(rng, SIZE, 7, 60, 7) - 60


def _actor(rng, path, side=None):
    """Darker or brighter than the backdrop, and plain or patterned."""
    size = (side or int(rng.integers(30, 70)), side or int(rng.integers(30, 70)))
    mean = 120 + rng.choice([-1, 1]) * rng.uniform(55, 100)
    return Actor(texture(rng, size, 9, mean, rng.choice([0, 12, 25])).astype(np.uint8), path)


def _across(rng, start, y, seconds, back=False, side=None):
    ends = [-70, SIZE[0]][:: -1 if back else 1]
    return _actor(rng, [(start, ends[0], y), (start + seconds, ends[1], y + rng.uniform(-20, 20))], side)


def _passers(rng):
    return [_across(rng, 1 + 4 * n, rng.uniform(30, 270), rng.uniform(3, 5), n % 2) for n in range(3)]


def passing(rng, fps):
    return Scene(_backdrop(rng), _passers(rng), 15, fps)


def noisy(rng, fps):
    return Scene(_backdrop(rng), _passers(rng), 15, fps, noise=25)


def exposure(rng, fps):
    steps = [(1, 0), (1.35, 0), (0.7, 0), (1, 35), (0.85, -15), (1.2, 10)]

    def light(picture, time):
        gain, offset = steps[int(time / 2.5)]
        return picture * gain + offset

    return Scene(_backdrop(rng), _passers(rng), 15, fps, light=light)


def lights(rng, fps):
    """A lamp on one side goes on, and then off."""
    lamp = np.linspace(1.7, 0.7, SIZE[0], dtype=np.float32)[:, None]
    return Scene(
        _backdrop(rng), _passers(rng), 15, fps, light=lambda p, time: p * (lamp if 4 < time < 11 else 0.55)
    )


def stopping(rng, fps):
    y = rng.uniform(50, 250)
    return Scene(
        _backdrop(rng), [_actor(rng, [(1, -70, y), (3, 300, y), (22, 300, y), (24, 640, y)])], 26, fps
    )


def already_there(rng, fps):
    first = _actor(rng, [(0, 250, 150), (2, 250, 150), (5, 640, 120)])
    return Scene(_backdrop(rng), [first, _across(rng, 7, 150, 4)], 13, fps)


def crossing(rng, fps):
    y = rng.uniform(80, 220)
    return Scene(
        _backdrop(rng), [_across(rng, 1, y, 6), _across(rng, 1, y + 12, rng.uniform(5, 7), True)], 9, fps
    )


def pillar(rng, fps):
    return Scene(_backdrop(rng), _passers(rng), 15, fps, pillars=[(280, int(rng.integers(20, 110)))])


def perching(rng, fps):
    """Each lands between two frames, hops about, and is gone between two frames."""
    actors = []
    for n in range(3):
        x, y = rng.uniform(100, 500), rng.uniform(60, 240)
        path = [(1 + 6 * n + t, x + rng.normal(0, 8), y + rng.normal(0, 4)) for t in (0, 0.8, 1, 2, 2.2, 3)]
        actors.append(_actor(rng, path))
    return Scene(_backdrop(rng), actors, 18, fps)


def crowd(rng, fps):
    """Twenty, of which about ten are in view at a time."""
    actors = [
        _across(rng, 1 + n * 0.5, 10 + n * 7 % 20 * 15, rng.uniform(5, 8), n % 2, int(rng.integers(22, 36)))
        for n in range(20)
    ]
    return Scene(_backdrop(rng), actors, 20, fps)


def clouds(rng, fps):
    """Nothing comes: a soft shadow drifts over."""
    x = np.arange(SIZE[0], dtype=np.float32)[:, None]
    return Scene(
        _backdrop(rng),
        [],
        12,
        fps,
        light=lambda p, t: p * (1 - 0.35 * np.exp(-(((x + 250 - 100 * t) / 130) ** 2))),
    )


KINDS = [passing, noisy, exposure, lights, stopping, already_there, crossing, pillar, perching, crowd, clouds]


def make(kind, seed=0, fps=10):
    return kind(np.random.default_rng([seed, KINDS.index(kind)]), fps)


# Model-labelled, to a second: see the reference data's README.
REAL_VISITS = {
    "visitors.mp4": [(6, 19), (23, 44), (50, 69), (75, 87), (92, 120), (124, 135)],
    "cars.mp4": [(5, 8), (14, 17), (15, 18), (24, 27)],
}


def frames_of(scene):
    """As a camera gives them."""
    return (yuv(picture, timestamp=time) for picture, time in zip(scene.pictures(), scene.times, strict=True))


def boxes_by_frame(results):
    frames = defaultdict(dict)
    for result in results:
        frames[result.frame].update({result.track: result.box} if result.track else {})
    return list(frames.values())


def feeder(bird_video, room_video, pose=10, side=180, size=(1280, 720), fps=20):
    """A real bird, 180 pixels a side, pasted into a real scene at 720p: it lands, hops along, and is gone."""
    with av.open(bird_video) as bird, av.open(room_video) as room:
        look = next(islice(bird.decode(video=0), pose, None)).to_ndarray(format="rgb24")[:, 280:1000]
        backdrop = cv2.resize(next(room.decode(video=0)).to_ndarray(format="rgb24"), size)
    look = cv2.resize(look, (side, side), interpolation=cv2.INTER_AREA)
    return Scene(backdrop, [Actor(look, [(1, 150, 420), (2, 230, 400), (3.45, 420, 430)])], 4.5, fps)
