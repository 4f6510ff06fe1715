"""A checked and rewritten graph, ready to run."""

import math
import threading
from collections.abc import Iterable
from time import perf_counter
from typing import Any

import numpy as np

from streamproc.errors import ArgumentError
from streamproc.frames import Descriptor, Frame, Orientation, Point, Rect
from streamproc.frames.frame import as_frame
from streamproc.graph.graph import Graph
from streamproc.graph.nodes import InputNode, ModelNode, OperatorNode, OutputNode
from streamproc.graph.passes import PASSES, Pass, unpack_frames
from streamproc.graph.printers import text_lines
from streamproc.ops.base import Array, Fusable, Operator, upright
from streamproc.ops.fusion import Fused


class Plan:
    """Runs a copy of `graph` as `passes` leave it. It is safe to run on several threads."""

    def __init__(self, graph: Graph, passes: Iterable[Pass] = PASSES) -> None:
        self.graph = graph = graph.copy()
        graph.forward_descriptors()
        for rewrite in (*passes, unpack_frames):
            rewrite(graph)
            graph.forward_descriptors()
        self._input, *others = graph
        self.source: Descriptor = graph.descriptors[self._input.name]
        self.outputs = tuple(node.name for node in others if isinstance(node, OutputNode))
        self._producers = {node.name: graph.producer(node).name for node in others}
        self._kernels = {
            node.name: node.operator
            for node in others
            if isinstance(node, OperatorNode) and isinstance(node.operator, Fused)
        }

    def compile(self) -> None:
        """Compile the kernels now, so that the first frame does not wait for them."""
        for kernel in self._kernels.values():
            kernel.sampler.compile()

    def run(self, frame: Frame) -> dict[str, Any]:
        """Every output's value, by name."""
        evaluation = Evaluation(self, frame)
        return {name: evaluation.value(name) for name in self.outputs}

    def __str__(self) -> str:
        return "\n".join(text_lines(self.graph))


class Evaluation:
    """The values of a plan's nodes for one frame. A node runs once, when any thread first asks for it."""

    def __init__(self, plan: Plan, frame: Frame) -> None:
        if as_frame(frame).descriptor != plan.source:
            raise ArgumentError(f"the plan is for {plan.source}, but the frame is {frame.descriptor}")
        self._plan, self.frame = plan, frame
        self._values: dict[str, Any] = {plan._input.name: frame}
        self._locks: dict[str, threading.Lock] = {}
        self.preparing = 0.0  # seconds spent filling the inputs of models

    def value(self, name: str) -> Any:
        if name not in self._values:
            with self._locks.setdefault(name, threading.Lock()):
                if name not in self._values:
                    self._values[name] = self._run(name)
        return self._values[name]

    def _run(self, name: str) -> Any:
        node, producer = self._plan.graph.nodes[name], self._plan._producers[name]
        if isinstance(node, ModelNode) and type(node).run is ModelNode.run:  # else a subclass has its own
            began = perf_counter()  # a user's slow step must not hold one of the model's interpreters
            self.value(self._plan._producers[producer] if producer in self._plan._kernels else producer)
            self.preparing += perf_counter() - began
            return node.classifier.infer(lambda tensor: self._prepare(producer, tensor))
        return self._checked(name, node.run(self.value(producer)))

    def write(self, name: str, out: Array) -> None:
        """Write a node's value into `out`. If the node is a kernel call, it writes there with no copy."""
        plan = self._plan
        if isinstance(plan.graph.nodes[name], OutputNode):
            name = plan._producers[name]
        if name in plan._kernels:
            plan._kernels[name].apply(self.value(plan._producers[name]), out)
        else:
            np.copyto(out, self.value(name))

    def _prepare(self, name: str, tensor: Array) -> None:
        began = perf_counter()
        self.write(name, tensor)
        self.preparing += perf_counter() - began

    def _checked(self, name: str, value: Any) -> Any:
        """Raise if a user's step returned another shape or dtype than it declared."""
        stated = self._plan.graph.descriptors[name]
        if isinstance(stated, Descriptor) and not isinstance(value, Frame):
            found = (value.shape, value.dtype.name) if isinstance(value, np.ndarray) else type(value).__name__
            if found != (stated.shape, stated.dtype):
                raise ArgumentError(
                    f"node {name!r} gave {found}, not {(stated.shape, stated.dtype)}: "
                    "a step that changes shape or dtype must be an Operator that states its output"
                )
        return value


def footprint(graph: Graph, model: str) -> Rect:
    """The part of the stored frame that a model sees, or the whole frame if a step cannot be mapped back."""
    node = graph.producer(model)
    corners: list[Point] = [(0, 0), getattr(graph.descriptors[node.name], "upright_size", (0, 0))]
    while isinstance(node, OperatorNode) and _maps_back(node.operator):
        producer = graph.producer(node)
        corners = [node.operator.map_back(c, upright(graph.descriptors[producer.name])) for c in corners]
        node = producer
    source = next(other for other in graph.nodes.values() if isinstance(other, InputNode)).descriptor
    if not isinstance(node, InputNode):
        return Rect(0, 0, *source.size)
    size = source.upright_size
    x, y = (max(0, math.floor(low)) for low in np.min(corners, axis=0))
    right, bottom = (
        min(side, math.ceil(high)) for side, high in zip(size, np.max(corners, axis=0), strict=True)
    )
    if right <= x or bottom <= y:  # it sees only padding
        return Rect(0, 0, *source.size)
    return Orientation.TOP_LEFT.map((x, y, right - x, bottom - y), size, to=source.orientation)


def _maps_back(operator: Operator) -> bool:
    """A function, or a user's operator with no `map_back` of its own, may have moved any pixel anywhere."""
    return isinstance(operator, Fusable) or type(operator).map_back is not Operator.map_back
