"""The table of backends, and the choice among them. Classifiers, detectors and embedders all start here.

A backend is a module with one function, `start(model: Model, placement: Placement) -> RunnerPool`.
It raises ModelError if it cannot run the model there. It is imported only when a model needs it.
"""

import importlib
import json
import logging
import threading
import weakref
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from streamproc.errors import ModelError
from streamproc.models import cache
from streamproc.models.model import Model
from streamproc.models.optimize import fingerprint
from streamproc.models.pool import Placement, RunnerPool
from streamproc.models.trials import check_answers, cpu_clock, time_once, time_pools, worthwhile_choice

log = logging.getLogger(__name__)

_EDITION = 2  # raise it whenever a backend or the trial changes, so that cached choices are made again
_QUICK_S = 0.001  # a model that runs in less has too little to gain from loading a second runtime


class Backend(NamedTuple):
    module: str
    formats: tuple[str, ...]
    devices: tuple[str, ...]  # a backend with none is used only when a placement names it
    needs: str = "numpy"  # the backend is skipped unless this library is installed


# The first backend for a format is its reference. Any other must give the same scores, and be faster.
BACKENDS = {
    "litert": Backend("streamproc.models.litert.cpu", ("tflite",), ("cpu",), "ai_edge_litert"),
    "litert-gpu": Backend("streamproc.models.litert.gpu", ("tflite",), ("gpu",)),
    "delegate": Backend("streamproc.models.litert.delegate", ("tflite",), ()),
    "onnxruntime": Backend("streamproc.models.onnx.session", ("onnx",), ("cpu", "gpu"), "onnxruntime"),
    "openvino": Backend(
        "streamproc.models.openvino.backend", ("tflite", "onnx"), ("cpu", "gpu", "npu"), "openvino"
    ),
    "python": Backend("streamproc.models.function", ("python",), ("cpu",)),
}
DEVICES = (*dict.fromkeys(device for backend in BACKENDS.values() for device in backend.devices), "auto")

_pools: "weakref.WeakValueDictionary[Hashable, RunnerPool]" = weakref.WeakValueDictionary()
_starting = threading.RLock()  # a model that is written in Python may start other models


def shared_pool(model: Model, placement: Placement) -> RunnerPool:
    """The pool for this model and placement. It is freed when nothing uses it any more."""
    placement = placement.for_model(model)
    key = weakref.ref(model), placement
    with _starting:
        if (pool := _pools.get(key)) is None:
            pool = _pools[key] = _fastest(model, placement)
        return pool


def _fastest(model: Model, placement: Placement) -> RunnerPool:
    """The CPU must start if it is a candidate. If another device cannot, `runs_on` says why."""
    candidates = _candidates(model, placement)
    on_cpu = [each for each in candidates if each.device == "cpu"]
    pools, notes = _start_each(model, [each for each in candidates if each not in on_cpu])
    if on_cpu:
        pools = {on_cpu[0]: _fastest_on_cpu(model, on_cpu), **pools}
    if not pools:
        raise ModelError("; ".join(notes))
    best, *others = pools.values()
    if others:
        times = time_pools([best, *others])
        best = [best, *others][times.index(min(times))]
        notes += map(_timing, pools.values(), pools, times)
    return _with_notes(best, notes if placement.device == "auto" or others else [])


def _fastest_on_cpu(model: Model, candidates: list[Placement]) -> RunnerPool:
    """The choice is cached, so that later starts neither time the backends nor import one that lost."""
    if len(candidates) == 1:
        return _start(model, candidates[0])
    by_name, reference = {each.backend: each for each in candidates}, candidates[0]
    dates = [library.stat().st_mtime for name in by_name if (library := _library(name))]  # when installed
    key = _EDITION, dates, model.shape, reference.optimize, reference.weights
    file, choice = f"backend-{fingerprint(model.data, *key)}.json", None
    if path := cache.find(file):
        with suppress(OSError, ValueError, TypeError, KeyError):  # the file is damaged
            stored = json.loads(path.read_bytes())
            choice = by_name[stored["backend"]].backend, [*map(str, stored["notes"])]
    name, notes = choice or _try_on_cpu(model, candidates)
    if notes and not choice:
        with suppress(ModelError):  # with nowhere to write, they are timed again next time
            cache.store(file, json.dumps({"backend": name, "notes": notes}).encode())
    try:
        return _with_notes(_start(model, by_name[name], check=False), notes)
    except ModelError as error:
        if name == reference.backend:
            raise
        return _with_notes(_start(model, reference), [str(error)])


def _try_on_cpu(model: Model, candidates: list[Placement]) -> tuple[str, list[str]]:
    """The best backend, and notes on all. CPU time on one thread is compared, so other load cannot decide."""
    first, *others = (replace(each, threads=1, find_threads=False, on_trial=True) for each in candidates)
    reference = _start(model, first)
    if time_once(reference) < _QUICK_S:
        return first.backend, []
    log.info("%s: finding the fastest runtime on this machine, once", model.name)
    started, notes = _start_each(model, others)
    if not started:
        return first.backend, notes
    pools = {first: reference, **started}
    times = time_pools(list(pools.values()), cpu_clock)
    best = worthwhile_choice(times)
    return list(pools)[best].backend, [*notes, *map(_timing, pools.values(), pools, times)]


def _start_each(model: Model, placements: list[Placement]) -> tuple[dict[Placement, RunnerPool], list[str]]:
    """The pools that start, and the reasons why the others do not."""
    pools, reasons = {}, []
    for placement in placements:
        try:
            pools[placement] = _start(model, placement)
        except ModelError as error:
            reasons.append(str(error))
    return pools, reasons


def _timing(pool: RunnerPool, placement: Placement, seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms on the {placement.device.upper()} with {pool.runtime}"


def _with_notes(pool: RunnerPool, notes: list[str]) -> RunnerPool:
    if notes:
        pool.runs_on += f" (auto: {', '.join(notes)})"
    return pool


def _library(backend: str) -> Path | None:
    """The first file of the library that a backend needs, if that is installed. It is not imported."""
    found = find_spec(BACKENDS[backend].needs)
    return Path(found.origin) if found and found.origin else None


def _candidates(model: Model, placement: Placement) -> list[Placement]:
    """Each installed backend and device that could serve this placement, in the order of the table."""
    offered = [placement]
    if not placement.backend:
        offered = [
            replace(placement, backend=name, device=device)
            for name, backend in BACKENDS.items()
            for device in backend.devices
            if placement.device in (device, "auto") and _library(name)
        ]
    if able := [each for each in offered if model.format in BACKENDS[each.backend].formats]:
        return able
    formats = " or ".join(sorted({f".{f}" for each in offered for f in BACKENDS[each.backend].formats}))
    target = placement.backend or placement.device.upper()
    if not formats:
        raise ModelError(f"the {target} needs the openvino extra: pip install 'streamproc[openvino]'")
    raise ModelError(f"only a {formats} model can run on the {target}")


def _start(model: Model, placement: Placement, check: bool = True) -> RunnerPool:
    backend = BACKENDS[placement.backend]
    pool: RunnerPool = importlib.import_module(backend.module).start(model, placement)
    reference = next(name for name, each in BACKENDS.items() if model.format in each.formats)
    if check and backend.devices and (placement.backend, placement.device) != (reference, "cpu"):
        check_answers(_start(model, Placement(backend=reference)), pool, placement)
    return pool
