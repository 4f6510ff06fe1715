"""Numbers that a plan calculates with before they are known, such as the corner of a moving region.

An `Unknown` stands in for an int. Arithmetic on it is recorded as steps, which the interpreter works through
at the start of each run. So one function plans for a fixed rectangle, given ints, and for every rectangle
at once, given unknowns. Each carries the range that it can lie in, from which scratch is sized.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add, mul, rshift, sub
from typing import Any, NamedTuple, NoReturn, cast

OPERATIONS: tuple[Callable[[Any, Any], Any], ...] = (add, sub, mul, rshift, min)
ZERO = 0  # the slot that holds 0


class Operand(NamedTuple):
    """The value in one of the interpreter's slots, plus a constant."""

    slot: int
    constant: int


class Steps:
    """The arithmetic of one program. Each number given to a run has a slot, and then each result."""

    def __init__(self, first_slot: int) -> None:
        self._first_slot = first_slot
        self.given = 0
        self.slots: dict[tuple[int, Operand, Operand], int] = {}

    def unknown(self, low: int, high: int) -> int:
        """The next number that a run is given. Ask for all of them before any arithmetic."""
        self.given += 1
        return within(Unknown(self, Operand(self._first_slot + self.given - 1, 0), low, high), low, high)

    def result(self, operation: Callable[[Any, Any], Any], first: Operand, second: Operand) -> Operand:
        free = self._first_slot + self.given + len(self.slots)
        return Operand(self.slots.setdefault((OPERATIONS.index(operation), first, second), free), 0)


@dataclass(frozen=True, eq=False)
class Unknown:
    steps: Steps
    operand: Operand
    low: int
    high: int

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Unknown):
            return _apply(add, self, other)
        slot, constant = self.operand
        return Unknown(self.steps, Operand(slot, constant + other), self.low + other, self.high + other)

    def __sub__(self, other: Any) -> Any:
        return _apply(sub, self, other) if isinstance(other, Unknown) else self + -other

    def __rsub__(self, other: int) -> Any:
        return _apply(sub, other, self)

    def __neg__(self) -> Any:
        return 0 - self

    def __mul__(self, other: Any) -> Any:
        return self if bounds(other) == (1, 1) else _apply(mul, self, other)

    def __floordiv__(self, divisor: int) -> Any:
        if divisor.bit_count() != 1:
            raise ValueError(f"an unknown can be divided only by a power of two, not by {divisor}")
        return self if divisor == 1 else _apply(rshift, self, divisor.bit_length() - 1)

    def __mod__(self, divisor: int) -> Any:
        return 0 if divisor == 1 else within(self - self // divisor * divisor, 0, divisor - 1)

    def __bool__(self, *_: object) -> NoReturn:
        raise TypeError("an unknown has no value until the program runs: use `above` and `Program.only_if`")

    __eq__ = __bool__
    __hash__ = object.__hash__
    __radd__, __rmul__ = __add__, __mul__


def _apply(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Record an operation. Its range comes from its operands' bounds. A result that cannot vary is an int."""
    ends = [operation(a, b) for a in bounds(first) for b in bounds(second)]
    if min(ends) == max(ends):
        return ends[0]
    steps = first.steps if isinstance(first, Unknown) else second.steps
    return Unknown(steps, steps.result(operation, operand(first), operand(second)), min(ends), max(ends))


def operand(number: Any) -> Operand:
    return number.operand if isinstance(number, Unknown) else Operand(ZERO, number)


def bounds(number: Any) -> tuple[int, int]:
    """The least and the most that it can be."""
    return (number.low, number.high) if isinstance(number, Unknown) else (number, number)


def within(number: Any, low: int, high: int) -> int:
    """The same number, which the caller knows to lie in this range."""
    if not isinstance(number, Unknown):
        return cast(int, number)
    low, high = max(low, number.low), min(high, number.high)
    return low if low == high else cast(int, Unknown(number.steps, number.operand, low, high))


def smaller(first: int, second: int) -> int:
    if bounds(first)[1] <= bounds(second)[0]:
        return first
    return second if bounds(second)[1] <= bounds(first)[0] else cast(int, _apply(min, first, second))


def larger(first: int, second: int) -> int:
    return -smaller(-first, -second)


def above(first: int, second: int) -> int:
    """`first > second`, as 1 or 0."""
    return larger(smaller(first - second, 1), 0)
