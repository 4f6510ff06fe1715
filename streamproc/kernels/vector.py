"""A small vector type whose operators emit LLVM IR. Nothing else in the package touches llvmlite.

A kernel is an ordinary function over `Vec`, and runs once, while it is being compiled. So Python's own `if`
and `for` choose and unroll code, and `loop` and `when` are the ones that run with the pixels.

The IR is portable. Each of the few x86 intrinsics has a portable fallback beside it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import DTypeLike


class _Emitter(NamedTuple):
    builder: Any
    x86_bytes: int  # the widest register that the intrinsics may use: 64 with AVX-512, 32 with AVX2, else 0


_emitter: ContextVar[_Emitter] = ContextVar("emitter")

_AVX512_NAMES = {"pmadd.ub.sw": "pmaddubs.w", "pmadd.wd": "pmaddw.d"}

Body = Callable[["Vec"], "Vec | None"]


def trace(module: Any, symbol: str, features: str, body: Body) -> None:
    """Add `body` to a module, as a function of an int64, for a processor with these LLVM `features`."""
    function = ir.Function(module, ir.FunctionType(_type(np.int64), [_type(np.int64)]), symbol)
    builder, argument = ir.IRBuilder(function.append_basic_block()), Vec(function.args[0], np.int64)
    token = _emitter.set(_Emitter(builder, _x86_bytes(features)))
    try:
        result = body(argument)
        builder.ret((argument if result is None else result).value)
    finally:
        _emitter.reset(token)


def _x86_bytes(features: str) -> int:
    present = features.split(",")
    return 64 if "+avx512bw" in present else 32 if "+avx2" in present else 0


def register_bytes(features: str | None = None) -> int:
    """The width of vector to work in, for the kernel being compiled or for a processor with these features.

    Where registers have 16 bytes, a vector is two of them.
    """
    return max(32, _emitter.get().x86_bytes if features is None else _x86_bytes(features))


def _builder() -> Any:
    return _emitter.get().builder


def _type(dtype: DTypeLike, lanes: int = 1) -> Any:
    dtype = np.dtype(dtype)
    lane = ir.FloatType() if dtype.kind == "f" else ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return lane if lanes == 1 else ir.VectorType(lane, lanes)


def _call(name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return _builder().call(cgutils.get_or_insert_function(_builder().module, signature, name), values)


def _is_x86_register(vector: "Vec") -> bool:
    return 32 <= vector.lanes * vector.dtype.itemsize <= _emitter.get().x86_bytes


def _x86(name: str, dtype: DTypeLike, first: "Vec", second: "Vec") -> "Vec":
    """An instruction of AVX2, or its AVX-512 equivalent, on two registers."""
    length = first.lanes * first.dtype.itemsize
    name = f"llvm.x86.avx2.{name}" if length == 32 else f"llvm.x86.avx512.{_AVX512_NAMES.get(name, name)}.512"
    return Vec(
        _call(name, _type(dtype, length // np.dtype(dtype).itemsize), first.value, second.value), dtype
    )


def _operator(integer: str, floating: str = "", signed: str = "") -> Callable[["Vec", "Vec | float"], "Vec"]:
    """A method that emits the instruction, or the `llvm.` function, for its kind of lane."""

    def method(self: "Vec", other: "Vec | float") -> "Vec":
        name = {"f": floating, "i": signed or integer}.get(self.dtype.kind, integer)
        if name.startswith("llvm."):
            return self._function(name, other)
        return Vec(getattr(_builder(), name)(self.value, self._like(other).value), self.dtype)

    return method


class Vec:
    """Lanes of one NumPy type, which wrap as NumPy's do. One lane is a scalar: a count or an address.

    The right operand may be a number or a scalar, and is then repeated in every lane.
    """

    def __init__(self, value: Any, dtype: DTypeLike) -> None:
        self.value, self.dtype = value, np.dtype(dtype)
        self.lanes: int = getattr(value.type, "count", 1)

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__ = _operator("udiv")  # of numbers that are not negative
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr", signed="ashr")
    saturating_add = _operator("llvm.uadd.sat", signed="llvm.sadd.sat")

    def __lt__(self, other: "Vec | float") -> "Vec":
        b = _builder()
        compare = {"f": b.fcmp_ordered, "i": b.icmp_signed, "u": b.icmp_unsigned}[self.dtype.kind]
        return Vec(compare("<", self.value, self._like(other).value), np.bool)

    def __gt__(self, other: "Vec | float") -> "Vec":
        return self._like(other) < self

    def __bool__(self) -> bool:
        raise TypeError("a Vec has no value until the kernel runs: use `when` or `where`")

    def __getitem__(self, lanes: slice | Sequence[int]) -> "Vec":
        """The chosen lanes, in that order."""
        return _shuffle(self, self, range(self.lanes)[lanes] if isinstance(lanes, slice) else lanes)

    def min(self, other: "Vec | float") -> "Vec":
        return where(self < other, self, other)

    def max(self, other: "Vec | float") -> "Vec":
        return where(self > other, self, other)

    def clamp(self, low: "Vec | float", high: "Vec | float") -> "Vec":
        return self.max(low).min(high)

    def average(self, other: "Vec") -> "Vec":
        """Of unsigned lanes, rounded up."""
        wide = f"u{2 * self.dtype.itemsize}"
        return (settled(self).astype(wide) + settled(other).astype(wide) + 1 >> 1).astype(self.dtype)

    def multiply_add(self, factor: "Vec | float", term: "Vec | float") -> "Vec":
        """self * factor + term, of floats, in one instruction where there is one."""
        return self._function("llvm.fmuladd", factor, term)

    def high_product(self, factor: "Vec | int") -> "Vec":
        """(self * factor) >> 16, of 16-bit lanes."""
        factor, signed = self._like(factor).view(self.dtype), self.dtype.kind == "i"
        if _is_x86_register(self):
            return _x86("pmulh.w" if signed else "pmulhu.w", self.dtype, self, factor)
        wide = np.int32 if signed else np.uint32
        return (self.astype(wide) * factor.astype(wide) >> 16).astype(self.dtype)

    def astype(self, dtype: DTypeLike) -> "Vec":
        """The same numbers in another type. A float loses its fraction, and must fit an int32."""
        b, old, new = _builder(), self.dtype, np.dtype(dtype)
        if old.kind == "f" and new.kind != "f":
            return Vec(b.fptosi(self.value, _type(np.int32, self.lanes)), np.int32).astype(new)
        if new.kind == "f" and old.kind != "f":
            return Vec(b.sitofp(self.astype(np.int32).value, _type(new, self.lanes)), new)
        widen = b.sext if old.kind == "i" else b.zext
        return Vec(
            (b.trunc if new.itemsize < old.itemsize else widen)(self.value, _type(new, self.lanes)), new
        )

    def view(self, dtype: DTypeLike) -> "Vec":
        """The same bytes, little-endian, as lanes of another type."""
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        return Vec(_builder().bitcast(self.value, _type(dtype, lanes)), dtype)

    def _like(self, other: "Vec | float") -> "Vec":
        if not isinstance(other, Vec):
            return full(self.lanes, other, self.dtype)
        return other if other.lanes == self.lanes else other[[0] * self.lanes]

    def _function(self, name: str, *others: "Vec | float") -> "Vec":
        lane = ("f" if self.dtype.kind == "f" else "i") + str(8 * self.dtype.itemsize)
        name += f".v{self.lanes}{lane}" if self.lanes > 1 else f".{lane}"
        values = (self._like(other).value for other in others)
        return Vec(_call(name, self.value.type, self.value, *values), self.dtype)


def full(lanes: int, number: float, dtype: DTypeLike) -> Vec:
    return Vec(_type(dtype, lanes)([number] * lanes if lanes > 1 else number), dtype)


def constant(numbers: Sequence[int], dtype: DTypeLike) -> Vec:
    return Vec(_type(dtype, len(numbers))(list(numbers)), dtype)


def where(condition: Vec, chosen: Vec, otherwise: Vec | float) -> Vec:
    return Vec(_builder().select(condition.value, chosen.value, chosen._like(otherwise).value), chosen.dtype)


def _shuffle(first: Vec, second: Vec, order: Sequence[int]) -> Vec:
    b, kind = _builder(), ir.VectorType(_type(first.dtype), first.lanes)
    mask = ir.VectorType(ir.IntType(32), len(order))(list(order))
    lanes = b.shuffle_vector(b.bitcast(first.value, kind), b.bitcast(second.value, kind), mask)
    return Vec(b.bitcast(lanes, _type(first.dtype, len(order))), first.dtype)


def join(parts: Sequence[Vec], order: Sequence[int] | None = None) -> Vec:
    """Vectors of one length, end to end; or the lanes of that which `order` chooses."""
    order = range(len(parts) * parts[0].lanes) if order is None else order
    half = -(-len(parts) // 2)
    if len(parts) <= 2:
        return _shuffle(parts[0], parts[-1], order)
    return _shuffle(join(parts[:half]), join([*parts, parts[-1]][half : 2 * half]), order)


def settled(vector: Vec) -> Vec:
    """An optimisation barrier on x86: LLVM cannot merge the code that makes `vector` with the code using it.

    x86 shuffles are cheap only within each 16 bytes of a register, and merged shuffles are often slower.
    """
    if not (_is_x86_register(vector) or (vector.lanes == 1 and _emitter.get().x86_bytes)):
        return vector
    register = "=r,0" if vector.lanes == 1 else "=v,0"
    signature = ir.FunctionType(vector.value.type, [vector.value.type])
    return Vec(_builder().asm(signature, "", register, [vector.value], side_effect=False), vector.dtype)


def interleave(parts: Sequence[Vec]) -> Vec:
    """A lane from each in turn."""
    lanes = parts[0].lanes
    if len(parts) != 3 or not _is_x86_register(parts[0]) or (lanes == 16 and parts[0].dtype.itemsize == 4):
        return join(parts, [part * lanes + n for n in range(lanes) for part in range(len(parts))])
    # One shuffle puts each lane of a part where it will be in its 16 bytes of the result. No two collide, as
    # 3 and the lanes in 16 bytes have no common factor. After that, blends are enough.
    side = 16 // parts[0].dtype.itemsize
    starts, placed = range(0, lanes, side), []
    for number, part in enumerate(parts):
        order = np.argsort((3 * np.arange(side) + number) % side).tolist()
        placed.append(settled(part[[start + n for start in starts for n in order]]))
    blends = []
    for third in range(3):
        blend, owners = placed[0], [(third * side + n) % 3 for n in range(side)] * len(starts)
        for number in (1, 2):
            blend = settled(
                _shuffle(blend, placed[number], [n + lanes * (o == number) for n, o in enumerate(owners)])
            )
        blends.append(blend.view(np.uint64))
    order = [
        (third * len(starts) + start) * 2 + n
        for start in range(len(starts))
        for third in range(3)
        for n in (0, 1)
    ]
    return join(blends, order).view(parts[0].dtype)


def pair_sums(values: Vec, weights: Vec) -> Vec:
    """Each two neighbouring lanes times two weights, summed in lanes twice as wide, which they must fit.

    `weights` is one uint32: two int16 for lanes of int16, or for lanes of int8 two uint8 and the same again.
    """
    narrow, size = values.dtype.itemsize == 1, _emitter.get().x86_bytes
    kind, wide = (np.uint8, np.int16) if narrow else (np.int16, np.int32)
    if not size:
        even, odd = (values[n::2].astype(wide) * weights.view(kind)[[n]].astype(wide) for n in range(2))
        return even + odd
    lanes, repeated = size // values.dtype.itemsize, weights[[0] * (size // 4)].view(kind)
    parts = (values[n : n + lanes] for n in range(0, values.lanes, lanes))
    return join([_x86("pmadd.ub.sw" if narrow else "pmadd.wd", wide, repeated, part) for part in parts])


def pack(even: Vec, odd: Vec) -> Vec:
    """Two vectors of int16, clamped to bytes and interleaved."""
    if _is_x86_register(even):
        packed = _x86("packuswb", np.uint8, even, odd)
        return packed[
            [start + side + n for start in range(0, packed.lanes, 16) for n in range(8) for side in (0, 8)]
        ]
    return interleave([part.clamp(0, 255).astype(np.uint8) for part in (even, odd)])


def _pointer(address: Vec, kind: Any) -> Any:
    return _builder().inttoptr(address.value, kind.as_pointer())


def load(address: Vec, dtype: DTypeLike, lanes: int = 1) -> Vec:
    return Vec(_builder().load(_pointer(address, _type(dtype, lanes)), align=1), dtype)


def store(address: Vec, vector: Vec) -> None:
    _builder().store(vector.value, _pointer(address, vector.value.type), align=1)


def copy(target: Vec, source: Vec, length: Vec) -> None:
    """`length` bytes, between places that do not overlap."""
    byte = _type(np.uint8)
    cgutils.raw_memcpy(_builder(), _pointer(target, byte), _pointer(source, byte), length.value, 1)


def prefetch(address: Vec, near: bool = True) -> None:
    """Start to fetch a line, into the first level of cache if `near`. Only a hint: any address will do."""
    reading, keep, data = (_type(np.int32)(flag) for flag in (0, 3 if near else 2, 1))
    _call("llvm.prefetch.p0", ir.VoidType(), _pointer(address, _type(np.uint8)), reading, keep, data)


def stack(length: int) -> Vec:
    """The address of `length` bytes that last as long as the kernel's call."""
    memory = cgutils.alloca_once(_builder(), _type(np.uint8), length)
    memory.align = 64
    return Vec(_builder().ptrtoint(memory, _type(np.int64)), np.int64)


def call(function: Vec, argument: Vec) -> None:
    """Run the compiled kernel at an address."""
    _builder().call(_pointer(function, ir.FunctionType(_type(np.int64), [_type(np.int64)])), [argument.value])


class Variable:
    """A vector that a loop can change."""

    def __init__(self, first: Vec) -> None:
        self._slot, self._dtype = cgutils.alloca_once(_builder(), first.value.type), first.dtype
        self.set(first)

    def get(self) -> Vec:
        return Vec(_builder().load(self._slot), self._dtype)

    def set(self, vector: Vec) -> None:
        _builder().store(vector.value, self._slot)


def when(condition: Vec) -> AbstractContextManager[None]:
    """A block that runs only if a scalar comparison holds."""
    block: AbstractContextManager[None] = _builder().if_then(condition.value)
    return block


def loop(stop: Vec | Variable | int, step: Vec | int = 1) -> Iterator[Vec]:
    """`range(0, stop, step)` at run time. The body may change `stop`, but must not `break` or `continue`."""
    b, counter = _builder(), Variable(full(1, 0, np.int64))
    test, body, end = (b.append_basic_block(name) for name in ("test", "body", "end"))
    b.branch(test)
    b.position_at_end(test)
    index = counter.get()
    b.cbranch((index < (stop.get() if isinstance(stop, Variable) else stop)).value, body, end)
    b.position_at_end(body)
    yield index
    counter.set(Vec(b.add(index.value, index._like(step).value, flags=["nsw"]), np.int64))
    b.branch(test).set_metadata("llvm.loop", _as_written(b.module, test.name))
    b.position_at_end(end)


def _as_written(module: Any, name: str) -> Any:
    """Tells LLVM not to unroll or vectorise a loop, which would only lengthen compilation."""
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.disable_nonforced")])
    node = module.add_metadata([ir.MetaDataString(module, name), hint])
    node.operands = (node, hint)  # a loop's node must begin with itself
    return node
