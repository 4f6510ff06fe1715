"""Compares ways to run one model: which is fastest, and whether they give the same answers."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamproc.errors import ModelError
from streamproc.models.activations import sigmoid, softmax
from streamproc.models.pool import Placement, RunnerPool
from streamproc.models.preparation import probe_inputs
from streamproc.ops.base import Array

_ROUNDS, _TIME_LIMIT_S = 15, 1.0
WORTHWHILE = 1.1  # how much faster another form or backend, or more threads, must be
MAX_GAP = 0.02  # between a float model's score on two backends
# The share of the probability that may move to other classes. Between the forms of a uint8 MobileNet,
# rounding moves under 0.1 of it; a float form that lacks its clamps moves over 0.9.
_MAY_MOVE = 0.2
# With int8 weights throughout, ResNet-18 moves 0.027 of it, and its logits by 0.044 of their spread. On real
# pictures its largest change in a score is then 0.02 on average. MobileNetV1 0.25 has 0.09, 0.067 and 0.05.
_FLOAT_MAY_MOVE, _LOGITS_MAY_MOVE = 0.03, 0.05

# The CPU time of the calling thread. Windows counts that only in steps of 16 ms.
cpu_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


def time_pools(pools: Sequence[RunnerPool], clock: Callable[[], float] = time.perf_counter) -> list[float]:
    """Each pool's best time for one picture, in seconds. They take turns, so other load affects them all."""
    picture = next(probe_inputs(pools[0].model))
    times: list[list[float]] = [[] for _ in pools]
    deadline = time.perf_counter() + _TIME_LIMIT_S
    for done in range(_ROUNDS):
        if done >= 3 and time.perf_counter() > deadline:
            break
        for pool, taken in zip(pools, times, strict=True):
            for _ in range(2):  # the first run wakes its threads and refills the caches
                start = clock()
                pool.run(lambda tensor: np.copyto(tensor, picture))
            taken.append(max(clock() - start, 1e-9))
    return list(map(min, times))


def worthwhile_choice(times: Sequence[float]) -> int:
    """The index of the fastest, or 0 unless that is clearly faster than the first."""
    return times.index(min(times)) if times[0] > min(times) * WORTHWHILE else 0


def time_once(pool: RunnerPool) -> float:
    """The CPU time of one run, in seconds."""
    start = cpu_clock()
    pool.run(lambda tensor: tensor.fill(0))
    return cpu_clock() - start


def check_answers(reference: RunnerPool, other: RunnerPool, placement: Placement) -> None:
    """Raise ModelError unless another backend gives the reference's answers for the test pictures."""
    try:
        agrees = reference.shapes == other.shapes and _same_answers(reference, other, placement)
    except ValueError:
        raise ModelError(f"its outputs vary in size, so {other.runtime} cannot be checked") from None
    if not agrees and placement.device == "cpu":
        raise ModelError(f"its answers with {other.runtime} differ from those with {reference.runtime}")
    if not agrees:
        raise ModelError(f"its answers on {other.runs_on} differ from the CPU's: use device cpu")


def _same_answers(reference: RunnerPool, other: RunnerPool, placement: Placement) -> bool:
    if placement.allows_int8(reference.model) or (reference.model.quantized and placement.optimize):
        return agree(reference, other)
    pairs = list(zip(reference.probed, other.probed, strict=True))
    is_detector = any(sum(side > 1 for side in shape) > 1 for shape in reference.shapes)
    if is_detector:
        return all(np.all(np.abs(a - b) <= MAX_GAP + np.abs(a) / 1000) for a, b in pairs)
    # Scores alone would say little about an embedding, so each output must also stay near its own length.
    return all(np.abs(a - b).max() <= MAX_GAP for a, b in _probabilities(reference, other)) and all(
        np.linalg.norm(a - b) <= MAX_GAP * np.linalg.norm(a) + 1e-6 for a, b in pairs
    )


def agree(reference: RunnerPool, other: RunnerPool) -> bool:
    """Whether two forms of a quantised model differ by no more than their rounding explains."""
    return all(np.abs(a - b).sum() <= _MAY_MOVE * (a + b).sum() for a, b in _probabilities(reference, other))


def agree_closely(reference: RunnerPool, other: RunnerPool) -> bool:
    """Whether a float model keeps its answers with int8 weights.

    Logits are compared too, since a model may be so sure of the test pictures that its scores hide a change.
    """
    moved = (np.abs(a - b).sum(axis=1).mean() / 2 for a, b in _probabilities(reference, other))
    logits = (map(_logits, pair) for pair in zip(reference.probed, other.probed, strict=True))
    return all(share <= _FLOAT_MAY_MOVE for share in moved) and all(
        np.linalg.norm(a - b) <= _LOGITS_MAY_MOVE * np.linalg.norm(a) for a, b in logits
    )


def _logits(rows: Array) -> Array:
    """Each row as logits with a mean of 0, since adding a constant to all logits changes nothing."""
    if rows.shape[1] == 1:
        rows = np.hstack([rows, 1 - rows if _are_probabilities(rows) else -rows])
    if _are_probabilities(rows):
        rows = np.log(np.maximum(rows, 1e-30))
    return np.asarray(rows - rows.mean(axis=1, keepdims=True))


def _are_probabilities(rows: Array) -> bool:
    return bool(rows.min() >= 0 and rows.max() <= 1)


def _probabilities(reference: RunnerPool, other: RunnerPool) -> Iterator[tuple[Array, Array]]:
    """Each head's scores for the test pictures, from one pool and from the other."""
    for a, b in zip(reference.probed, other.probed, strict=True):
        if not _are_probabilities(a):
            a, b = (np.apply_along_axis(softmax if a.shape[1] > 1 else sigmoid, 1, rows) for rows in (a, b))
        yield a, b
