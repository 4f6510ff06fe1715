"""Drawn scenes from a fixed camera, whose light, aim, clutter and noise vary from picture to picture."""

import cv2
import numpy as np

LAMPS = {"amber": (235, 160, 30), "green": (40, 200, 70), "red": (235, 40, 35)}


def _wall(rng):
    """The same wall every time, with a few boxes left in front of it."""
    texture = np.random.default_rng(1).normal(0, 1, (30, 40, 1)) * 12 + (150, 140, 125)
    picture = cv2.resize(texture, (320, 240), interpolation=cv2.INTER_CUBIC)
    picture[200:] *= 0.6
    for _ in range(2):
        x, y = int(rng.integers(0, 290)), int(rng.integers(190, 215))
        cv2.rectangle(picture, (x, y), (x + 28, y + 22), rng.uniform(40, 200, 3).tolist(), -1)
    return picture


def _filmed(picture, rng, infrared=False):
    aim = cv2.getRotationMatrix2D((160, 120), rng.uniform(-2, 2), rng.uniform(1, 1.06))
    aim[:, 2] += rng.uniform(-6, 6, 2)
    picture = cv2.warpAffine(picture, aim, (320, 240), borderMode=cv2.BORDER_REFLECT)
    picture = picture * rng.uniform(0.7, 1.15) * rng.uniform(0.95, 1.05, 3)
    if infrared:
        y, x = np.mgrid[-1:1:240j, -1:1:320j]
        picture = np.repeat((picture.mean(2) * np.exp(-x * x - y * y))[..., None], 3, 2)
    return np.clip(picture + rng.normal(0, 4, (240, 320, 1)), 0, 255).astype(np.uint8)


def lamp(label, rng):
    """Classes that differ only in the colour of a small lamp."""
    picture = _wall(rng)
    cv2.rectangle(picture, (110, 50), (230, 170), (60, 60, 65), -1)
    cv2.circle(picture, (175, 95), 15, LAMPS[label], -1)
    return _filmed(picture, rng)


def arrow(label, rng):
    """Classes that differ only in which way an arrow points."""
    picture, x, y = _wall(rng), int(rng.integers(140, 180)), int(rng.integers(80, 130))
    reach = 60 if label == "right" else -60
    cv2.arrowedLine(picture, (x - reach, y), (x + reach, y), (30, 30, 40), 12, tipLength=0.35)
    return _filmed(picture, rng)


def ball(label, rng):
    """Classes that differ only in which side a ball is on."""
    picture, x = _wall(rng), int(rng.integers(45, 115))
    centre = 320 - x if label == "right" else x, int(rng.integers(60, 160))
    cv2.circle(picture, centre, 28, rng.uniform(0, 255, 3).tolist(), -1)
    return _filmed(picture, rng)


def door(label, rng, infrared=None):
    """A garage door. Under infrared, the open one is the brighter; by day, the darker."""
    infrared = rng.random() < 0.5 if infrared is None else infrared
    picture, bottom = _wall(rng), 200 if label == "closed" else 70
    cv2.rectangle(picture, (70, 50), (250, 200), [200 if infrared else 40] * 3, -1)
    cv2.rectangle(picture, (70, 50), (250, bottom), [70 if infrared else 215] * 3, -1)
    for y in range(50, bottom, 30):
        cv2.line(picture, (70, y), (250, y), (110, 110, 110), 2)
    return _filmed(picture, rng, infrared)


SCENES = {lamp: tuple(LAMPS), arrow: ("left", "right"), ball: ("left", "right"), door: ("closed", "open")}


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, rgb[..., ::-1])[1].tobytes())
    return path


def write_examples(folder, scene, count, seed=0, labels=None):
    rng = np.random.default_rng(seed)
    for label in labels or SCENES[scene]:
        for index in range(count):
            save(folder / label / f"{index}.jpg", scene(label, rng))
    return folder
