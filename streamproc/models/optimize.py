"""Finds the fastest form of a model (such as int8 or float) on this machine that gives the same answers."""

import hashlib
import json
import logging
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import llvmlite.binding

from streamproc import host
from streamproc.errors import ModelError
from streamproc.models import cache
from streamproc.models.model import Model
from streamproc.models.pool import MAX_THREADS, Placement, RunnerPool
from streamproc.models.trials import (
    WORTHWHILE,
    agree,
    agree_closely,
    cpu_clock,
    time_pools,
    worthwhile_choice,
)

log = logging.getLogger(__name__)

ORIGINAL = "original"
INT8_WEIGHTS = "int8 weights"  # the form of a float model in which only the weights are quantised
_EDITION = 3  # raise it whenever the forms or the trial change, so that cached outcomes are found again


class Outcome(NamedTuple):
    """What a trial found, as it is cached."""

    form: str
    threads: int
    gain: float  # how many times as fast as the original that form is
    disagreed: bool = False  # whether some form was discarded for its answers


@dataclass(frozen=True)
class Optimizer:
    """Tries the forms that one backend can give to one model."""

    model: Model
    runtime: str
    start: Callable[[Model, int], RunnerPool]  # runs a model with so many threads
    forms: Mapping[str, Callable[[bytes], bytes | None]]  # each converts the file, or gives None if it cannot

    def pool(self, placement: Placement) -> RunnerPool:
        """The pool for `optimize=True`."""
        threads = None if placement.find_threads else placement.threads
        model, outcome = self.fastest(threads, self.model.data, threads, host.usable_cores())
        words = f"rewritten as {outcome.form}, {outcome.gain:.1f} times as fast"
        if outcome.form == ORIGINAL:
            words = "no faster form " + ("gives the same answers" if outcome.disagreed else "found")
        pool = self.start(model, outcome.threads)
        pool.runs_on += f", optimised: {words}"
        log.info("%s runs on %s", model.name, pool.runs_on)
        return pool

    def fastest(self, threads: int | None, data: bytes = b"", *key: object) -> tuple[Model, Outcome]:
        """Run the trial, unless it is cached for `data` and `key`. With no `threads`, it chooses them too."""
        name = f"optimized-{fingerprint(data, _EDITION, self.runtime, self.model.shape, *key)}.json"
        if path := cache.find(name):
            with suppress(OSError, ValueError, TypeError, ModelError):  # the file is damaged
                outcome = Outcome(**json.loads(path.read_bytes()))
                if type(outcome.threads) is int and 1 <= outcome.threads <= MAX_THREADS and outcome.gain > 0:
                    return self.in_form(outcome.form), outcome
        log.info("%s: finding the fastest way to run it on this machine, once", self.model.name)
        model, outcome = self._try_forms(threads)
        with suppress(ModelError):  # with nowhere to write, it is timed again next time
            cache.store(name, json.dumps(outcome._asdict()).encode())
        return model, outcome

    def in_form(self, form: str) -> Model:
        if form == ORIGINAL:
            return self.model
        if form not in self.forms or not (data := self.forms[form](self.model.data)):
            raise ModelError(f"it has no {form} form")
        return self.model.with_data(data)

    def _try_forms(self, threads: int | None) -> tuple[Model, Outcome]:
        """Forms are timed on one thread, in CPU time, so that other work on the machine cannot decide."""
        pools, disagreed = {ORIGINAL: self.start(self.model, 1)}, False
        for form in self.forms:
            with suppress(ModelError):  # it has no such form, or the runtime lacks one of its operators
                pool = self.start(self.in_form(form), 1)
                agrees = agree_closely if form == INT8_WEIGHTS else agree
                if self.model.built_in or agrees(pools[ORIGINAL], pool):
                    pools[form] = pool
                else:
                    disagreed = True
        times = time_pools(list(pools.values()), cpu_clock) if len(pools) > 1 else [1.0]
        best = worthwhile_choice(times)
        form, pool = list(pools.items())[best]
        threads = threads or self._fewest_threads(pool.model)
        return pool.model, Outcome(form, threads, times[0] / times[best], disagreed)

    def _fewest_threads(self, model: Model) -> int:
        """The fewest threads that are nearly as fast as any number."""
        counts = sorted({min(count, host.usable_cores()) for count in (1, 2, 4, 8)})
        times = time_pools([self.start(model, count) for count in counts])
        return next(n for n, taken in zip(counts, times, strict=True) if taken <= min(times) * WORTHWHILE)


def fingerprint(data: bytes, *key: object) -> str:
    """A name for something that holds only for this data, this key and this kind of processor."""
    digest = hashlib.sha256(data)
    digest.update(repr((processor(), key)).encode())
    return digest.hexdigest()[:32]


def processor() -> list[str]:
    """The CPU's name, and its features, which a virtual machine may hide."""
    processor = [platform.machine(), llvmlite.binding.get_host_cpu_name()]
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        processor.append(llvmlite.binding.get_host_cpu_features().flatten())
    return processor
