"""Functions that turn a head's outputs into scores."""

from dataclasses import dataclass

import numpy as np

from streamproc.errors import ModelError
from streamproc.models.labels import text_lines
from streamproc.ops.base import Array

_SMALLEST = 1e-16  # what TFLite Support takes the logarithm of in place of zero


def softmax(logits: Array) -> Array:
    odds: Array = np.exp(logits - logits.max())
    odds /= odds.sum()
    return odds


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))  # 1 / (1 + exp(-x)), which would overflow


@dataclass(frozen=True, eq=False)
class Calibration:
    """`scale * sigmoid(slope * transform(x) + offset)` for each class; `default` below its `minimum`."""

    scale: Array
    slope: Array
    offset: Array
    minimum: Array
    transform: str
    default: float

    @classmethod
    def parse(cls, data: bytes, transform: str, default: float, what: str) -> "Calibration":
        """Each line has a class's scale, slope, offset and perhaps minimum. A blank one gives `default`."""
        rows = []
        for number, line in enumerate(text_lines(data, what), 1):
            try:
                row = [float(cell) for cell in line.split(",")] if line else []
            except ValueError:
                row = [np.nan]
            if row and (len(row) not in (3, 4) or row[0] < 0 or not all(abs(cell) < 1e30 for cell in row)):
                raise ModelError(
                    f"line {number} of {what} is not scale,slope,offset[,minimum]: {line[:60]!r}"
                )
            rows.append([*row, -np.inf][:4] if row else [0, 0, 0, np.inf])
        scale, slope, offset, minimum = np.array(rows, np.float32).reshape(-1, 4).T.copy()
        return cls(scale, slope, offset, minimum, transform, default)

    def __call__(self, array: Array) -> Array:
        x = array
        if self.transform != "identity":
            x = np.log(np.maximum(array, _SMALLEST))
        if self.transform == "logit":
            x = x - np.log(np.maximum(1 - array, _SMALLEST))
        scores = self.scale * sigmoid(self.slope * x + self.offset)
        return np.where(array < self.minimum, np.float32(self.default), scores)
