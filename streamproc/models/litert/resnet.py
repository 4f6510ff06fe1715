"""The default model: ResNet-18's PyTorch weights, laid out as a `.tflite`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from safetensors.numpy import load_file

from streamproc.models.litert.builder import Tensor, TfliteBuilder
from streamproc.models.litert.metadata import BUILT_IN_GRAPH, FIT_KEY, PRESET_KEY, with_labels
from streamproc.ops.base import Array

_RELU, _LINEAR = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.NONE
_EPSILON = 1e-5  # PyTorch's default for batch norm


def build_resnet18(file: Path, labels: Sequence[str], side: int) -> bytes:
    """A model that holds its own labels, preset and softmax, so that the file alone says how to run it."""
    net, weights = TfliteBuilder(BUILT_IN_GRAPH), load_file(file)
    x = resnet18_stages(net, net.input((1, side, side, 3), name="picture"), weights)[-1]
    x = net.op("MEAN", [x, np.array([1, 2])], (1, x.shape[3]), schema.ReducerOptionsT())
    scores = net.softmax(net.dense(x, weights["fc.weight"], weights["fc.bias"]))
    scores.set_name("probability")
    net.model.push_metadata(PRESET_KEY, b"imagenet")
    net.model.push_metadata(FIT_KEY, b"stretch")  # a centre crop would miss the sides of a wide camera
    return with_labels(net.finish(scores), labels)


def resnet18_stages(net: TfliteBuilder, picture: Tensor, weights: Mapping[str, Array]) -> list[Tensor]:
    """Add the network's four stages to `net`, and give the result of each."""

    def convolve(x: Tensor, conv: str, norm: str, stride: int, activation: int) -> Tensor:
        """Add a convolution, with the batch norm that follows it folded into its weights."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        kernel = weights[f"{conv}.weight"].transpose(0, 2, 3, 1) * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        side, margin = -(-x.shape[1] // stride), kernel.shape[1] // 2
        options = schema.Conv2DOptionsT(strideW=stride, strideH=stride, fusedActivationFunction=activation)
        if stride > 1 and margin:
            x, options.padding = _pad(net, x, margin), schema.Padding.VALID
        return net.op("CONV_2D", [x, kernel, bias], (1, side, side, len(kernel)), options)

    def block(x: Tensor, name: str, stride: int) -> Tensor:
        y = convolve(x, f"{name}.conv1", f"{name}.bn1", stride, _RELU)
        y = convolve(y, f"{name}.conv2", f"{name}.bn2", 1, _LINEAR)
        if stride > 1:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, _LINEAR)
        return net.op("ADD", [x, y], y.shape, schema.AddOptionsT(fusedActivationFunction=_RELU))

    x, stages = _max_pool(net, convolve(picture, "conv1", "bn1", 2, _RELU)), []
    for layer in 1, 2, 3, 4:
        x = block(block(x, f"layer{layer}.0", 1 if layer == 1 else 2), f"layer{layer}.1", 1)
        stages.append(x)
    return stages


def _pad(net: TfliteBuilder, x: Tensor, margin: int) -> Tensor:
    """PyTorch pads both sides alike. With a stride of 2, TFLite's SAME would pad only the far side."""
    side, margins = x.shape[1] + 2 * margin, np.array([[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
    return net.op("PAD", [x, margins], (1, side, side, x.shape[3]))


def _max_pool(net: TfliteBuilder, x: Tensor) -> Tensor:
    """Padding with zeros is harmless here, since the input has been through a ReLU."""
    side = -(-x.shape[1] // 2)
    options = schema.Pool2DOptionsT(schema.Padding.VALID, strideW=2, strideH=2, filterWidth=3, filterHeight=3)
    return net.op("MAX_POOL_2D", [_pad(net, x, 1)], (1, side, side, x.shape[3]), options)
