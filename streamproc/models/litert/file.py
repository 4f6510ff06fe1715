"""A `.tflite` file, read once and checked to be an image classifier."""

import math
import re
import threading
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.litert_model.litert_model import LiteRtError, Model, PerTensorQuantization

from streamproc.errors import ModelError
from streamproc.frames import MAX_SIDE, Descriptor, PixelFormat
from streamproc.kernels.sampling import DTYPES
from streamproc.models.litert.embedded import read_embedded
from streamproc.models.litert.native_log import quiet

_MAX_BYTES = 2 << 30  # the most that a flatbuffer can address
_MAX_VALUES = 1 << 28  # in one tensor; LiteRT would allocate whatever a shape claims
_USUAL_SIDE = 224  # for a model that takes any size

# What people bring in place of a .tflite, by how it begins.
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"\x89HDF": "it is a Keras (HDF5) model: convert it to .tflite",
    rb"PK\x03\x04": "it is a ZIP, such as a Keras or PyTorch model or a download to unpack, not a .tflite",
    rb"\x08[\x01-\x1f][\x12\x1a\x28\x3a\x42]": "it is an ONNX or TensorFlow model: convert it to .tflite",
    rb"\x80[\x02-\x05]": "it is a Python pickle, such as a PyTorch model: convert it to .tflite",
    rb'.{8}\{"': "it holds safetensors weights, not a .tflite model",
    rb"version https://git-lfs": "it is a Git LFS pointer: run `git lfs pull`",
    rb"\s*<": "it is a web page: download the raw file",
}
WEIGHTED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}  # their inputs: values, weights, bias
# Operators that change a tensor's shape or type but not what its values mean.
_NEUTRAL = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE", "CAST"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # -1 where the model leaves it open
    dtype: str
    quantization: tuple[float, int] | None
    made_by: str  # the last operator that gave its values their meaning

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"


class ModelFile:
    """Everything that follows from the file alone. Classifiers on the same file share one of these."""

    def __init__(self, path: Path) -> None:
        self.path, self.data = path, _read(path)
        try:
            with quiet():
                model = Model.load_from_bytes(self.data)
            graph = model.subgraph(0)
            inputs, self.outputs = [*map(_tensor, graph.inputs)], tuple(map(_tensor, graph.outputs))
            self.operators = tuple(op.custom_code or op.name for op in graph.ops)
            largest = max((math.prod(tensor.shape or ()) for tensor in graph.tensors), key=abs, default=0)
            weights = [op.inputs[1] for op in graph.ops if op.name in WEIGHTED]
            self.quantized = any("INT" in tensor.element_type.name for tensor in weights)
        except (LiteRtError, ValueError, IndexError):
            raise ModelError("it is a .tflite file, but truncated or damaged") from None
        if abs(largest) > _MAX_VALUES:
            raise ModelError(f"it has a tensor of {abs(largest):,} values, so it is probably damaged")
        if "TFLite_Detection_PostProcess" in self.operators:
            raise ModelError("it is an object detector, not an image classifier")
        if len(inputs) != 1:
            raise ModelError(_not_for_pictures(inputs))
        self.input = inputs[0]
        self.picture, self.shape = _picture(self.input)
        self.batch = self.shape[0] if len(self.shape) == 4 else 1
        if not self.outputs or any(output.dtype not in (*DTYPES, "int16") for output in self.outputs):
            raise ModelError(f"it gives {', '.join(map(str, self.outputs)) or 'nothing'}, not scores")
        self.embedded = read_embedded(self.data, model.metadata, len(self.outputs))


_open: "weakref.WeakValueDictionary[Hashable, ModelFile]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def open_model(path: Path) -> ModelFile:
    """The file as it is now. It is read again only if it has changed, or nothing holds it any more."""
    status = path.stat()
    key = path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns
    with _opening:
        if (model := _open.get(key)) is None:
            model = _open[key] = ModelFile(path)
        return model


def _read(path: Path) -> bytes:
    """The bytes are copied, not mapped, so that a model may be replaced while it runs."""
    with path.open("rb") as file:
        start = file.read(64)
    if start[4:8] != b"TFL3":
        found = (what for pattern, what in _OTHER_FILES.items() if re.match(pattern, start, re.DOTALL))
        raise ModelError(next(found, f"it is not a .tflite file: it begins {start[:16]!r}"))
    if path.stat().st_size > _MAX_BYTES:
        raise ModelError(f"it is larger than {_MAX_BYTES >> 30} GB")
    return path.read_bytes()


def _tensor(tensor: Any) -> Tensor:
    dtype, given = tensor.element_type.name.lower().removeprefix("tf_"), tensor.quantization
    quantization = None
    if "int" in dtype and given is not None:
        if not isinstance(given, PerTensorQuantization) or not 0 <= given.scale < np.inf:
            raise ModelError(f"its tensor {tensor.name!r} does not have one valid scale and zero point")
        quantization = (given.scale, given.zero_point) if given.scale else None
    op, seen = tensor.defining_op, set()
    while op and op.name in _NEUTRAL and op not in seen:
        seen.add(op)
        op = op.inputs[0].defining_op
    return Tensor(tensor.name, tensor.shape or (), dtype, quantization, op.name if op else "")


def _picture(tensor: Tensor) -> tuple[Descriptor, tuple[int, ...]]:
    """The picture that an input takes, and the input's shape with nothing left open."""
    shape = tensor.shape
    batch: tuple[int, ...]
    axes: tuple[int, ...]
    if len(shape) == 4:
        batch, axes = (max(shape[0], 1),), shape[1:]
    elif len(shape) == 3 and shape[0] == -1:
        batch, axes = (), (1, *shape[1:])
    else:  # no batch axis, or a grey picture with no channel axis: either way the same bytes
        batch, axes = (), shape
    if len(axes) != 3 or not {axes[0], axes[2]} & {1, 3} or tensor.dtype not in DTYPES:
        raise ModelError(_not_for_pictures([tensor]))
    axes = tuple(_USUAL_SIDE if side < 0 else side for side in axes)
    layout = "nhwc" if axes[2] in (1, 3) else "nchw"
    height, width, depth = axes if layout == "nhwc" else (*axes[1:], axes[0])
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise ModelError(_not_for_pictures([tensor]))
    if not batch and depth == 1 and layout == "nchw":
        layout = "nhwc"  # Keras' (batch, height, width), which is no sign of PyTorch
    format = PixelFormat.RGB if depth == 3 else PixelFormat.GRAY
    picture = Descriptor(
        (width, height), format, dtype=tensor.dtype, layout=layout, quantization=tensor.quantization
    )
    return picture, batch + axes


def _not_for_pictures(inputs: list[Tensor]) -> str:
    text = any(tensor.dtype in ("string", "int32", "int64") and len(tensor.shape) < 3 for tensor in inputs)
    return (
        f"it takes {' and '.join(map(str, inputs[:4])) or 'no input'}{', like a text model' * text}, "
        f"but an image classifier takes one RGB or grey picture of {', '.join(DTYPES)}"
    )
