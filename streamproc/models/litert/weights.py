"""int8 weights for a float model.

Activations stay float in the file. XNNPACK quantises each layer's input as it runs, so no calibration
pictures are needed, and the model keeps its input, outputs and signatures.
"""

from typing import Any

import numpy as np
from ai_edge_litert.litert_model.litert_model import ElementType, Model, PerChannelQuantization

from streamproc.models.litert.native_log import quiet

_LAYERS = {"CONV_2D", "FULLY_CONNECTED"}  # the first axis of their weights is the output channel


def int8_weights(data: bytes) -> bytes:
    """The same .tflite with int8 weights in its convolutions and dense layers, but with no appended ZIP."""
    with quiet():
        model = Model.load_from_bytes(data)
        for graph in model.subgraphs:
            for weights in dict.fromkeys(op.inputs[1] for op in graph.ops if op.name in _LAYERS):
                _quantise(graph, weights)
        return bytes(model.serialize())


def _quantise(graph: Any, weights: Any) -> None:
    if not weights.is_constant or weights.element_type != ElementType.FLOAT32:
        return
    if not all(op.name in _LAYERS and op.inputs[1] == weights for op in weights.users):
        return
    values = weights.weights
    reach = np.abs(values).max(tuple(range(1, values.ndim)), keepdims=True)
    scales = np.maximum(reach / 127, np.finfo(np.float32).tiny)
    whole = graph.add_tensor(
        shape=weights.shape,
        element_type=ElementType.INT8,
        quantization=PerChannelQuantization(scales.ravel(), np.zeros(scales.size), 0),
        weights=np.rint(values / scales).astype(np.int8),
    )
    graph.replace_all_uses(weights, whole)
    graph.remove_tensor(weights)
