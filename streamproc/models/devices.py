"""Chooses the device that a model runs on. Classifiers with the same options share one pool of runners."""

import os
import threading
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import cast

from streamproc import host
from streamproc.errors import ArgumentError, ModelError, choose
from streamproc.models.model import Model
from streamproc.models.optimize import default_pool, forced_pool, forced_weights, optimized_pool
from streamproc.models.pool import RunnerPool, cpu_pool
from streamproc.models.trials import race

DEVICES = ("cpu", "gpu", "auto")

_MAX_THREADS = 256
_USUAL_THREADS = 4  # a classifier's layers are too small to keep more threads busy


class _Unset(int):
    """The default of `optimize`. It acts as False for a user's model, and prints as False in the signature.

    It must differ from False, because a built-in model may use int8 weights unless the caller passes False.
    """

    def __repr__(self) -> str:
        return "False"


UNSET = cast(bool, _Unset())


@dataclass(frozen=True)
class Placement:
    """ImageClassifier's arguments that say where to run, checked."""

    device: str
    threads: int | None
    optimize: bool | None  # None if it was left unset
    delegate: str | None
    delegate_options: tuple[tuple[str, str], ...]

    @classmethod
    def checked(
        cls, device: object, threads: object, optimize: object, delegate: object, options: object
    ) -> "Placement":
        device = choose("device", device, DEVICES)
        count = int(threads) if isinstance(threads, Integral) else 0
        if threads is not None and not 1 <= count <= _MAX_THREADS:
            raise ArgumentError(f"threads must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}")
        if isinstance(optimize, _Unset):
            optimize = None
        if not isinstance(optimize, bool | None):
            raise ArgumentError(f"optimize must be True or False, not {optimize!r}")
        if not isinstance(delegate, str | os.PathLike | None):
            raise ArgumentError(f"delegate must be the path of a library, not {delegate!r}")
        if not isinstance(options, Mapping | None) or (options and not delegate):
            raise ArgumentError("delegate_options must be a mapping, given along with delegate")
        if delegate and (device != "cpu" or optimize):
            raise ArgumentError("a delegate decides where the model runs: leave out device and optimize")
        pairs = sorted(
            (str(k), str(v).lower() if isinstance(v, bool) else str(v)) for k, v in (options or {}).items()
        )
        if not count and not optimize:  # optimize finds the best count for itself
            count = usual_threads()
        return cls(device, count or None, optimize, os.fspath(delegate) if delegate else None, tuple(pairs))


def usual_threads() -> int:
    return min(_USUAL_THREADS, host.usable_cores())


_pools: "weakref.WeakValueDictionary[Hashable, RunnerPool]" = weakref.WeakValueDictionary()
_starting = threading.RLock()  # a function that is the model may make a classifier of its own


def shared_pool(model: Model, where: Placement) -> RunnerPool:
    """The pool for this model and placement. It is freed when no classifier uses it any more."""
    if where.optimize is None and (where.device == "gpu" or not model.built_in):
        where = replace(where, optimize=False)
    if where.device == "gpu":
        where = replace(where, threads=None)
    weights = forced_weights() if model.built_in and where.optimize is not False else None
    key = weakref.ref(model), where, weights
    with _starting:
        if (pool := _pools.get(key)) is None:
            pool = _pools[key] = _start(model, where, weights)
        return pool


def _start(model: Model, where: Placement, weights: str | None) -> RunnerPool:
    threads = where.threads or usual_threads()
    if where.delegate:
        return model.on_delegate(threads, where.delegate, dict(where.delegate_options))
    if where.device == "gpu":
        return model.on_gpu(bool(where.optimize))
    if own := model.own_pool():
        return own
    if weights:
        cpu = forced_pool(model, threads, weights)
    elif where.optimize:
        cpu = optimized_pool(model, where.threads)
    else:
        cpu = default_pool(model, threads) if where.optimize is None else cpu_pool(model, threads)
    if where.device == "cpu":
        return cpu
    try:
        gpu = model.on_gpu(bool(where.optimize))
    except ModelError as error:
        cpu.runs_on += f" (auto: {error})"
        return cpu
    on_cpu, on_gpu = race([cpu, gpu])
    faster = gpu if on_gpu < on_cpu else cpu
    faster.runs_on += f" (auto: {on_cpu * 1e3:.3g} ms on the CPU, {on_gpu * 1e3:.3g} ms on the GPU)"
    return faster
