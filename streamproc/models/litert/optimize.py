"""`optimize=True`: the fastest form of a model on this machine that still gives its answers."""

import hashlib
import json
import logging
import platform
from contextlib import suppress

import ai_edge_litert
import llvmlite.binding

from streamproc import host
from streamproc.errors import ModelError
from streamproc.models import cache
from streamproc.models.litert.cpu import cpu_pool
from streamproc.models.litert.file import ModelFile
from streamproc.models.litert.rewrite import FORMS, rewrite
from streamproc.models.pool import RunnerPool
from streamproc.models.trials import agree, race

log = logging.getLogger(__name__)

ORIGINAL = "original"
_EDITION = 1  # raise it whenever the forms or the trial change, so that cached choices are made again
_WORTHWHILE = 1.1  # how much faster another form, or more threads, must be


def optimized_pool(model: ModelFile, threads: int | None) -> RunnerPool:
    """With no `threads` given, the count is chosen as well."""
    name = _cache_name(model, threads)
    if (path := cache.find(name)) is not None:
        with suppress(OSError, ValueError, TypeError, KeyError, ArithmeticError, ModelError):  # damaged
            return _pool(model, **json.loads(path.read_bytes()))
    log.info("%s: timing its forms on this machine, once", model.path.name)
    form, count, gain = _choose(model, threads)
    cache.store(name, json.dumps({"form": form, "threads": count, "gain": gain}).encode())
    return _pool(model, form, count, gain)


def _pool(model: ModelFile, form: str, threads: int, gain: float) -> RunnerPool:
    data = None if form == ORIGINAL else rewrite(model.data, form)
    outcome = f"rewritten as {form}, {gain:.1f} times as fast" if data else "no faster form found"
    pool = cpu_pool(model, threads, data, f", optimised: {outcome}")
    log.info("%s runs on %s", model.path.name, pool.runs_on)
    return pool


def _choose(model: ModelFile, threads: int | None) -> tuple[str, int, float]:
    """The form, the threads, and how many times as fast that form is as the original."""
    original = cpu_pool(model, threads or 1)
    forms = {ORIGINAL: (model.data, original)}
    for form in FORMS:
        if data := rewrite(model.data, form):
            with suppress(ModelError):  # LiteRT has no kernel for some operator in this type
                pool = cpu_pool(model, original.threads, data)
                if agree(original, pool):
                    forms[form] = data, pool
    times = race([pool for _, pool in forms.values()])
    best = times.index(min(times)) if times[0] > min(times) * _WORTHWHILE else 0
    form = list(forms)[best]
    if threads is None:
        counts = sorted({min(count, host.usable_cores()) for count in (1, 2, 4, 8)})
        threads = counts[_fewest(race([cpu_pool(model, n, forms[form][0]) for n in counts]))]
    return form, threads, times[0] / times[best]


def _fewest(times: list[float]) -> int:
    """The fewest threads that no more clearly beat."""
    return next(index for index, taken in enumerate(times) if taken <= min(times) * _WORTHWHILE)


def _cache_name(model: ModelFile, threads: int | None) -> str:
    """A choice holds for one model, processor and runtime."""
    processor = platform.machine(), llvmlite.binding.get_host_cpu_name(), host.usable_cores()
    digest = hashlib.sha256(model.data)
    digest.update(repr((_EDITION, ai_edge_litert.__version__, processor, threads)).encode())
    return f"optimized-{digest.hexdigest()[:32]}.json"
