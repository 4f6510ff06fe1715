"""Fusion: consecutive built-in operators become one kernel call."""

from collections.abc import Iterable
from functools import cached_property

from streamproc.frames import Descriptor, Frame, Point
from streamproc.kernels.sampler import Sampler
from streamproc.ops.base import Array, Fusable, Operator, framed, upright
from streamproc.ops.image import Orient
from streamproc.ops.recipe import Recipe
from streamproc.ops.tensor import Arrange, Cast


class Fused(Operator):
    """One kernel call that sets a frame upright and then does `operators`."""

    def __init__(self, recipe: Recipe, operators: tuple[Operator, ...] = ()) -> None:
        self.recipe, self.operators = recipe, operators

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.recipe.source, self.recipe.sampling)

    def then(self, operator: Operator) -> "Fused | None":
        """The call that does `operator` as well, if there is one."""
        cast = any(isinstance(done, Cast) for done in self.operators) and not isinstance(operator, Arrange)
        if cast or self.recipe.sampling.layout != "nhwc" or not isinstance(operator, Fusable):
            return None
        recipe = operator.fold(self.recipe)
        return Fused(recipe, (*self.operators, operator)) if recipe else None

    def output(self, source: Descriptor) -> Descriptor:
        return describe_chain(self.operators, source)[-1]

    def apply(self, array: Frame | Array, out: Array | None = None) -> Array:
        return self.sampler(framed(array), out)

    def map_back(self, point: Point, source: Descriptor) -> Point:
        return map_back(self.operators, point, source)

    def __str__(self) -> str:
        source = self.recipe.source
        turn = [Orient(source.orientation)] if source.orientation != 1 else []
        return " > ".join(map(str, [f"read {source.format}", *turn, *self.operators]))


def describe_chain(operators: Iterable[Operator], source: Descriptor) -> list[Descriptor]:
    """The input of each operator, and the output of the last."""
    descriptors = [upright(source)]
    for operator in operators:
        descriptors.append(operator.output(descriptors[-1]))
    return descriptors


def lone_step(operator: Operator, source: Descriptor) -> Operator:
    """`operator` as its own kernel call if possible, which needs 8-bit pixels. Otherwise it is unchanged."""
    if (source.dtype, source.layout) != ("uint8", "nhwc"):
        return operator
    return Fused(Recipe.plain(source)).then(operator) or operator


def fuse(operators: Iterable[Operator], source: Descriptor) -> list[Operator]:
    """The same chain on a frame in fewer steps, of which the first is a kernel call."""
    operators = list(operators)
    steps: list[Operator] = [Fused(Recipe.plain(source))]
    for operator, value in zip(operators, describe_chain(operators, source), strict=False):
        if isinstance(steps[-1], Fused) and (longer := steps[-1].then(operator)):
            steps[-1] = longer
        else:
            steps.append(lone_step(operator, value))
    return steps


def map_back(operators: Iterable[Operator], point: Point, source: Descriptor) -> Point:
    """Where a point of a chain's output was in the upright `source`."""
    operators = list(operators)
    for operator, value in reversed(list(zip(operators, describe_chain(operators, source), strict=False))):
        point = operator.map_back(point, value)
    return point
