"""What a backend is asked for, a `Placement`, and what it gives, a pool of runners."""

import os
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from streamproc import host
from streamproc.errors import ArgumentError, choose
from streamproc.models.model import Fill, Model, Runner
from streamproc.models.preparation import probe_inputs
from streamproc.ops.base import Array
from streamproc.text import count_of

MAX_THREADS = 256
WEIGHTS_VARIABLE = "STREAMPROC_WEIGHTS"
SLOTS = 4  # inputs that can be filled, or wait, while a shared device runs
_USUAL_THREADS = 4  # a classifier's layers are too small to keep more threads busy

Shapes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Placement:
    """Where and how to run a model."""

    device: str = "cpu"
    threads: int = 1
    optimize: bool | None = False  # None lets a built-in model use int8 weights
    find_threads: bool = False  # whether optimising may change the number of threads
    weights: str | None = None  # "int8" or "float", if the environment demands that of a built-in model
    backend: str = ""  # its name in the table. If it is empty, the fastest is used
    options: tuple[Any, ...] = ()  # for that backend alone
    on_trial: bool = False  # whether the pool is only to be timed, and so should leave nothing in the cache

    @classmethod
    def checked(cls, device: str, threads: object, optimize: object) -> "Placement":
        count = int(threads) if isinstance(threads, Integral) else 0
        if threads is not None and not 1 <= count <= MAX_THREADS:
            raise ArgumentError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
        if not isinstance(optimize, bool | None):
            raise ArgumentError(f"optimize must be True or False, not {optimize!r}")
        usual = min(_USUAL_THREADS, host.usable_cores())
        return cls(device, count or usual, optimize, find_threads=bool(optimize and not count))

    def for_model(self, model: Model) -> "Placement":
        """Settle the fields that depend on the model, so that placements with one meaning are equal."""
        if self.device not in ("cpu", "auto"):
            return Placement(self.device, optimize=bool(self.optimize))
        if not model.built_in or self.optimize is False:
            return replace(self, optimize=bool(self.optimize))
        forced = os.environ.get(WEIGHTS_VARIABLE)
        return replace(self, weights=choose(WEIGHTS_VARIABLE, forced, ("int8", "float")) if forced else None)

    def allows_int8(self, model: Model) -> bool:
        """Whether this is a built-in model that may be quantised. Its accuracy then is already tested."""
        return (
            model.built_in and self.device == "cpu" and self.optimize is not False and self.weights != "float"
        )


@dataclass(eq=False)
class RunnerPool:
    """Lends up to `limit` runners to any number of threads. `make` is called for each when it is needed."""

    model: Model
    make: Callable[[], Runner]
    limit: int
    threads: int  # that each runner uses
    runtime: str
    runs_on: str  # for people to read
    shapes: Shapes = ()  # of each output, for one picture. If none are given, each new runner is warmed up

    def __post_init__(self) -> None:
        self._made, self._warms = 0, not self.shapes
        self._idle: list[Runner] = []  # a stack, so that a single caller reuses the runner that is in cache
        self._growing = threading.Lock()
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(self.limit):
            self._turns.put(None)
        self.reserve(1)

    def run(self, fill: Fill) -> list[Array]:
        """Run the model and give its raw outputs. The call waits while every runner is busy."""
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
            while self._made < min(count, self.limit):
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
        runner = self.make()
        if self._warms:
            self.shapes = tuple(output.shape for output in runner(lambda tensor: tensor.fill(0)))
        self._made += 1
        return runner

    @cached_property
    def probed(self) -> list[Array]:
        """Each output's dequantised values for the test pictures, with one row for each picture."""
        answers = [self.run(partial(np.copyto, src=tensor)) for tensor in probe_inputs(self.model)]
        return [
            tensor.real_values(np.stack(rows).reshape(len(rows), -1))
            for tensor, rows in zip(self.model.outputs, zip(*answers, strict=True), strict=True)
        ]


def cpu_pool(
    model: Model, make: Callable[[], Runner], threads: int, runtime: str, shapes: Shapes = ()
) -> RunnerPool:
    """A pool of as many runners as the cores can run at once."""
    limit, runs_on = max(1, host.usable_cores() // threads), f"CPU, {count_of(threads, 'thread')}"
    return RunnerPool(model, make, limit, threads, runtime, runs_on, shapes)
