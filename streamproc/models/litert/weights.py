"""int8 weights for a float model.

Activations stay float in the file. XNNPACK quantises each layer's input as it runs, so no calibration
pictures are needed, and the model keeps its input, outputs, signatures and metadata.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from streamproc.models.litert.graph import TfliteGraph
from streamproc.ops.base import Array

_LAYERS = {"CONV_2D", "FULLY_CONNECTED"}  # the first axis of their weights is the output channel


def int8_weights(data: bytes) -> bytes | None:
    """The same .tflite with int8 weights in its convolutions and dense layers, but with no appended ZIP.

    It is None if no such layer has float weights.
    """
    graph, changed = TfliteGraph(data), False
    main = graph.main
    # A float16 model stores its weights behind an operator that widens them.
    stored = {op.outputs[0]: op.inputs[0] for op in main.operators if graph.kind(op) == "DEQUANTIZE"}
    for layer in (op for op in main.operators if graph.kind(op) in _LAYERS):
        if graph.dtype(layer.inputs[1]) != "float32":
            continue
        if (values := graph.values(stored.get(layer.inputs[1], layer.inputs[1]))) is not None:
            layer.inputs[1], changed = _add_quantised(graph, values), True
    if not changed:
        return None
    graph.drop_unused()
    return graph.serialize()


def _add_quantised(graph: TfliteGraph, values: Array) -> int:
    """Add a tensor with one scale for each output channel, and give its index."""
    rows = values.reshape(len(values), -1).astype(np.float32, copy=False)
    scales = np.abs(rows).max(axis=1) / 127
    scales[scales < 1e-20] = 1e-20  # XNNPACK refuses a scale that is zero or subnormal
    whole = np.rint(rows / scales[:, None]).astype(np.int8)
    graph.file.buffers.append(schema.BufferT(data=whole.view(np.uint8).ravel()))
    tensor: Any = schema.TensorT(list(values.shape), schema.TensorType.INT8, len(graph.file.buffers) - 1)
    tensor.quantization = schema.QuantizationParametersT(
        scale=scales, zeroPoint=np.zeros(len(rows), np.int64)
    )
    graph.main.tensors.append(tensor)
    return len(graph.main.tensors) - 1
