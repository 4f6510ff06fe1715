"""An `.onnx` file, read once and run by ONNX Runtime on the CPU."""

import ast
import copy
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from streamproc.errors import ArgumentError, ModelError
from streamproc.frames import Size
from streamproc.models.model import (
    INT8_WEIGHTS,
    Fill,
    Model,
    Runner,
    Stated,
    Tensor,
    one_line,
    only_input,
    score_outputs,
)
from streamproc.models.onnx import graph
from streamproc.models.published import from_image_properties, from_ultralytics, readable
from streamproc.ops.base import Array

_SILENT = 4  # of ONNX Runtime's log levels. Its errors also arrive as exceptions


class OnnxModel(Model):
    """`data` holds all the weights, has no size left open, and gives only outputs that may be scores."""

    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    forms = (INT8_WEIGHTS,)

    def __init__(self, path: Path, data: bytes, stated: Sequence[Stated], size: Size | None) -> None:
        self.path = path
        self._sessions: weakref.WeakValueDictionary[int, onnxruntime.InferenceSession]
        try:
            graph.load_external(file := graph.parse(data), path.parent)
            self._read(path.name, file, stated, size)
        except ArgumentError:
            raise
        except (ValueError, IndexError, TypeError, KeyError):
            raise ModelError("it is an ONNX file, but its graph is incomplete") from None
        self._set_data(file)

    def _read(self, name: str, file: onnx.ModelProto, stated: Sequence[Stated], size: Size | None) -> None:
        self.operators = tuple(node.op_type for node in file.graph.node)
        if "NonMaxSuppression" in self.operators:
            raise ModelError("it is an object detector, not an image classifier")
        own = _from_metadata({entry.key: entry.value for entry in file.metadata_props})
        if labels := graph.unpack_class_map(file):
            own.append(Stated("the model's file", labels=labels))
        inputs = graph.inputs(file)
        picture = _with_channels(only_input([*map(graph.describe, inputs)]), inputs[0])
        super().__init__(name, picture, [*own, *stated], size)
        sides = inputs[0].type.tensor_type.shape.dim
        for side, length in zip(sides, self.shape, strict=True):
            side.dim_value = length  # known sizes let ONNX Runtime plan its memory once

        values = [file.graph.output[i] for i in score_outputs([*map(graph.describe, file.graph.output)])]
        network, names = graph.network(file, picture.name), [value.name for value in values]
        self.outputs = tuple(
            replace(
                graph.describe(value),
                made_by=network.made_by(value.name),
                is_features=network.is_features(value.name, names),
            )
            for value in values
        )
        self.white = network.white()
        if len(values) < len(file.graph.output):
            graph.set_outputs(file, values)

    def _set_data(self, file: onnx.ModelProto) -> None:
        self.data, self._sessions = file.SerializeToString(), weakref.WeakValueDictionary()

    def runner(self, threads: int) -> Runner:
        """With `threads=1`, runners share a session and its weights. Otherwise each needs its own session."""
        session = self._sessions.get(threads) if threads == 1 else None
        if session is None:
            session = self._sessions[threads] = _session(self.data, threads)
        tensor = np.zeros(self.shape, self.picture.dtype)
        picture, feed = tensor.reshape(-1, *self.picture.shape)[0], {self.input.name: tensor}
        batched = self.batch > 1

        def run(fill: Fill) -> list[Array]:
            fill(picture)
            try:
                outputs: list[Array] = session.run(None, feed)
            except Exception as error:  # its errors share no base
                raise ModelError(f"ONNX Runtime cannot run the model: {one_line(error)}") from None
            return [output[0] for output in outputs] if batched else outputs

        return run

    def embedder(self, output: int) -> Model:
        file = graph.parse(self.data)
        name = graph.network(file, self.input.name).embedding(self.outputs[output].name)
        cast = onnx.helper.make_node("Cast", [name], ["streamproc/embedding"], to=onnx.TensorProto.FLOAT)
        file.graph.node.append(cast)
        graph.set_outputs(
            file, [onnx.helper.make_tensor_value_info(cast.output[0], onnx.TensorProto.FLOAT, None)]
        )
        model = self._with(file)
        model.outputs = (Tensor(name, (), "float32"),)
        return model

    def in_form(self, form: str) -> Model | None:
        return self._with(file) if graph.quantise_dense_layers(file := graph.parse(self.data)) else None

    def _with(self, file: onnx.ModelProto) -> "OnnxModel":
        model = copy.copy(self)
        model._set_data(file)
        return model


def _from_metadata(properties: dict[str, str]) -> list[Stated]:
    """Ultralytics writes each of its fields as Python would print it."""
    stated = [from_image_properties(properties)]
    if {"task", "names"} <= properties.keys():
        with readable("its metadata"):
            fields = {
                key: ast.literal_eval(properties[key]) for key in ("names", "imgsz") if key in properties
            }
            stated += filter(None, [from_ultralytics(fields | {"task": properties["task"]})])
    return stated


def _with_channels(tensor: Tensor, value: onnx.ValueInfoProto) -> Tensor:
    """Fill in 3 channels where an export leaves them open: first, unless the last axis is named for them."""
    if len(tensor.shape) != 4 or {tensor.shape[1], tensor.shape[3]} & {1, 3}:
        return tensor
    axis = 3 if "channel" in value.type.tensor_type.shape.dim[3].dim_param.lower() else 1
    shape = tuple(3 if index == axis and side < 0 else side for index, side in enumerate(tensor.shape))
    return replace(tensor, shape=shape)


def _session(data: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _SILENT
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle between frames
    try:
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # its errors share no base
        raise ModelError(f"ONNX Runtime cannot load it: {one_line(error)}") from None
