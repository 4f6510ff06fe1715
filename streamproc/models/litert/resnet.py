"""The default model: ResNet-18's PyTorch weights, laid out as a `.tflite`."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.litert_model.litert_model import ElementType, Model, OpCode
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from streamproc.errors import ModelError
from streamproc.models.litert.embedded import BUILT_IN_GRAPH, FIT_KEY, LABEL_FILE, PRESET_KEY

_RELU, _LINEAR = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.NONE
_EPSILON = 1e-5  # PyTorch's default for batch norm


def build_resnet18(weights: Path, labels: Sequence[str], side: int) -> bytes:
    """A model that holds its own labels, preset and softmax, so that the file alone says how to run it."""
    try:
        net = _Builder(load_file(weights))
    except (OSError, SafetensorError):
        raise ModelError(f"the download {weights} is damaged: delete it and try again") from None
    picture = net.tensor((1, side, side, 3), "picture")
    x = net.max_pool(net.convolve(picture, "conv1", "bn1", 2, _RELU))
    for layer in 1, 2, 3, 4:
        x = net.block(x, f"layer{layer}.0", 1 if layer == 1 else 2)
        x = net.block(x, f"layer{layer}.1", 1)
    net.graph.set_inputs([picture])
    net.graph.set_outputs([net.head(x)])
    net.model.push_metadata(PRESET_KEY, b"imagenet")
    net.model.push_metadata(FIT_KEY, b"stretch")  # a centre crop would miss the sides of a wide camera
    file = io.BytesIO(net.model.serialize())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABEL_FILE), "\n".join(labels) + "\n")
    return file.getvalue()


class _Builder:
    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.model = Model.create()
        self.graph = self.model.add_subgraph(BUILT_IN_GRAPH)

    def tensor(self, shape: Sequence[int], name: str = "") -> Any:
        return self.graph.add_tensor(shape=shape, element_type=ElementType.FLOAT32, name=name)

    def constant(self, values: NDArray[Any]) -> Any:
        kind = ElementType.from_numpy(values.dtype)
        return self.graph.add_tensor(shape=values.shape, element_type=kind, weights=values)

    def op(
        self, code: Any, inputs: list[Any], shape: Sequence[int], options: Any = None, name: str = ""
    ) -> Any:
        output = self.tensor(shape, name)
        self.graph.add_op(code, inputs, [output], builtin_options=options)
        return output

    def pad(self, x: Any, margin: int) -> Any:
        """PyTorch pads both sides alike. With a stride of 2, TFLite's SAME would pad only the far side."""
        _, side, _, depth = x.shape
        margins = self.constant(np.array([[0, 0], [margin] * 2, [margin] * 2, [0, 0]], np.int32))
        return self.op(OpCode.PAD, [x, margins], (1, side + 2 * margin, side + 2 * margin, depth))

    def convolve(self, x: Any, conv: str, norm: str, stride: int, activation: int) -> Any:
        """A convolution, with the batch norm that follows it folded into its weights."""
        gamma, beta, mean, variance = (
            self.weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + _EPSILON)
        kernel = self.weights[f"{conv}.weight"].transpose(0, 2, 3, 1) * gain[:, None, None, None]
        side, margin = -(-x.shape[1] // stride), kernel.shape[1] // 2
        options = schema.Conv2DOptionsT(strideW=stride, strideH=stride, fusedActivationFunction=activation)
        if stride > 1 and margin:
            x, options.padding = self.pad(x, margin), schema.Padding.VALID
        inputs = [x, self.constant(kernel), self.constant(beta - mean * gain)]
        return self.op(OpCode.CONV_2D, inputs, (1, side, side, len(kernel)), options)

    def max_pool(self, x: Any) -> Any:
        """Padding with zeros is harmless here, since the input has been through a ReLU."""
        side = -(-x.shape[1] // 2)
        options = schema.Pool2DOptionsT(
            schema.Padding.VALID, strideW=2, strideH=2, filterWidth=3, filterHeight=3
        )
        return self.op(OpCode.MAX_POOL_2D, [self.pad(x, 1)], (1, side, side, x.shape[3]), options)

    def block(self, x: Any, name: str, stride: int) -> Any:
        y = self.convolve(x, f"{name}.conv1", f"{name}.bn1", stride, _RELU)
        y = self.convolve(y, f"{name}.conv2", f"{name}.bn2", 1, _LINEAR)
        if stride > 1:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, _LINEAR)
        return self.op(OpCode.ADD, [x, y], y.shape, schema.AddOptionsT(fusedActivationFunction=_RELU))

    def head(self, x: Any) -> Any:
        axes = self.constant(np.array([1, 2], np.int32))
        x = self.op(OpCode.MEAN, [x, axes], (1, x.shape[3]), schema.ReducerOptionsT())
        weight, bias = (self.constant(self.weights[f"fc.{part}"]) for part in ("weight", "bias"))
        x = self.op(
            OpCode.FULLY_CONNECTED, [x, weight, bias], (1, *bias.shape), schema.FullyConnectedOptionsT()
        )
        return self.op(OpCode.SOFTMAX, [x], x.shape, schema.SoftmaxOptionsT(beta=1.0), "probability")
