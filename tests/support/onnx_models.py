"""ONNX models for tests, written with onnx's own helpers. Nothing here uses streamproc."""

import os
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for whoever goes on to load ONNX Runtime


class OnnxNet:
    """A graph being built, an operator at a time. An input that is not a name becomes a constant."""

    def __init__(self, shape, dtype="float32"):
        self.input, self.dtype = self.value("picture", shape, dtype), dtype
        self.nodes, self.constants = [], []

    @staticmethod
    def value(name, shape=None, dtype="float32"):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    def op(self, kind, *inputs, name=None, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        name = name or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, values):
        self.constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def save(self, path, *outputs, properties=None, **saving):
        outputs = [self.value(each) if isinstance(each, str) else each for each in outputs]
        graph = helper.make_graph(self.nodes, "test", [self.input], outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        helper.set_model_props(model, properties or {})
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path, **saving)
        return Path(path)


def linear_onnx(path, weights=None, shape=(1, 3, 6, 10), axes=(2, 3), dtype="float32", ending=None, **saving):
    """`weights @ means`, where `means` are the input's values averaged over `axes`, as in `linear_model`."""
    net, real = OnnxNet(shape, dtype), "float32" if "int" in dtype else dtype
    x = net.op("Cast", "picture", to=onnx.TensorProto.FLOAT) if real != dtype else "picture"
    weights = np.asarray(np.eye(3) if weights is None else weights, real)
    x = net.op("MatMul", net.op("ReduceMean", x, axes=axes, keepdims=0), weights.T)
    x = net.op("Add", x, np.zeros(len(weights), real))
    return net.save(path, net.value(net.op(ending or "Identity", x, name="scores"), None, real), **saving)


def resnet18_onnx(path, weights):
    """ResNet-18 from PyTorch's weights, laid out as torchvision defines it. It gives logits."""
    net = OnnxNet((1, 3, 224, 224))

    def layer(x, conv, norm, stride):
        kernel = weights[f"{conv}.weight"]
        x = net.op("Conv", x, kernel, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4)
        parts = (weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
        return net.op("BatchNormalization", x, *parts)

    x = net.op("Relu", layer("picture", "conv1", "bn1", 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        narrows = f"{block}.downsample.0.weight" in weights
        y = net.op("Relu", layer(x, f"{block}.conv1", f"{block}.bn1", 1 + narrows))
        y = layer(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if narrows else x
        x = net.op("Relu", net.op("Add", x, y))
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    logits = net.op("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1, name="logits")
    return net.save(path, net.value(logits, (1, 1000)))
