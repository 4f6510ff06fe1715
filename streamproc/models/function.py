"""The backend for models that are written in Python: a user's function, or a taught classifier."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from streamproc.errors import ModelError
from streamproc.frames import Size
from streamproc.models.model import Fill, Model, Tensor, one_line
from streamproc.models.pool import Placement, RunnerPool
from streamproc.ops.base import Array


class PythonModel(Model):
    format = "python"

    def pool(self, threads: int) -> RunnerPool:
        raise NotImplementedError


def start(model: PythonModel, placement: Placement) -> RunnerPool:
    return model.pool(placement.threads)


class FunctionModel(PythonModel):
    """The function is given a new float32 array of (height, width, 3), and returns one score a class."""

    def __init__(self, function: Callable[[Array], Any], size: Size | None) -> None:
        name = str(getattr(function, "__name__", type(function).__name__))
        super().__init__(name, [Tensor("picture", (1, -1, -1, 3), "float32")], (), size)
        self.outputs, self._function = (Tensor("scores", (-1,), "float32"),), function
        self._classes, self._calling = 0, threading.Lock()

    def pool(self, threads: int) -> RunnerPool:
        """The pool has one runner, since the function may not be thread-safe."""
        return RunnerPool(self, lambda: self._run, 1, 1, "Python", "a Python function, one call at a time")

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
