"""Optimisations that do not change a graph's outputs. Each is given a graph with up-to-date descriptors."""

from collections.abc import Callable

from streamproc.graph.graph import Graph
from streamproc.graph.nodes import InputNode, ModelNode, Node, OperatorNode
from streamproc.ops.base import Fusable, Operator, upright
from streamproc.ops.fusion import Fused, lone_step
from streamproc.ops.image import Orient
from streamproc.ops.recipe import Recipe

Pass = Callable[[Graph], None]


def merge_orientations(graph: Graph) -> None:
    """Neighbouring turns and mirrors become one."""
    for node in graph:
        if isinstance(second := _operator(node), Orient):
            first = _operator(graph.producer(node))
            if isinstance(first, Orient):
                _absorb_producer(graph, node, Orient(first.move.then(second.move)))


def drop_identities(graph: Graph) -> None:
    """Remove operators that change nothing, unless one is needed to turn the frame into an array."""
    for node in graph:
        if isinstance(operator := _operator(node), Fusable):
            producer = graph.producer(node)
            source = upright(graph.descriptors[producer.name])
            nothing = Recipe.plain(source).but(dtype=source.dtype)
            idle = graph.descriptors[node.name] == source and operator.fold(nothing) == nothing
            if idle and (_operator(producer) or all(map(_operator, graph.consumers(node)))):
                graph.remove(node)


def fuse_image_steps(graph: Graph) -> None:
    """Each run of built-in operators becomes one kernel call.

    Branches repeat the steps that they share, since a crop or turn inside the call is free,
    and sharing its result would take a full-size picture.
    """
    for node in graph:
        if isinstance(operator := _operator(node), Fusable):
            producer = graph.producer(node)
            before = _operator(producer)
            if isinstance(before, Fused) and (longer := before.then(operator)):
                _absorb_producer(graph, node, longer)
            else:
                graph.replace(OperatorNode(node.name, lone_step(operator, graph.descriptors[producer.name])))


def unpack_frames(graph: Graph) -> None:
    """A model or a user's operator that follows the input directly is given an upright array."""
    source = next(node for node in graph if isinstance(node, InputNode))
    for node in graph.consumers(source):
        if isinstance(node, ModelNode | OperatorNode) and not isinstance(_operator(node), Fusable | Fused):
            unpack = OperatorNode(f"{node.name}.upright", Fused(Recipe.plain(source.descriptor)))
            graph.connect(graph.add(unpack, source), node)


PASSES: tuple[Pass, ...] = (merge_orientations, drop_identities, fuse_image_steps)


def _operator(node: Node) -> Operator | None:
    return node.operator if isinstance(node, OperatorNode) else None


def _absorb_producer(graph: Graph, node: Node, both: Operator) -> None:
    """Replace `node` with `both`, which also does its producer's work. Remove the producer if unused."""
    producer = graph.producer(node)
    graph.replace(OperatorNode(node.name, both))
    graph.connect(graph.producer(producer), node)
    if not graph.consumers(producer):
        graph.remove(producer)
