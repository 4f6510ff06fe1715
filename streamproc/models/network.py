"""Inspects a model's operators to learn about its input and outputs. Each format uses the names below."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamproc.errors import ModelError
from streamproc.models.model import ASSUMED, Choice, Tensor
from streamproc.ops.base import Array

LINEAR = {"FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"}
PROBABILITIES = {"SOFTMAX", "LOGISTIC"}

# Operators that change a tensor's shape or type but not what its values mean.
_NEUTRAL = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", "CAST"}
_ARITHMETIC = {"ADD", "SUB", "MUL", "DIV"}
_KEEP_LEVELS = _NEUTRAL | {"PAD", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2"}
# The norm of a first layer's largest filter is about 0.5 to 20 if the model takes normalised pixels, and so
# 0.002 to 0.08 if it takes 0..255.
_FILTER_FOR_PIXELS = 0.04

Key = Any  # of a tensor: its index in a .tflite, its name in ONNX


class NetworkNode(NamedTuple):
    kind: str
    inputs: Sequence[Key]
    outputs: Sequence[Key]


class Network:
    """`nodes` are in running order. `stored` gives a constant's real values, or None for any other tensor."""

    def __init__(
        self, picture: Key, nodes: Iterable[NetworkNode], stored: Callable[[Key], Array | None]
    ) -> None:
        self._picture, self._stored = picture, stored
        self._maker: dict[Key, NetworkNode] = {}
        self._users: dict[Key, list[NetworkNode]] = {picture: []}  # of each tensor that depends on the pixels
        for node in nodes:
            varying = self._varying(node) if node.kind != "SHAPE" else []
            for key in varying:
                self._users[key].append(node)
            if not any(key in self._maker or key == picture for key in node.outputs):
                self._maker |= dict.fromkeys(node.outputs, node)
                self._users |= {key: [] for key in node.outputs if varying}

    def describe(self, output: Key, tensor: Tensor, outputs: Iterable[Key]) -> Tensor:
        """Add to an output's `tensor` what the operators before it show."""
        return replace(tensor, made_by=self.made_by(output), is_features=self.is_features(output, outputs))

    def made_by(self, output: Key) -> str:
        """An output's last operator, ignoring reshapes and casts. A bias counts as part of its layer."""
        nodes = (node for node in self._before(output) if node.kind not in _NEUTRAL)
        last, before = next(nodes, None), next(nodes, None)
        if last and before and last.kind == "ADD" and before.kind in LINEAR and len(self._varying(last)) == 1:
            return before.kind
        makers = [getattr(self._maker.get(key), "kind", "") for key in last.inputs] if last else []
        if last and last.kind == "MUL" and set(makers) <= PROBABILITIES:  # a product of probabilities
            return makers[0]
        return last.kind if last else ""

    def embedding(self, output: Key) -> Key:
        """The input of an output's last layer. A model with no such layer gives an embedding already."""
        if layer := self._last_layer(output):
            key = layer.inputs[0]
            return maker.inputs[0] if (maker := self._maker.get(key)) and maker.kind == "QUANTIZE" else key
        if self.made_by(output) in PROBABILITIES:
            raise ModelError("its scores do not come straight from a dense layer or a convolution")
        return output

    def is_features(self, output: Key, others: Iterable[Key]) -> bool:
        """Whether this output, perhaps reshaped, feeds the last layer of one of `others`."""
        same = {output}
        for node in self._before(output):
            if node.kind not in _NEUTRAL | {"L2_NORMALIZATION"}:
                break
            same.add(node.inputs[0])
        layers = filter(None, map(self._last_layer, others))
        return self.made_by(output) not in PROBABILITIES and any(
            same.intersection(node.inputs) for layer in layers for node in self._before(layer.outputs[0])
        )

    def white(self) -> Choice | None:
        """The input's value for a white pixel, 255 or 1, if the model itself goes on to normalise it."""
        key, gain, offset = self._picture, 1.0, 0.0  # the tensor `key` is gain * input + offset
        node: NetworkNode | None = None
        seen = set()
        while key not in seen and len(users := self._users.get(key, [])) == 1:
            seen.add(key)
            node = users[0]
            if node.kind in _ARITHMETIC:
                swapped = node.inputs[0] != key
                values = self._constant(node.inputs[0 if swapped else -1])
                if values is None or values.size not in (1, 3) or (swapped and node.kind in ("SUB", "DIV")):
                    break
                number = float(values.mean())
                if node.kind in ("ADD", "SUB"):
                    offset += number if node.kind == "ADD" else -number
                elif number:
                    factor = number if node.kind == "MUL" else 1 / number
                    gain, offset = gain * factor, offset * factor
            elif node.kind not in _KEEP_LEVELS:
                break
            key = node.outputs[0]
        if 0 < gain < 1 / 30 or (abs(gain - 1) < 0.01 and offset < -50):
            return Choice(255.0, "the model rescales pixels of 0 to 255 itself")
        if -3 < offset < -0.4 and 0.4 < gain + offset < 3:
            return Choice(1.0, "the model normalises pixels of 0 to 1 itself")
        if node and node.kind == "CONV_2D" and gain <= 1 and self._has_tiny_weights(node):
            return Choice(255.0, f"{ASSUMED}: its first layer's weights are sized for pixels of 0 to 255")
        return None

    def _has_tiny_weights(self, layer: NetworkNode) -> bool:
        """Converters fold a division by 255 into the next convolution, where only its weights show it."""
        weights = self._constant(layer.inputs[1])
        if weights is None or any("NORM" in user.kind.upper() for user in self._users[layer.outputs[0]]):
            return False
        lengths = np.linalg.norm(weights.reshape(len(weights), -1).astype(np.float32), axis=1)
        return bool(0 < lengths.max() < _FILTER_FOR_PIXELS)

    def _last_layer(self, output: Key) -> NetworkNode | None:
        for node in self._before(output):
            if node.kind in LINEAR:
                return node
            # A layer on integers is followed by a cast, and then by a scale that depends on the picture.
            rescaled = node.kind == "MUL" and getattr(self._maker.get(node.inputs[0]), "kind", "") == "CAST"
            plain = node.kind in _ARITHMETIC and (len(self._varying(node)) == 1 or rescaled)
            if not plain and node.kind not in _NEUTRAL | PROBABILITIES | {"LOG_SOFTMAX"}:
                break
        return None

    def _before(self, key: Key) -> Iterator[NetworkNode]:
        """The operators before a tensor, last first, following each one's first non-constant input."""
        for _ in self._maker:  # a damaged file may hold a loop
            if not (node := self._maker.get(key)) or not (varying := self._varying(node)):
                return
            yield node
            key = varying[0]

    def _varying(self, node: NetworkNode) -> list[Key]:
        return [key for key in node.inputs if key in self._users]

    def _constant(self, key: Key) -> Array | None:
        node = self._maker.get(key)
        converted = node and node.kind in ("CAST", "DEQUANTIZE", "RESHAPE")
        return self._stored(node.inputs[0] if node and converted else key)
