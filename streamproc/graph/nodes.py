"""The kinds of node. A node knows nothing of its neighbours, so graphs can share it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame
from streamproc.ops.base import Array, Operator, as_operator, upright
from streamproc.ops.fusion import Fused, lone_step

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier


@dataclass(frozen=True)
class Scores:
    """Describes what a model node gives: a Classification."""

    classes: int

    def __str__(self) -> str:
        return f"{self.classes} classes"


class Visitor:
    """Define `visit_<type>(node)` for the types of node that matter; the rest go to `visit`."""

    def visit(self, node: "Node") -> None:
        """Any node that has no method of its own."""


class Node(ABC):
    """One step, with one input. After the input node it receives a Frame, and after an operator an array."""

    type = "node"

    def __init__(self, name: str) -> None:
        self.name = name

    def configure_output(self, source: Any) -> Any:
        """The descriptor of its output, from that of its input. It is pure; a mismatch is a ValueError."""
        return source

    @abstractmethod
    def run(self, value: Any) -> Any:
        """Its output for one frame. Several threads may call it at once. It must not alter `value`."""

    def accept(self, visitor: Visitor) -> None:
        getattr(visitor, f"visit_{self.type}", visitor.visit)(self)

    def __str__(self) -> str:
        return self.type


class InputNode(Node):
    """Where frames enter. It publishes their descriptor."""

    type = "input"

    def __init__(self, name: str, descriptor: Descriptor) -> None:
        super().__init__(name)
        self.descriptor = descriptor

    def configure_output(self, source: None) -> Descriptor:
        return self.descriptor

    def run(self, value: Frame) -> Frame:
        return value


class OperatorNode(Node):
    """An operator from `streamproc.ops`, or a function that keeps its array's shape and dtype."""

    type = "operator"

    def __init__(self, name: str, operator: Operator | Callable[[Array], Any]) -> None:
        super().__init__(name)
        self.operator = as_operator(operator)

    def configure_output(self, source: Descriptor) -> Descriptor:
        return self.operator.output(upright(_picture(source)))

    def run(self, value: Any) -> Array:
        step = lone_step(self.operator, value.descriptor) if isinstance(value, Frame) else self.operator
        return step.apply(value)

    def __str__(self) -> str:
        return f"kernel: {self.operator}" if isinstance(self.operator, Fused) else str(self.operator)


class ModelNode(Node):
    """A classifier's model alone. `Graph.add_classifier` adds the steps that it needs before it."""

    type = "model"

    def __init__(self, name: str, classifier: "ImageClassifier") -> None:
        super().__init__(name)
        self.classifier = classifier

    def configure_output(self, source: Descriptor) -> Scores:
        if upright(_picture(source)) != self.classifier.input:
            raise ArgumentError(
                f"{self.classifier.name} takes {self.classifier.input}, but is given {source}"
            )
        return Scores(len(self.classifier.labels))

    def run(self, value: Array) -> Any:
        return self.classifier.infer(lambda tensor: np.copyto(tensor, value))

    def __str__(self) -> str:
        return f"model: {self.classifier.name} on {self.classifier.runs_on}"


class OutputNode(Node):
    """A value that the plan hands back, under this node's name."""

    type = "output"

    def run(self, value: Any) -> Any:
        return value


def _picture(source: object) -> Descriptor:
    if not isinstance(source, Descriptor):
        raise ArgumentError(f"it takes a picture, but is given {source}")
    return source
