"""Test pictures, for questions about a model that only running it can answer."""

from collections.abc import Iterator

import numpy as np

from streamproc.frames import Size
from streamproc.models.model import Model
from streamproc.models.preparation import prepare
from streamproc.ops.base import Array

_COUNT = 8


def probe_inputs(model: Model) -> Iterator[Array]:
    """The same few input tensors every time, normalised as the model is by default."""
    _, *after_resize = prepare(model).operators
    for seed in range(_COUNT):
        tensor = _random_patches(model.picture.size, np.random.default_rng(seed))
        for operator in after_resize:
            tensor = operator.apply(tensor)
        yield tensor


def _random_patches(size: Size, random: np.random.Generator) -> Array:
    """Overlapping patches of all sizes. Unlike noise, they have the edges and contrast of a photograph."""
    width, height = size
    picture = np.full((height, width, 3), random.uniform(0, 255, 3), np.float32)
    for reach in max(size) / 2 / np.sqrt(np.arange(1, 200)):
        x, y = random.uniform(0, size)
        rows, columns = (slice(max(0, int(at - reach)), int(at + reach) + 1) for at in (y, x))
        picture[rows, columns] = random.uniform(0, 255) + random.normal(0, 30, 3)
    return np.clip(picture + random.normal(0, 4, (height, width, 1)), 0, 255).astype(np.uint8)
