"""The table of backends, and the choice among them. Classifiers, detectors and embedders all start here.

A backend is a module with one function, `start(model: Model, placement: Placement) -> RunnerPool`.
It raises ModelError if it cannot run the model there. It is imported only when a model needs it.
"""

import importlib
import threading
import weakref
from collections.abc import Hashable
from dataclasses import replace
from importlib.util import find_spec
from typing import NamedTuple

from streamproc.errors import ModelError
from streamproc.models.model import Model
from streamproc.models.pool import Placement, RunnerPool
from streamproc.models.trials import check_scores, time_pools


class Backend(NamedTuple):
    module: str
    formats: tuple[str, ...]
    devices: tuple[str, ...]  # a backend with none is used only when a placement names it
    needs: str | None = None  # the backend is skipped unless this library is installed


# The first backend for a format is its reference. Any other must give the same scores, and be faster.
BACKENDS = {
    "litert": Backend("streamproc.models.litert.cpu", ("tflite",), ("cpu",)),
    "litert-gpu": Backend("streamproc.models.litert.gpu", ("tflite",), ("gpu",)),
    "delegate": Backend("streamproc.models.litert.delegate", ("tflite",), ()),
    "onnxruntime": Backend("streamproc.models.onnx.cpu", ("onnx",), ("cpu",)),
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
    """The first candidate must start. If a later one cannot, `runs_on` says why."""
    first, *others = _candidates(model, placement)
    pools, notes = {first: _start(model, first)}, []
    for other in others:
        try:
            pools[other] = _start(model, other)
        except ModelError as error:
            notes.append(str(error))
    best = pools[first]
    if len(pools) > 1:
        times = dict(zip(pools, time_pools(list(pools.values())), strict=True))
        best = pools[min(times, key=times.__getitem__)]
        notes += [f"{times[p] * 1e3:.3g} ms on the {p.device.upper()} with {p.backend}" for p in pools]
    if notes:
        best.runs_on += f" (auto: {', '.join(notes)})"
    return best


def _candidates(model: Model, placement: Placement) -> list[Placement]:
    """Each installed backend and device that could serve this placement, in the order of the table."""
    offered = [placement]
    if not placement.backend:
        offered = [
            replace(placement, backend=name, device=device)
            for name, backend in BACKENDS.items()
            for device in backend.devices
            if placement.device in (device, "auto") and (not backend.needs or find_spec(backend.needs))
        ]
    if able := [each for each in offered if model.format in BACKENDS[each.backend].formats]:
        return able
    formats = " or ".join(sorted({f".{f}" for each in offered for f in BACKENDS[each.backend].formats}))
    target = placement.backend or placement.device.upper()
    if not formats:
        raise ModelError(f"no backend for the {target} is installed")
    raise ModelError(f"only a {formats} model can run on the {target}")


def _start(model: Model, placement: Placement) -> RunnerPool:
    backend = BACKENDS[placement.backend]
    pool: RunnerPool = importlib.import_module(backend.module).start(model, placement)
    reference = next(name for name, each in BACKENDS.items() if model.format in each.formats)
    if backend.devices and placement.backend != reference:
        check_scores(_start(model, Placement(backend=reference)), pool, placement.device)
    return pool
