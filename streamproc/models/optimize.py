"""Finds the fastest form of a model (such as int8 or float) on this machine that gives the same answers."""

import hashlib
import json
import logging
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import llvmlite.binding

from streamproc import host
from streamproc.errors import ModelError, choose
from streamproc.models import cache
from streamproc.models.model import INT8_WEIGHTS, Model
from streamproc.models.pool import RunnerPool, cpu_pool
from streamproc.models.trials import agree, agree_closely, cpu_clock, race

log = logging.getLogger(__name__)

ORIGINAL = "original"
WEIGHTS_VARIABLE = "STREAMPROC_WEIGHTS"
_EDITION = 3  # raise it whenever the forms or the trial change, so that cached choices are made again
_WORTHWHILE = 1.1  # how much faster another form, or more threads, must be


class _Outcome(NamedTuple):
    """What a trial found, as it is cached."""

    form: str
    threads: int
    gain: float  # how many times as fast as the original that form is
    disagreed: bool = False  # whether some form was discarded for its answers


def forced_weights() -> str | None:
    """The weights that the environment demands of built-in models: "int8", "float" or None."""
    value = os.environ.get(WEIGHTS_VARIABLE)
    return choose(WEIGHTS_VARIABLE, value, ("int8", "float")) if value else None


def forced_pool(model: Model, threads: int, weights: str) -> RunnerPool:
    form = INT8_WEIGHTS if weights == "int8" else ORIGINAL
    return cpu_pool(_in_form(model, form), threads, f", {weights} weights (set by {WEIGHTS_VARIABLE})")


def default_pool(model: Model, threads: int) -> RunnerPool:
    """A pool for a built-in model, with int8 weights if they are faster. Their accuracy is already tested."""

    def start(outcome: _Outcome) -> RunnerPool:
        faster = f", int8 weights ({outcome.gain:.1f} times as fast as float here)"
        note = ", float weights (int8 is no faster here)" if outcome.form == ORIGINAL else faster
        return cpu_pool(_in_form(model, outcome.form), threads, note)

    return _with_cached_trial(model, _cache_name(model, b"", model.shape), 1, start)


def optimized_pool(model: Model, threads: int | None) -> RunnerPool:
    """`optimize=True`. With no `threads` given, the count is chosen as well."""

    def start(outcome: _Outcome) -> RunnerPool:
        words = f"rewritten as {outcome.form}, {outcome.gain:.1f} times as fast"
        if outcome.form == ORIGINAL:
            words = "no faster form " + ("gives the same answers" if outcome.disagreed else "found")
        pool = cpu_pool(_in_form(model, outcome.form), outcome.threads, f", optimised: {words}")
        log.info("%s runs on %s", model.name, pool.runs_on)
        return pool

    name = _cache_name(model, model.data, model.shape, threads, host.usable_cores())
    return _with_cached_trial(model, name, threads, start)


def _with_cached_trial(
    model: Model, name: str, threads: int | None, start: Callable[[_Outcome], RunnerPool]
) -> RunnerPool:
    if (path := cache.find(name)) is not None:
        with suppress(OSError, ValueError, TypeError, ArithmeticError, ModelError):  # damaged
            return start(_Outcome(**json.loads(path.read_bytes())))
    log.info("%s: finding the fastest way to run it on this machine, once", model.name)
    outcome = _try_forms(model, threads)
    with suppress(ModelError):  # with nowhere to write, it is timed again next time
        cache.store(name, json.dumps(outcome._asdict()).encode())
    return start(outcome)


def _in_form(model: Model, form: str) -> Model:
    if form == ORIGINAL:
        return model
    if form not in model.forms or not (rewritten := model.in_form(form)):
        raise ModelError(f"it has no {form} form")
    return rewritten


def _try_forms(model: Model, threads: int | None) -> _Outcome:
    """Forms are timed on one thread, in CPU time, so that other work on the machine cannot decide."""
    pools, disagreed = {ORIGINAL: cpu_pool(model, 1)}, False
    for form in model.forms:
        with suppress(ModelError):  # it has no such form, or the runtime lacks one of its operators
            pool = cpu_pool(_in_form(model, form), 1)
            if model.built_in or (agree_closely if form == INT8_WEIGHTS else agree)(pools[ORIGINAL], pool):
                pools[form] = pool
            else:
                disagreed = True
    times = race(list(pools.values()), cpu_clock) if len(pools) > 1 else [1.0]
    best = times.index(min(times)) if times[0] > min(times) * _WORTHWHILE else 0
    form = list(pools)[best]
    if threads is None:
        counts = sorted({min(count, host.usable_cores()) for count in (1, 2, 4, 8)})
        threads = counts[_fewest_threads(race([cpu_pool(pools[form].model, count) for count in counts]))]
    return _Outcome(form, threads, times[0] / times[best], disagreed)


def _fewest_threads(times: list[float]) -> int:
    """The index of the first time that is nearly as good as the best, and so has the fewest threads."""
    return next(index for index, taken in enumerate(times) if taken <= min(times) * _WORTHWHILE)


def _cache_name(model: Model, data: bytes, *more: object) -> str:
    """A name for this runtime and CPU. It covers the CPU's features, which a virtual machine may hide."""
    processor = [platform.machine(), llvmlite.binding.get_host_cpu_name()]
    with suppress(RuntimeError):  # LLVM cannot list them on every system
        processor.append(llvmlite.binding.get_host_cpu_features().flatten())
    digest = hashlib.sha256(data)
    digest.update(repr((_EDITION, model.runtime, processor, more)).encode())
    return f"optimized-{digest.hexdigest()[:32]}.json"
