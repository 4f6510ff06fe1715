"""A graph of processing steps. Passes rewrite it, visitors read it, and a `Plan` runs it."""

from streamproc.graph.graph import Graph
from streamproc.graph.nodes import InputNode, ModelNode, Node, OperatorNode, OutputNode, Visitor
from streamproc.graph.passes import PASSES
from streamproc.graph.plan import Plan

__all__ = [
    "PASSES",
    "Graph",
    "InputNode",
    "ModelNode",
    "Node",
    "OperatorNode",
    "OutputNode",
    "Plan",
    "Visitor",
]
