"""A graph as text, and as Graphviz's DOT."""

import json
from collections.abc import Iterator

from streamproc.graph.graph import Graph
from streamproc.graph.nodes import InputNode, OutputNode


def text_lines(graph: Graph) -> Iterator[str]:
    """One line a node, indented under its producer: its name, its work, and what it gives."""
    depths: dict[str, int] = {}
    for node in graph:
        if isinstance(node, InputNode):
            depths[node.name], text = 0, str(node.descriptor)
        else:
            depths[node.name] = depths[graph.producer(node).name] + 1
            text = "output" if isinstance(node, OutputNode) else f"{node} => {graph.descriptors[node.name]}"
        yield f"{'  ' * depths[node.name]}{node.name}: {text}"


def dot_lines(graph: Graph, prefix: str) -> Iterator[str]:
    """The statements of a DOT graph. `prefix` keeps the nodes of several graphs apart."""
    for node in graph:
        name, label = quote(prefix + node.name), f"{node.name}\n{node}".replace(" > ", "\n")
        yield f"{name} [shape=box, label={quote(label)}];"
        if not isinstance(node, InputNode):
            producer = graph.producer(node).name
            yield f"{quote(prefix + producer)} -> {name} [label={quote(str(graph.descriptors[producer]))}];"


def quote(text: str) -> str:
    """A DOT string, which escapes quotes, backslashes and line ends as JSON does."""
    return json.dumps(text, ensure_ascii=False)
