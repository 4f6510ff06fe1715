"""The backend for a Python function."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from streamproc.errors import ModelError
from streamproc.frames import Size
from streamproc.models.model import Fill, Model, Runner, Tensor, one_line
from streamproc.models.pool import RunnerPool
from streamproc.ops.base import Array


class FunctionModel(Model):
    """The function is given a new float32 array of (height, width, 3), and returns one score a class."""

    runtime = "Python"

    def __init__(self, function: Callable[[Array], Any], size: Size | None) -> None:
        super().__init__(name_of(function), Tensor("picture", (1, -1, -1, 3), "float32"), (), size)
        self.outputs, self._function = (Tensor("scores", (-1,), "float32"),), function
        self._classes, self._calling = 0, threading.Lock()

    def runner(self, threads: int) -> Runner:
        return self._run

    def own_pool(self) -> RunnerPool:
        """A pool of one runner, since the function may not be thread-safe."""
        return RunnerPool(self, lambda: self.runner(1), 1, 1, "a Python function, one call at a time")

    def _run(self, fill: Fill) -> list[Array]:
        fill(picture := np.empty(self.picture.shape, np.float32))
        try:
            with self._calling:  # another pool may hold the same function
                answer = self._function(picture)
        except Exception as error:
            raise ModelError(f"{self.name} raised {type(error).__name__}: {one_line(error)}") from error
        try:
            scores = np.asarray(answer).astype(np.float32, casting="same_kind")
        except (TypeError, ValueError, RuntimeError) as error:  # PyTorch's says to call detach() or cpu()
            raise ModelError(
                f"{self.name} must return a number for each class, not "
                f"{type(answer).__name__}: {one_line(error)}"
            ) from None
        self._classes = self._classes or scores.size
        if scores.size != self._classes:
            raise ModelError(f"{self.name} returned {scores.size} scores, but {self._classes} the first time")
        return [scores]


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
