"""A model as its file describes it. It does not run itself: a backend does that."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from streamproc.errors import ArgumentError, ModelError
from streamproc.frames import MAX_SIDE, Descriptor, PixelFormat, Size
from streamproc.kernels.sampling import DTYPES
from streamproc.models.activations import Calibration
from streamproc.models.labels import Labels
from streamproc.ops.base import Array

MAX_VALUES = 1 << 28  # in one tensor; a runtime would allocate whatever a shape claims
_SCORE_DTYPES = (*DTYPES, "int16", "float64")
ASSUMED = "assumed"  # a Choice whose origin begins with this word causes a warning

TARGET_SIZES = "orig_target_sizes"  # a DETR's second input: the width and height to scale its boxes to

_USUAL_SIDE = 224  # for a model that takes any size

Settings = dict[str, Any]  # some of mean, std, fit, channels and size
Fill = Callable[[Array], object]
Runner = Callable[[Fill], list[Array]]
"""Calls `fill` to write the input, runs the model, and returns its outputs as new arrays. Not thread-safe."""


class Choice(NamedTuple):
    """A setting's value and where it came from, as `streamproc inspect` shows them."""

    value: Any
    origin: str


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # -1 where the model leaves it open
    dtype: str
    quantization: tuple[float, int] | None = None
    made_by: str = ""  # the last operator before it, ignoring reshapes and casts
    is_features: bool = False  # whether it feeds the last layer of another output
    alias: str = ""  # its name in a signature

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"

    def real_values(self, stored: Array) -> Array:
        """Dequantise this tensor's contents into a new float32 array."""
        values = stored.astype("float32")
        return (values - self.quantization[1]) * self.quantization[0] if self.quantization else values


@dataclass(frozen=True)
class HeadFacts:
    """What a model's files say about one of its outputs."""

    name: str = ""
    labels: Labels = ()
    display_names: dict[str, Labels] = field(default_factory=dict)  # by locale
    threshold: float | None = None
    calibration: Calibration | None = None
    edges: tuple[int, ...] = ()  # for boxes: the places of left, top, right and bottom among four numbers

    def names_in(self, locale: str) -> Labels:
        """The display names for `pt-BR` if there are any, else those for `pt`."""
        known = {key.lower().replace("_", "-"): names for key, names in self.display_names.items()}
        locale = locale.lower().replace("_", "-")
        return known.get(locale) or known.get(locale.partition("-")[0], ())


@dataclass(frozen=True)
class Facts:
    """What one source, such as a model's metadata or a file beside it, says about the model."""

    origin: str
    settings: Settings = field(default_factory=dict)
    preset: str | None = None
    heads: tuple[HeadFacts, ...] = ()  # one for each output, or none
    labels: Labels = ()  # for whichever output they fit
    multi_label: bool = False
    family: str = ""  # of networks, if the source names it
    detects: bool = False  # whether the source says that it is an object detector
    is_beside: bool = False  # it comes from a file in the same folder, which may describe another model


class BoxOperator(NamedTuple):
    """What is known of the operator that selects a detector's boxes."""

    outputs: tuple[int, ...] = ()  # the outputs for boxes, classes, scores and count, if it is the last
    classes: int | None = None  # not counting the background


class Model:
    """Each file format has a subclass, which reads the file and sets these fields."""

    format: str  # as the table of backends names it
    outputs: tuple[Tensor, ...]
    path: Path | None = None
    data: bytes = b""  # the whole model, for a backend to load
    operators: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()  # the one in use comes first
    white: Choice | None = None  # the input for a white pixel (255 or 1), if the model normalises for itself
    box_operator: BoxOperator | None = None
    fixed_inputs: tuple[str, ...] = ()  # the file's other inputs, which `data` has as constants
    quantized = False
    stateful = False  # whether it has variables that last from one run to the next
    built_in = False

    def __init__(
        self, name: str, inputs: Sequence[Tensor], facts: Sequence[Facts], size: Size | None
    ) -> None:
        """`facts` has the most trusted source first. `size` is the user's."""
        if len(inputs) != 1:
            raise ModelError(_not_for_pictures(inputs))
        self.name, self.input, self.facts = name, inputs[0], tuple(facts)
        sizes = [Choice(size, "argument")] if size else []
        sizes += [Choice(each.settings["size"], each.origin) for each in facts if "size" in each.settings]
        sizes.append(Choice((_USUAL_SIDE, _USUAL_SIDE), f"{ASSUMED}: the model takes any size"))
        self.picture, self.shape = _picture(self.input, sizes[0].value)
        self.batch = self.shape[0] if len(self.shape) == 4 else 1
        self.size_origin = sizes[0].origin if -1 in self.input.shape[1:] else None
        if size and size != self.picture.size:
            sides = *size, *self.picture.size
            raise ArgumentError("size is {}x{}, but the model takes only {}x{}".format(*sides))

    @staticmethod
    def score_outputs(outputs: Sequence[Tensor]) -> list[int]:
        """The positions of the outputs whose type could hold scores."""
        if kept := [index for index, output in enumerate(outputs) if output.dtype in _SCORE_DTYPES]:
            return kept
        raise ModelError(f"it gives {', '.join(map(str, outputs)) or 'nothing'}, not scores")

    def head_facts(self, output: int) -> HeadFacts:
        return next((each.heads[output] for each in self.facts if each.heads), HeadFacts())

    def embedding_model(self, output: int) -> "Model":
        """A model with the same input, whose one output is the input of `output`'s last layer."""
        raise ModelError("its layers are hidden")

    def with_data(self, data: bytes, *outputs: Tensor) -> Self:
        """A copy with another graph, which has the same input and perhaps other `outputs`."""
        model = copy.copy(self)
        model.data, model.outputs = data, outputs or self.outputs
        return model


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]


def _picture(tensor: Tensor, size: Size) -> tuple[Descriptor, tuple[int, ...]]:
    """The picture that an input takes, and the input's shape with `size` for any sides left open."""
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
    layout = "nhwc" if axes[2] in (1, 3) else "nchw"
    height, width, depth = axes if layout == "nhwc" else (*axes[1:], axes[0])
    width, height = size[0] if width < 0 else width, size[1] if height < 0 else height
    axes = (height, width, depth) if layout == "nhwc" else (depth, height, width)
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE:
        raise ModelError(_not_for_pictures([tensor]))
    if (values := max(batch, default=1) * width * height * depth) > MAX_VALUES:
        raise ModelError(f"its input would hold {values:,} values, where the limit is {MAX_VALUES:,}")
    if not batch and depth == 1 and layout == "nchw":
        layout = "nhwc"  # Keras' (batch, height, width), which is no sign of PyTorch
    format = PixelFormat.RGB if depth == 3 else PixelFormat.GRAY
    picture = Descriptor(
        (width, height), format, dtype=tensor.dtype, layout=layout, quantization=tensor.quantization
    )
    return picture, batch + axes


def _not_for_pictures(inputs: Sequence[Tensor]) -> str:
    text = any(tensor.dtype in ("string", "int32", "int64") and len(tensor.shape) < 3 for tensor in inputs)
    like = ", like a text model" if text else ""
    return (
        f"it takes {' and '.join(map(str, inputs[:4])) or 'no input'}{like}, "
        f"but an image classifier or a detector takes one RGB or grey picture of {', '.join(DTYPES)}"
    )
