"""Converts a quantised model to int8 or float. The types of its input and outputs do not change."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.litert_model.litert_model import (
    ElementType,
    LiteRtError,
    Model,
    OpCode,
    PerChannelQuantization,
    PerTensorQuantization,
)

from streamproc.models.litert.graph import WEIGHTED
from streamproc.ops.base import Array

# The operators known to mean the same in uint8, int8 and float. A bounded one never needs clamping.
_BOUNDED = {"AVERAGE_POOL_2D", "LOGISTIC", "MAX_POOL_2D", "PAD", "RESHAPE", "SOFTMAX", "SQUEEZE", "TRANSPOSE"}
_CONVERSIONS = {"DEQUANTIZE", "QUANTIZE"}
_KNOWN = WEIGHTED | _BOUNDED | _CONVERSIONS | {"ADD", "CONCATENATION", "HARD_SWISH", "MEAN", "MUL", "SUB"}

_BYTES = ElementType.UINT8, ElementType.INT8


def rewrite(data: bytes, form: str) -> bytes | None:
    """The model in one of `FORMS`, or None if it has that form already or cannot safely take it."""
    try:
        model = Model.load_from_bytes(data)
        graph = model.subgraph(0)
        types = {op.outputs[0].element_type for op in graph.ops if op.name in WEIGHTED}
        convertible = {ElementType.UINT8} if form == "int8" else set(_BYTES)
        if len(model.subgraphs) > 1 or not types or not types <= convertible or not _is_convertible(graph):
            return None
        for signature in model.signatures:  # they name tensors that are about to move, and go unused
            model.remove_signature(signature.key)
        FORMS[form](graph)
        return bytes(model.serialize())
    except (LiteRtError, ValueError):  # this library cannot read all that LiteRT runs
        return None


def _is_convertible(graph: Any) -> bool:
    """Whether the graph has only known operators, on tensors whose real values can be worked out."""

    def known(tensor: Any) -> bool:
        if tensor.element_type not in _BYTES:
            return tensor.element_type in (ElementType.INT32, ElementType.FLOAT32)
        weights = tensor.is_constant and tensor.element_type == ElementType.INT8
        per_channel = weights and isinstance(tensor.quantization, PerChannelQuantization)
        return per_channel or isinstance(tensor.quantization, PerTensorQuantization)

    learned = [tensor for op in graph.ops if op.name in WEIGHTED for tensor in op.inputs[1:]]
    return (
        all(op.name in _KNOWN for op in graph.ops)
        and all(map(known, graph.tensors))
        and all(tensor.is_constant and tensor.quantization and len(tensor.users) == 1 for tensor in learned)
    )


def _add_outer_tensors(graph: Any, enter: Any) -> list[Any]:
    """Add new 8-bit inputs and outputs, so that the old ones can change type. Returns the old tensors."""

    def outer(tensor: Any) -> Any:
        if tensor.element_type not in _BYTES:
            return tensor
        kind, quantization = tensor.element_type, tensor.quantization
        return graph.add_tensor(shape=tensor.shape, element_type=kind, quantization=quantization)

    inner, inputs, outputs = graph.tensors, graph.inputs, graph.outputs
    graph.set_inputs([*map(outer, inputs)])
    graph.set_outputs([*map(outer, outputs)])
    for old, new in zip(inputs, graph.inputs, strict=True):
        if old != new:
            graph.add_op(enter, [new], [old], index=0)
    for old, new in zip(outputs, graph.outputs, strict=True):
        if old != new:
            graph.add_op(OpCode.QUANTIZE, [old], [new])
    return list(inner)


def _to_int8(graph: Any) -> None:
    """Subtracting 128 from a tensor and its zero point leaves the real values exactly as they were."""
    for op in graph.ops:
        if op.name in WEIGHTED:
            _centre_weights(op)
    for tensor in _add_outer_tensors(graph, OpCode.QUANTIZE):
        if tensor.element_type == ElementType.UINT8:
            old = tensor.quantization
            shifted = (tensor.weights ^ 0x80).view(np.int8) if tensor.is_constant else None
            _retype(tensor, ElementType.INT8, PerTensorQuantization(old.scale, old.zero_point - 128), shifted)


def _centre_weights(op: Any) -> None:
    """Give the weights a zero point of 0, as int8 kernels need. Channels that then overflow are rescaled."""
    source, weights, *biases = op.inputs
    values, axis = _real_values(weights), 3 if op.name == "DEPTHWISE_CONV_2D" else 0
    reach = np.abs(values).max(tuple({*range(values.ndim)} - {axis}), keepdims=True)
    scales = np.maximum(reach / 127, weights.quantization.scale)
    zeros = np.zeros(scales.size)
    whole = np.rint(values / scales).astype(np.int8)
    _retype(weights, ElementType.INT8, PerChannelQuantization(scales, zeros, axis), whole)
    for bias in biases:
        scales = scales.ravel() * source.quantization.scale
        whole = np.rint(_real_values(bias) / scales).astype(np.int32)
        _retype(bias, ElementType.INT32, PerChannelQuantization(scales, zeros, 0), whole)


def _retype(tensor: Any, kind: Any, quantization: Any, weights: Array | None) -> None:
    if weights is None:
        tensor.set_quantization(quantization)
        tensor.set_element_type(kind)
    else:  # a constant cannot change size
        graph = tensor.subgraph
        new = graph.add_tensor(
            shape=tensor.shape, element_type=kind, quantization=quantization, weights=weights
        )
        graph.replace_all_uses(tensor, new)
        graph.remove_tensor(tensor)


def _to_float(graph: Any) -> None:
    ops = graph.ops
    biases = {bias for op in ops if op.name in WEIGHTED for bias in op.inputs[2:]}
    inner = _add_outer_tensors(graph, OpCode.DEQUANTIZE)
    quantised = [tensor for tensor in inner if tensor.element_type in _BYTES or tensor in biases]
    for op in ops:
        if op.name in _CONVERSIONS:
            source, result, index = op.inputs[0], op.outputs[0], op.index
            limits = _limits(result if op.name == "QUANTIZE" else source)
            graph.remove_op(op)
            _clamp(graph, source, result, limits, index)
        elif op.name not in _BOUNDED and op.outputs[0].element_type in _BYTES:
            _saturate(graph, op)
    for tensor in quantised:
        _retype(tensor, ElementType.FLOAT32, None, _real_values(tensor) if tensor.is_constant else None)


def _saturate(graph: Any, op: Any) -> None:
    """Clamp a float result to its integer range. Old models rely on saturation as their activation."""
    result, options = op.outputs[0], op.builtin_options
    low, high = limits = _limits(result)
    plain = getattr(options, "fusedActivationFunction", None) in (0, 1, 3)  # none, ReLU or ReLU6
    if plain and low == 0 and abs(high - 6) < result.quantization.scale:
        options.fusedActivationFunction = schema.ActivationFunctionType.RELU6
        op.set_builtin_options(options)
    else:
        op.set_output(0, unclamped := graph.add_tensor(shape=result.shape, element_type=ElementType.FLOAT32))
        _clamp(graph, unclamped, result, limits, op.index + 1)


def _clamp(graph: Any, source: Any, result: Any, limits: tuple[float, float], index: int) -> None:
    low, high = (
        graph.add_tensor(shape=[1], element_type=ElementType.FLOAT32, weights=np.array([limit], np.float32))
        for limit in limits
    )
    between = graph.add_tensor(shape=result.shape, element_type=ElementType.FLOAT32)
    graph.add_op(OpCode.MAXIMUM, [source, low], [between], index=index)
    graph.add_op(OpCode.MINIMUM, [between, high], [result], index=index + 1)


def _limits(tensor: Any) -> tuple[float, float]:
    given, whole = tensor.quantization, np.iinfo(tensor.element_type.numpy_dtype)
    return (whole.min - given.zero_point) * given.scale, (whole.max - given.zero_point) * given.scale


def _real_values(tensor: Any) -> Array:
    given, values = tensor.quantization, tensor.weights.astype(np.float64)
    if isinstance(given, PerTensorQuantization):
        return np.asarray((values - given.zero_point) * given.scale, np.float32)
    along = min(given.quantized_dimension, values.ndim - 1)  # some converters give a bias its weights' axis
    shape = [-1 if axis == along else 1 for axis in range(values.ndim)]
    return np.asarray((values - given.zero_points.reshape(shape)) * given.scales.reshape(shape), np.float32)


FORMS: dict[str, Callable[[Any], None]] = {"int8": _to_int8, "float": _to_float}
