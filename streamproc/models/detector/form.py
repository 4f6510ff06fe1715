"""A detector's form, which says how to feed it and read it, and the evidence from which that is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamproc.kernels.boxes import Decoding, Floats, Rows
from streamproc.models.model import Settings
from streamproc.models.pool import RunnerPool

MOST_QUERIES = 1000  # a model that selects its own boxes gives fewer, and one with a grid gives thousands
UNIT_RANGE: Settings = {"mean": (0.0,), "std": (255.0,)}


@dataclass(frozen=True)
class Form:
    name: str
    outputs: tuple[int, ...]  # those that `split` is given, in its order
    split: Callable[..., Rows]
    decoding: Decoding
    classes: int | None  # None if the file does not say
    settings: Settings = field(default_factory=dict)  # its usual mean, std and channels
    doubt: str = ""  # why those may be wrong
    filter: str = "area"
    letterbox: str = ""  # "centre" or "corner": the picture's place in grey padding. Else it is stretched
    in_pixels: bool = False  # whether boxes are in pixels of the input, and not in shares of it
    overlap: float = math.inf  # the intersection over union above which its tool drops a box of one class
    threshold: float = 0.5


class Evidence:
    """What a model shows of its form."""

    def __init__(self, pool: RunnerPool) -> None:
        self._pool, self.model, self.shapes = pool, pool.model, pool.shapes
        self.names = [(each.alias or each.name).lower() for each in self.model.outputs]
        self.operators = {name.upper() for name in self.model.operators}
        self.family = next((each.family for each in self.model.facts if each.family), "")
        self.labels = next((each.labels for each in self.model.facts if each.labels), ())

    def sides(self, output: int) -> tuple[int, int]:
        """An output's rows and columns, or zeros if it is not one table."""
        shape = self.shapes[output]
        return (shape[-2], shape[-1]) if len(shape) > 1 and math.prod(shape[:-2]) == 1 else (0, 0)

    def named(self, *names: str) -> int | None:
        return next((index for index, name in enumerate(self.names) if name in names), None)

    @cached_property
    def blank(self) -> list[Floats]:
        """The outputs for a blank picture. The model is run only if its names and shapes leave a doubt."""
        outputs = self._pool.run(lambda tensor: tensor.fill(0))
        return [tensor.real_values(each) for tensor, each in zip(self.model.outputs, outputs, strict=True)]


def table(output: Floats) -> Floats:
    """An output without its batch axis."""
    return output.reshape(output.shape[-2:])


def are_shares(values: Floats) -> bool:
    """Whether they are all from 0 to 1, allowing for quantisation."""
    return bool(np.all(abs(values - 0.5) < 0.55))


def are_whole(values: Floats) -> bool:
    return bool(np.all(abs(values - values.round()) < 0.01))
