"""The graph: its nodes and edges, and the checks that are made before any frame runs."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from streamproc.errors import ConfigError, suggest
from streamproc.graph.nodes import InputNode, ModelNode, Node, OperatorNode, OutputNode, Visitor
from streamproc.ops.image import for_pixel_aspect

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier


class Graph:
    """A tree of named nodes, from one input to any number of outputs.

    >>> from streamproc import Descriptor, ops
    >>> graph = Graph()
    >>> camera = graph.add(InputNode("camera", Descriptor((640, 480), "nv21", orientation=6)))
    >>> crop = graph.add(OperatorNode("crop", ops.Crop((0, 80, 480, 480))), after=camera)
    >>> _ = graph.add(OutputNode("square"), after=crop)
    >>> print(graph.forward_descriptors()["square"])
    480x480 RGB
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.descriptors: dict[str, Any] = {}  # of each node's output, from `forward_descriptors`
        self._ranks: dict[str, int] = {}
        self._producers: dict[str, str] = {}
        self._consumers: dict[str, tuple[str, ...]] = {}  # the same edges, the other way round

    def __getitem__(self, node: Node | str) -> Node:
        name = node.name if isinstance(node, Node) else node
        if name not in self.nodes:
            raise ConfigError(f"the graph has no node {name!r}{suggest(name, self.nodes)}")
        return self.nodes[name]

    def __iter__(self) -> Iterator[Node]:
        """The nodes that the input reaches, each after its producer, one branch at a time."""
        pending: list[Node] = [node for node in self.nodes.values() if isinstance(node, InputNode)]
        ordered = []
        while pending:
            ordered.append(node := pending.pop())
            pending += reversed(self.consumers(node))
        return iter(ordered)

    def add(self, node: Node, after: Node | str | None = None) -> Node:
        if node.name in self.nodes:
            raise ConfigError(f"the graph already has a node {node.name!r}")
        self.nodes[node.name], self._ranks[node.name] = node, len(self._ranks)
        if after is not None:
            self.connect(after, node)
        return node

    def add_classifier(
        self, name: str, classifier: "ImageClassifier", after: Node | str, *, pixel_aspect: float = 1.0
    ) -> Node:
        """Add a classifier's own preprocessing and then its model, which is returned and called `name`."""
        for operator in for_pixel_aspect(classifier.preprocess, pixel_aspect)[0]:
            after = self.add(OperatorNode(f"{name}.{type(operator).__name__.lower()}", operator), after)
        return self.add(ModelNode(name, classifier), after)

    def connect(self, producer: Node | str, consumer: Node | str) -> None:
        """Feed `consumer` from `producer`, in place of whatever fed it."""
        if isinstance(self[consumer], InputNode):
            raise ConfigError(f"node {self[consumer].name!r} is an input, so nothing can feed it")
        source, target = self[producer].name, self[consumer].name
        self._disconnect(target)
        self._producers[target] = source
        self._consumers[source] = (*self._consumers.get(source, ()), target)

    def _disconnect(self, consumer: str) -> str | None:
        if (producer := self._producers.pop(consumer, None)) is not None:
            self._consumers[producer] = tuple(name for name in self._consumers[producer] if name != consumer)
        return producer

    def insert(self, node: Node, after: Node | str) -> Node:
        """Put `node` between `after` and all that it feeds."""
        consumers = self.consumers(after)
        self.add(node, after)
        for consumer in consumers:
            self.connect(node, consumer)
        return node

    def replace(self, node: Node) -> None:
        """Put `node` in the place of the one with its name."""
        self.nodes[self[node].name] = node

    def remove(self, node: Node | str) -> None:
        """Remove a node, and connect its consumers to its producer."""
        name = self[node].name
        producer = self._disconnect(name)
        for consumer in self.consumers(name):
            self._disconnect(consumer.name)
            if producer is not None:
                self.connect(producer, consumer)
        del self.nodes[name]

    def producer(self, node: Node | str) -> Node:
        name = self[node].name
        if name not in self._producers:
            raise ConfigError(f"node {name!r}: nothing feeds it")
        return self.nodes[self._producers[name]]

    def consumers(self, node: Node | str) -> list[Node]:
        """The nodes that this one feeds, in the order that they were added."""
        names = self._consumers.get(self[node].name, ())
        return [self.nodes[name] for name in sorted(names, key=self._ranks.__getitem__)]

    def copy(self) -> "Graph":
        """The same nodes, with edges and descriptors of its own."""
        twin = Graph()
        vars(twin).update({name: dict(table) for name, table in vars(self).items()})
        return twin

    def accept(self, visitor: Visitor) -> None:
        for node in self:
            node.accept(visitor)

    def forward_descriptors(self) -> dict[str, Any]:
        """Work out every node's output, in order. Every fault is reported at once, by node name."""
        faults = list(self._connection_faults())
        self.descriptors = {}
        found = self.descriptors
        for node in self:
            producer = self._producers.get(node.name)
            try:
                if producer is None or producer in found:  # else the fault is further up
                    found[node.name] = node.configure_output(None if producer is None else found[producer])
            except ValueError as error:
                faults.append(f"node {node.name!r}: {error}")
        if faults:
            raise ConfigError("\n".join(faults))
        return found

    def _connection_faults(self) -> Iterator[str]:
        inputs = [name for name, node in self.nodes.items() if isinstance(node, InputNode)]
        if len(inputs) != 1:
            yield f"a graph needs one input node, but has {', '.join(map(repr, inputs)) or 'none'}"
        for name, node in self.nodes.items():
            if name not in self._producers and name not in inputs:
                yield f"node {name!r}: nothing feeds it"
            if not self._consumers.get(name) and not isinstance(node, OutputNode):
                yield f"node {name!r}: nothing uses its output"
        try:
            TopologicalSorter({name: [producer] for name, producer in self._producers.items()}).prepare()
        except CycleError as error:
            yield "these nodes form a cycle: " + " > ".join(map(repr, error.args[1]))
