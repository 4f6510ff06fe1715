"""A `.tflite` file's graph, as the objects of its schema: reading it, and writing a changed copy.

LiteRT's newer model library, which builds and rewrites models here, cannot read all that LiteRT runs.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from streamproc.errors import ModelError
from streamproc.models.model import Tensor
from streamproc.models.network import Network, NetworkNode
from streamproc.ops.base import Array

_OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
WEIGHTED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}  # their inputs: values, weights, bias
_READABLE = ("float32", "float16", "uint8", "int8")


class TfliteGraph:
    """A file's first subgraph. The weights stay views of `data`."""

    def __init__(self, data: bytes) -> None:
        self.file = flatbuffer_utils.read_model_from_bytearray(memoryview(data))

    @property
    def main(self) -> Any:
        return self.file.subgraphs[0]

    def kind(self, operator: Any) -> str:
        code = self.file.operatorCodes[operator.opcodeIndex]
        number: int = flatbuffer_utils.get_builtin_code_from_operator_code(code)
        return str(text(code.customCode) or _OPERATORS.get(number, number))

    def network(self) -> Network:
        nodes = (NetworkNode(self.kind(op), op.inputs or (), op.outputs or ()) for op in self.main.operators)
        return Network(self.main.inputs[0], nodes, self.values)

    def dtype(self, index: int) -> str:
        return str(_TYPES.get(self.main.tensors[index].type, "unknown"))

    def tensor(self, index: int) -> Tensor:
        tensor = self.main.tensors[index]
        name, dtype, given = text(tensor.name), self.dtype(index), tensor.quantization
        quantization = None
        if "int" in dtype and given and given.scale is not None and len(given.scale):
            if len(given.scale) > 1 or not 0 <= given.scale[0] < np.inf:
                raise ModelError(f"its tensor {name!r} does not have one valid scale and zero point")
            quantization = (float(given.scale[0]), int(given.zeroPoint[0])) if given.scale[0] else None
        return Tensor(name, tuple(tensor.shapeSignature or tensor.shape or ()), dtype, quantization)

    def values(self, index: Any) -> Array | None:
        """A constant's real values. It is None for other tensors, and for sparse or packed ones."""
        tensor = self.main.tensors[index]
        data, dtype, given = self.file.buffers[tensor.buffer].data, self.dtype(index), tensor.quantization
        if data is None or not len(data) or tensor.sparsity or dtype not in _READABLE:
            return None
        values = np.frombuffer(data, dtype).reshape(tensor.shape or ())
        if "int" not in dtype or not given or given.scale is None or not len(given.scale):
            return values
        along = [-1 if axis == given.quantizedDimension else 1 for axis in range(values.ndim)]
        if len(given.scale) == 1:
            along = []
        return np.asarray((values - given.zeroPoint.reshape(along)) * given.scale.reshape(along))

    def metadata(self, key: str) -> bytes | None:
        for entry in self.file.metadata or ():
            if text(entry.name) == key:
                data = self.file.buffers[entry.buffer].data
                return b"" if data is None else bytes(data)
        return None

    def append(self, other: "TfliteGraph", inputs: list[int]) -> int:
        """Add another model's operators, which read these tensors as inputs. Return its output's index."""
        file, main = self.file, self.main
        moved = {-1: -1} | dict(zip(other.main.inputs, inputs, strict=True))  # -1 is an operand left out
        for index, tensor in enumerate(other.main.tensors):
            if index not in moved:
                moved[index] = len(main.tensors)
                tensor.buffer += len(file.buffers) if tensor.buffer else 0
                main.tensors.append(tensor)
        for operator in other.main.operators:
            operator.inputs = [moved[index] for index in operator.inputs]
            operator.outputs = [moved[index] for index in operator.outputs]
            operator.opcodeIndex += len(file.operatorCodes)
            main.operators.append(operator)
        file.buffers += other.file.buffers
        file.operatorCodes += other.file.operatorCodes
        return moved[other.main.outputs[0]]

    def set_outputs(self, outputs: list[int]) -> None:
        self.main.outputs, self.file.signatureDefs = outputs, None
        self.drop_unused()

    def drop_unused(self) -> None:
        """Remove the operators that no output needs, and the weights that no operator does."""
        needed, kept = set(self.main.outputs), []
        for operator in reversed(self.main.operators):
            if not operator.outputs or needed.intersection(operator.outputs):  # with none, it sets a variable
                needed.update(operator.inputs or ())
                kept.append(operator)
        self.main.operators = kept[::-1]
        for index, tensor in enumerate(self.main.tensors):
            if index not in needed:
                tensor.buffer, tensor.sparsity = 0, None
        used = {tensor.buffer for graph in self.file.subgraphs for tensor in graph.tensors}
        used.update(entry.buffer for entry in self.file.metadata or ())
        for index in set(range(len(self.file.buffers))) - used:
            self.file.buffers[index] = schema.BufferT()

    def serialize(self) -> bytes:
        """The flatbuffer alone, with no ZIP appended."""
        for buffer in self.file.buffers:
            if isinstance(buffer.data, memoryview):  # or it would be written a byte at a time
                buffer.data = np.frombuffer(buffer.data, np.uint8)
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.file))


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
