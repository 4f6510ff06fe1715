"""A pool of one model's runners (interpreters), shared by every thread and classifier that uses it."""

import queue
import threading
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from streamproc import host
from streamproc.models.model import Fill, Model, Runner
from streamproc.models.probes import probe_inputs
from streamproc.ops import Dequantize
from streamproc.ops.base import Array

Shapes = tuple[tuple[int, ...], ...]


class RunnerPool:
    """Lends out up to `limit` runners, each made and warmed when it is first needed."""

    def __init__(
        self, model: Model, make: Callable[[], Runner], limit: int, threads: int, runs_on: str
    ) -> None:
        self.model, self.limit, self.threads, self.runs_on = model, limit, threads, runs_on
        self.made = 0
        self.shapes: Shapes = ()  # of each output, for one picture. They are certain only after a run
        self._make = make
        self._idle: list[Runner] = []  # a stack, so that a single caller reuses the runner that is in cache
        self._growing = threading.Lock()
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(limit):
            self._turns.put(None)
        self.reserve(1)

    def run(self, fill: Fill) -> list[Array]:
        """The raw outputs. It waits if every runner is busy."""
        self._turns.get()
        try:
            runner = self._borrow()
            try:
                return runner(fill)
            finally:
                self._idle.append(runner)
        finally:
            self._turns.put(None)

    def reserve(self, count: int) -> None:
        with self._growing:
            while self.made < min(count, self.limit):
                self._idle.append(self._new_runner())

    def _borrow(self) -> Runner:
        try:
            return self._idle.pop()
        except IndexError:
            with self._growing:
                try:
                    return self._idle.pop()  # one came back, or was reserved, during the wait
                except IndexError:
                    return self._new_runner()

    def _new_runner(self) -> Runner:
        runner = self._make()
        self.shapes = tuple(output.shape for output in runner(lambda tensor: tensor.fill(0)))
        self.made += 1
        return runner

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """Labels for a model that has none."""
        return tuple(map(str, range(max(max(shape, default=1) for shape in self.shapes))))

    @cached_property
    def probed(self) -> list[Array]:
        """Each output's dequantised values for the test pictures, with one row for each picture."""
        answers = [self.run(partial(np.copyto, src=tensor)) for tensor in probe_inputs(self.model)]
        return [
            Dequantize(*tensor.quantization or (1, 0)).apply(np.stack(rows).reshape(len(rows), -1))
            for tensor, rows in zip(self.model.outputs, zip(*answers, strict=True), strict=True)
        ]


def cpu_pool(model: Model, threads: int, note: str = "") -> RunnerPool:
    """As many runners as the cores can run at once."""
    limit, runs_on = max(1, host.usable_cores() // threads), f"CPU, {threads} thread{'s' * (threads > 1)}"
    return RunnerPool(model, partial(model.runner, threads), limit, threads, runs_on + note)
