"""Chains of operators, as TFLite Support has them."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, Generic, Self, TypeVar, cast, overload

import numpy as np

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame, Point, Rect, Size
from streamproc.ops.base import Array, Fusable, Operator, as_operator, framed, is_picture
from streamproc.ops.fusion import Fused, describe_chain, fuse, map_back
from streamproc.ops.image import PictureOperator

Step = Operator | Callable[[Array], Any]
Built = TypeVar("Built")


class ProcessorBuilder(Generic[Built]):
    """Collects the operators of a processor, one `add` at a time."""

    def __init__(self, build: Callable[[list[Step]], Built]) -> None:
        self._build = build
        self._steps: list[Step] = []

    def add(self, operator: Step) -> Self:
        self._steps.append(operator)
        return self

    def build(self) -> Built:
        return self._build(self._steps)


class _Processor:
    def __init__(self, operators: Iterable[Step] = ()) -> None:
        if not isinstance(operators, Iterable):
            raise ArgumentError(f"operators must be a list, not {operators!r}")
        self.operators = tuple(map(as_operator, operators))

    @classmethod
    def builder(cls) -> ProcessorBuilder[Self]:
        return ProcessorBuilder(cls)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {' > '.join(map(str, self.operators))}>"


class TensorProcessor(_Processor):
    """Runs operators, and functions of an array, in order. The input is never altered.

    >>> from streamproc.ops import Cast, Normalize
    >>> TensorProcessor([Normalize(10, 2), np.abs, Cast("uint8")]).process(np.array([0, 15]))
    array([5, 2], dtype=uint8)
    """

    def __init__(self, operators: Iterable[Step] = ()) -> None:
        super().__init__(operators)
        for operator in self.operators:
            if isinstance(operator, PictureOperator):
                raise ArgumentError(f"{type(operator).__name__} works on pictures: use an ImageProcessor")

    def process(self, array: Any) -> Array:
        """A new array."""
        value = given = np.asarray(array)
        if given.dtype.kind not in "buif":
            raise ArgumentError(f"expected an array of numbers, not {type(array).__name__} of {given.dtype}")
        for operator in self.operators:
            value = operator.apply(value)
        return value.copy() if value is given else value


class ImageProcessor(_Processor):
    """Sets a frame upright and runs operators on it. Neighbouring built-in ones are one kernel call."""

    def __init__(self, operators: Iterable[Step] = ()) -> None:
        super().__init__(operators)
        # A user's function may return any shape, so each run of built-in operators is planned by itself.
        groups = groupby(self.operators, lambda operator: isinstance(operator, Fusable))
        self._runs = [_Run(tuple(group), built_in) for built_in, group in groups]
        if not (self._runs and self._runs[0].built_in):
            self._runs.insert(0, _Run((), built_in=True))

    def process(self, frame: Frame | Array, *, out: Array | None = None) -> Array:
        """A new (height, width, 1 or 3) array, or `out`. An array given as `frame` is RGB or grey."""
        if not isinstance(frame, Frame) and not (isinstance(frame, np.ndarray) and is_picture(frame)):
            found = frame.shape if isinstance(frame, np.ndarray) else type(frame).__name__
            raise ArgumentError(f"expected a Frame or a (height, width, 1 or 3) array, not {found}")
        value: Any = frame
        for run in self._runs:
            value = run.apply(value, out if run is self._runs[-1] else None)
        if out is not None and value is not out:
            return _copy_into(out, value)
        borrowed = isinstance(frame, np.ndarray) and np.may_share_memory(value, frame)
        return cast(Array, value.copy() if borrowed else value)

    def output(self, source: Descriptor) -> Descriptor:
        """What `process` gives for such a frame. A plain function is assumed to keep shape and dtype."""
        return describe_chain(self.operators, source)[-1]

    @overload
    def inverse_transform(self, place: tuple[int, int, int, int], size: Size) -> Rect: ...
    @overload
    def inverse_transform(self, place: Point, size: Size) -> Point: ...
    def inverse_transform(self, place: Any, size: Size) -> Rect | Point:
        """Where a point or rectangle of the output was in an upright input of `size`.

        Points are continuous: the first pixel spans (0, 0) to (1, 1). A rectangle's edges are rounded.

        >>> from streamproc.ops import Crop, Resize
        >>> processor = ImageProcessor([Crop((100, 50, 200, 200)), Resize((100, 100))])
        >>> processor.inverse_transform((10, 10, 20, 30), (640, 480))
        Rect(x=120, y=70, width=40, height=60)
        """
        if np.shape(place) not in ((2,), (4,)):
            raise ArgumentError(
                f"expected a point (x, y) or a rectangle (x, y, width, height), not {place!r}"
            )
        back = partial(map_back, self.operators, source=Descriptor(size))
        if len(place) == 2:
            return back(tuple(place))
        x, y, width, height = place
        corners = np.rint([back((x, y)), back((x + width, y + height))]).astype(int)
        return Rect(*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist())


class _Run:
    """Neighbouring operators. Built-in ones are fused for each kind of input that they meet."""

    def __init__(self, operators: tuple[Operator, ...], built_in: bool) -> None:
        self._operators, self.built_in = operators, built_in
        self._fused = lru_cache(maxsize=16)(partial(fuse, operators))

    def apply(self, value: Any, out: Array | None) -> Array:
        """The result, which is `out` only if the last step is a kernel call."""
        steps = list(self._operators)
        if self.built_in and (isinstance(value, Frame) or (value.dtype == np.uint8 and is_picture(value))):
            value = framed(value)
            steps = self._fused(value.descriptor)
        elif self.built_in and is_picture(value):
            value = np.atleast_3d(value)
        elif any(isinstance(step, PictureOperator) for step in steps):
            raise ArgumentError(f"expected a (height, width, 1 or 3) array, but got {value.shape}")
        for step in steps:
            value = (
                step.apply(value, out) if isinstance(step, Fused) and step is steps[-1] else step.apply(value)
            )
        return cast(Array, value)


def _copy_into(out: Array, value: Array) -> Array:
    if not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (value.shape, value.dtype):
        raise ArgumentError(f"out must be a {value.dtype} array of shape {value.shape}")
    out[...] = value
    return out
