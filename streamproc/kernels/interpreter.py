"""The kernel that runs a program's calls, and the tables that it reads. All their fields are int64."""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamproc.kernels.compiler import address_of
from streamproc.kernels.unknowns import OPERATIONS, Steps, operand
from streamproc.kernels.vector import Variable, Vec, call, full, load, loop, stack, store, when, where
from streamproc.kernels.views import Strides

# A run keeps its numbers in slots. First come the buffers that a view can lie in: plain addresses (so 0), the
# thread's scratch, and the arrays of the request. The rest are for unknowns.
ABSOLUTE, SCRATCH, FIRST_ARRAY = range(3)
FIRST_UNKNOWN = FIRST_ARRAY + 6
MAX_SLOTS = 320
MAX_WORDS = 20  # in the arguments of one call

DONE, MAYBE_UNSAFE, OTHER_STRIDES = range(3)  # what a run returns


class Word(NamedTuple):
    """A kernel's argument: buffer address + offset + advance * strip, capped at `limit` times the strips."""

    offset: int  # may be an unknown
    advance: int = 0
    buffer: int = ABSOLUTE
    limit: int = 2**53  # above any address


class Call(NamedTuple):
    kernel: int  # its address
    strips: int  # may be an unknown
    words: Sequence[Word]


_STEP, _WORD, _ARRAY = 5, 5, 4  # the fields of a step, of a word, and of an array: its axes and their strides
_CALL = 4 + _WORD * MAX_WORDS
_HEADER = 5


def encode_program(strides: Strides, steps: Steps, first: Sequence[Call], each: Sequence[Call]) -> bytes:
    """How many there are of each part, and then the parts. `first` run once, and `each` for every strip."""
    if FIRST_UNKNOWN + steps.given + len(steps.slots) > MAX_SLOTS:
        raise OverflowError("the program has more steps than the interpreter has slots")
    fields = [len(strides), steps.given, len(steps.slots), len(first), len(each)]
    fields += chain.from_iterable((len(array), *array, 0, 0, 0)[:_ARRAY] for array in strides)
    fields += chain.from_iterable((operation, *a, *b) for operation, a, b in steps.slots)
    for kernel, strips, words in [*first, *each]:
        fields += kernel, *operand(strips), len(words)
        fields += chain.from_iterable((*operand(offset), *rest) for offset, *rest in words)
        fields += [0] * _WORD * (MAX_WORDS - len(words))
    return struct.pack(f"{len(fields)}q", *fields)


# A band is: the first strip, the one to stop at, and how many to do in each call; the scratch; whether to
# check the arrays; and the value of each unknown that is given.
_BAND = 5
encode_band = [struct.Struct(f"{_BAND + given}q").pack for given in range(7)]

Request = tuple[bytes, bytes, tuple[Any, ...], tuple[Any, ...]]  # a program, a band, the outputs, the inputs

# Where CPython keeps a tuple's length and items, and the contents of a `bytes`.
_LENGTH, _ITEMS, _CONTENTS = object.__basicsize__, tuple.__basicsize__, bytes.__basicsize__ - 1
# Where NumPy 2's binary interface keeps the fields of an array (PyArrayObject) and of its dtype.
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = (object.__basicsize__ + 8 * n for n in range(7))
_ITEM_SIZE = object.__basicsize__ + 24
_WRITEABLE = 0x400


@cache
def interpreter() -> Callable[[Request], int]:
    """Runs a request without the GIL, and returns `DONE`.

    If an array's strides differ from the plan's, it runs nothing and returns `OTHER_STRIDES`. If an output is
    read-only or may overlap an input, it runs nothing and returns `MAYBE_UNSAFE`. Making these checks in
    NumPy would take as long as flipping a small frame.
    """
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object)(address_of("interpreter", _interpret))


def _word(address: Vec, n: Vec | int = 0) -> Vec:
    return load(address + 8 * n, np.int64)


def _words(address: Vec, count: int) -> list[Vec]:
    return [_word(address, n) for n in range(count)]


def _items(sequence: Vec) -> Iterator[Vec]:
    for n in loop(_word(sequence + _LENGTH)):
        yield _word(sequence + _ITEMS, n)


def _interpret(request: Vec) -> Vec:
    program, band, outputs, inputs = _words(request + _ITEMS, 4)
    program, band = program + _CONTENTS, band + _CONTENTS
    arrays, given, steps, first_calls, strip_calls = _words(program, _HEADER)
    first, stop, together, scratch, checked = _words(band, _BAND)
    strides = program + 8 * _HEADER
    arithmetic = strides + 8 * _ARRAY * arrays
    calls = arithmetic + 8 * _STEP * steps

    slots, zero = stack(8 * MAX_SLOTS), full(1, 0, np.int64)
    store(slots + 8 * ABSOLUTE, zero)
    store(slots + 8 * SCRATCH, scratch)
    verdict, written = Variable(zero), _word(outputs + _LENGTH)
    with when(checked > 0):
        verdict.set(_check_outputs(outputs, inputs))
    for n in loop(written + _word(inputs + _LENGTH)):
        array = _word(where(n < written, outputs, inputs - 8 * written) + _ITEMS, n)
        store(slots + 8 * (FIRST_ARRAY + n), _word(array + _DATA))
        for axis in loop(where((checked > 0) & (n < arrays), _word(strides, _ARRAY * n.min(arrays - 1)), 0)):
            difference = _word(_word(array + _STRIDES), axis) ^ _word(strides, _ARRAY * n + 1 + axis)
            verdict.set(where(difference.view(np.uint64) > 0, zero + OTHER_STRIDES, verdict.get()))
    with when(verdict.get() < 1):
        for n in loop(given):
            store(slots + 8 * (FIRST_UNKNOWN + n), _word(band, _BAND + n))
        for n in loop(steps):
            store(slots + 8 * (FIRST_UNKNOWN + given + n), _step(arithmetic + 8 * _STEP * n, slots))
        for done in loop(stop - first, together):
            skipped = where(done > 0, first_calls, 0)
            for n in loop(first_calls + strip_calls - skipped):
                strip = where(skipped + n < first_calls, zero, first + done)
                _call(calls + 8 * _CALL * (skipped + n), slots, strip, together)
    return verdict.get()


def _operand(encoded: Vec, slots: Vec) -> Vec:
    return _word(slots, _word(encoded)) + _word(encoded, 1)


def _step(encoded: Vec, slots: Vec) -> Vec:
    """Evaluate one step. It computes every operation and selects one, which is faster than branching."""
    wanted, a, b = _word(encoded), _operand(encoded + 8, slots), _operand(encoded + 24, slots)
    result = a
    for number, operation in enumerate(OPERATIONS):
        result = where(wanted < number, result, a.min(b) if operation is min else operation(a, b))
    return result


def _call(encoded: Vec, slots: Vec, strip: Vec, together: Vec) -> None:
    arguments = stack(8 * MAX_WORDS)
    with when(strip < _operand(encoded + 8, slots)):
        for n in loop(_word(encoded, 3)):
            word = encoded + 8 * (4 + _WORD * n)
            advance, buffer, limit = _words(word + 16, 3)
            value = _word(slots, buffer) + _operand(word, slots) + advance * strip
            store(arguments + 8 * n, value.min(limit * together))
        call(_word(encoded), arguments)


def _axes(array: Vec) -> Vec:
    return load(array + _NDIM, np.int32).astype(np.int64)


def _check_outputs(outputs: Vec, inputs: Vec) -> Vec:
    doubt, yes = Variable(full(1, DONE, np.int64)), full(1, MAYBE_UNSAFE, np.int64)
    for output in _items(outputs):
        doubt.set(where(load(output + _FLAGS, np.int32) & _WRITEABLE < 1, yes, doubt.get()))
        start, stop = _bounds(output)
        for other in _items(inputs):
            other_start, other_stop = _bounds(other)
            doubt.set(where(start.max(other_start) < stop.min(other_stop), yes, doubt.get()))
    return doubt.get()


def _bounds(array: Vec) -> tuple[Vec, Vec]:
    """The first address of an array's elements, and one past the last."""
    item = _word(_word(array + _DTYPE) + _ITEM_SIZE)
    start, stop = Variable(_word(array + _DATA)), Variable(_word(array + _DATA) + item)
    for axis in loop(_axes(array)):
        reach = (_word(_word(array + _SHAPE), axis) - 1) * _word(_word(array + _STRIDES), axis)
        start.set(start.get() + reach.min(0))
        stop.set(stop.get() + reach.max(0))
    return start.get(), stop.get()
