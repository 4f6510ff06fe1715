"""Joining `.tflite` graphs."""

from collections.abc import Sequence

import numpy as np

from streamproc.frames import Descriptor
from streamproc.models.litert.graph import TfliteGraph
from streamproc.ops import Normalize
from streamproc.teaching.builder import TfliteBuilder

PLAIN = 127.5  # the mean and std of a plain input


def append(graph: TfliteGraph, other: TfliteGraph, inputs: Sequence[int]) -> int:
    """Add another model's operators, reading these tensors as its inputs. It gives its output's index."""
    file, main = graph.file, graph.main
    moved = {-1: -1} | dict(zip(other.main.inputs, inputs, strict=True))  # -1 is an operand left out
    for index, tensor in enumerate(other.main.tensors):
        if index not in moved:
            moved[index] = len(main.tensors)
            tensor.buffer += len(file.buffers) if tensor.buffer else 0
            main.tensors.append(tensor)
    for operator in other.main.operators:
        operator.inputs, operator.outputs = (
            [moved[i] for i in each] for each in (operator.inputs, operator.outputs)
        )
        operator.opcodeIndex += len(file.operatorCodes)
        main.operators.append(operator)
    file.buffers += other.file.buffers
    file.operatorCodes += other.file.operatorCodes
    return moved[other.main.outputs[0]]


def with_plain_input(data: bytes, picture: Descriptor, normalize: Normalize, bgr: bool = False) -> bytes:
    """A float colour model, made to take RGB with channels last and PLAIN for its mean and std.

    MediaPipe takes no other order or layout, and no mean that differs from channel to channel.
    The other arguments say what the model takes now. Its metadata is dropped.
    """
    net, (width, height) = TfliteBuilder(), picture.size
    mean, std = (np.resize(np.array(each, float), 3) for each in (normalize.mean, normalize.std))
    order = np.eye(3)[::-1] if bgr else np.eye(3)
    x = net.reshape(net.input((1, height, width, 3)), -1, 3)
    # Whole levels hide how runtimes differ in their last digit, which int8 layers would magnify.
    levels = net.op("ROUND", [net.binary("ADD", net.binary("MUL", x, PLAIN), PLAIN)])
    x = net.reshape(net.dense(levels, order / std[:, None], -mean / std), 1, height, width, 3)
    if picture.layout == "nchw":
        x = net.transpose(x, 0, 3, 1, 2)
    graph = TfliteGraph(data)
    main, rest, old = graph.main, graph.main.operators, graph.main.inputs[0]
    front = TfliteGraph(net.finish(net.reshape(x, *x.shape[-len(main.tensors[old].shape) :])))
    main.inputs, main.operators = [len(main.tensors)], []
    main.tensors.append(front.main.tensors[front.main.inputs[0]])
    main.tensors[-1].buffer = 0
    new = append(graph, front, main.inputs)
    for operator in rest:
        operator.inputs = [new if index == old else index for index in operator.inputs]
    main.operators += rest
    graph.file.metadata = graph.file.metadataBuffer = None
    graph.set_outputs(main.outputs)
    return graph.serialize()
