"""Arithmetic on unknowns, as the interpreter does it, against Python's on ints."""

import operator
import random

import numpy as np
import pytest

from streamproc.kernels.interpreter import FIRST_ARRAY
from streamproc.kernels.program import Program
from streamproc.kernels.unknowns import above, bounds, larger, smaller
from streamproc.kernels.vector import store
from streamproc.kernels.views import View

OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (lambda a, b: a * (b % 8),) * 2,
    (lambda a, b: a // 4 - 3 * b,) * 2,
    (smaller, min),
    (larger, max),
    (above, operator.gt),
]


def write(target, number):
    store(target.address, number)


@pytest.mark.parametrize("seed", range(10))
def test_a_run_gives_what_ints_would_and_keeps_within_the_bounds(seed):
    rng, program = random.Random(seed), Program()
    ranges = [(0, 100), (-50, 7), (3, 3)]
    numbers = [*(program.unknown(*ends) for ends in ranges), -9, 1]
    recipe = [(rng.choice(OPERATIONS), rng.randrange(n), rng.randrange(n)) for n in range(5, 35)]
    for (operation, _), a, b in recipe:
        numbers.append(operation(numbers[a], numbers[b]))
    for n, number in enumerate(numbers):
        with program.only_if(above(numbers[0], 10)):
            program.add(write, View(FIRST_ARRAY, 8 * n, 0, 8), number)
    for _ in range(30):
        given = tuple(rng.randint(*ends) for ends in ranges)
        expected, found = [*given, -9, 1], np.zeros(len(numbers), np.int64)
        for (_, operation), a, b in recipe:
            expected.append(operation(expected[a], expected[b]))
        program.run((found,), (), given=given)
        assert found.tolist() == [value * (given[0] > 10) for value in expected]
        for (low, high), value in zip(map(bounds, numbers), expected, strict=True):
            assert low <= value <= high


def test_a_plan_cannot_branch_on_an_unknown():
    number = Program().unknown(0, 9)
    for branch in (bool, lambda n: n == 3, lambda n: (n, 1) != (2, 1), lambda n: n < 3):
        with pytest.raises(TypeError):
            branch(number)
