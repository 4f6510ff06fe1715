"""How a picture becomes a model's input, and where each choice came from."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamproc.errors import ArgumentError, ModelError, choose
from streamproc.frames import Descriptor, PixelFormat
from streamproc.models.litert.file import ModelFile
from streamproc.ops import Arrange, Cast, Grayscale, Normalize, Operator, Quantize, Resize, Rgb

log = logging.getLogger(__name__)

Settings = dict[str, Any]

PRESETS: dict[str, Settings] = {
    "teachable-machine": {"mean": (127.5,), "std": (127.5,), "fit": "crop"},
    "ultralytics": {"mean": (0.0,), "std": (255.0,), "fit": "crop"},
    # 255 times (0.485, 0.456, 0.406) and (0.229, 0.224, 0.225)
    "imagenet": {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375), "fit": "crop"},
}
ASSUMED = "assumed"


class Choice(NamedTuple):
    value: Any
    origin: str


@dataclass(frozen=True)
class Preparation:
    operators: tuple[Operator, ...]
    choices: dict[str, Choice]


def prepare(
    model: ModelFile,
    preset: str | None = None,
    mean: Any = None,
    std: Any = None,
    fit: str | None = None,
    filter: str = "area",
) -> Preparation:
    """Arguments override a preset, a preset overrides the file, and what is left is assumed."""
    picture = model.picture
    sources = [("argument", _given(picture, mean, std, fit))]
    if preset is not None:
        preset = choose("preset", preset, PRESETS)
        sources.append((f"preset {preset}", _suited(picture, PRESETS[preset])))
    sources += [*_stated(model), _usual(picture)]
    choices = {
        key: next(Choice(settings[key], origin) for origin, settings in sources if key in settings)
        for key in ("mean", "std", "fit")
    }
    resize = Resize(picture.size, choices["fit"].value, filter)
    choices["fit"] = choices["fit"]._replace(value=resize.fit)
    choices["filter"] = Choice(resize.filter, "default" if resize.filter == "area" else "argument")
    if -1 in model.input.shape[1:]:
        choices["size"] = Choice("{}x{}".format(*picture.size), f"{ASSUMED}: the model takes any size")
    operators: list[Operator] = [
        resize,
        Grayscale() if picture.format is PixelFormat.GRAY else Rgb(),
        Normalize(choices["mean"].value, choices["std"].value),
    ]
    if picture.quantization:
        operators.append(Quantize(*picture.quantization))
    if picture.dtype != "float32":
        operators.append(Cast(picture.dtype, round=True))
    if picture.layout != "nhwc":
        operators.append(Arrange(picture.layout))
    return Preparation(tuple(operators), choices)


def _given(picture: Descriptor, mean: Any, std: Any, fit: str | None) -> Settings:
    means, stds = Normalize(0 if mean is None else mean, 1).mean, Normalize(1, 1 if std is None else std).std
    settings: Settings = {} if fit is None else {"fit": fit}
    for key, given, numbers in ("mean", mean, means), ("std", std, stds):
        if len(numbers) != 1 and (len(numbers) != 3 or picture.format is PixelFormat.GRAY):
            wanted = (
                "one number for a grey model" if picture.format is PixelFormat.GRAY else "one number or three"
            )
            raise ArgumentError(f"{key} must be {wanted}, not {given!r}")
        if given is not None:
            settings[key] = numbers
    if max(stds) < 1 and max(map(abs, means)) <= 1:
        log.warning("mean and std apply to pixels of 0 to 255: if yours are for 0 to 1, multiply them by 255")
    return settings


def _stated(model: ModelFile) -> list[tuple[str, Settings]]:
    embedded, picture = model.embedded, model.picture
    sources: list[tuple[str, Settings]] = (
        [("the model's file", {"fit": embedded.fit})] if embedded.fit else []
    )
    if embedded.preset:
        if embedded.preset not in PRESETS:
            raise ModelError(f"it names the unknown preset {embedded.preset[:40]!r}")
        sources.append((f"the model's preset, {embedded.preset}", _suited(picture, PRESETS[embedded.preset])))
    if embedded.mean:
        settings = _suited(picture, {"mean": embedded.mean, "std": embedded.std})
        if picture.quantization and not _within_range(picture, settings):
            # Some writers state what the raw bytes need (0 and 1), not what the real values do.
            sources.append(("the tensor's range, which the metadata's values overrun", _whole_range(picture)))
        sources.append(("metadata", settings))
    if embedded.has_metadata:
        sources.append(("usual with TFLite metadata", {"fit": "stretch"}))
    return sources


def _suited(picture: Descriptor, settings: Settings) -> Settings:
    """Settings meant for real values in colour, as they apply to this input."""
    if "int" in picture.dtype and not picture.quantization:  # it takes pixels, and normalises them itself
        return settings | _whole_range(picture)
    if picture.format is PixelFormat.GRAY:
        return settings | {key: (float(np.mean(settings[key])),) for key in ("mean", "std")}
    return settings


def _usual(picture: Descriptor) -> tuple[str, Settings]:
    """What models of this kind nearly always want."""
    from_pytorch = picture.layout == "nchw"
    if "int" in picture.dtype:
        # The converter fitted the range to the inputs that it saw. ImageNet's run from -2.12 to 2.64.
        low, high = _real_range(picture)
        if low < -1.75 and 2.25 < high < 3:
            return f"{ASSUMED}: the tensor's range is ImageNet's", _suited(picture, PRESETS["imagenet"])
        settings = _whole_range(picture) | {"fit": "crop" if from_pytorch else "stretch"}
        return f"{ASSUMED}: usual for {picture.dtype}: pixels span the tensor's range", settings
    if from_pytorch:
        return f"{ASSUMED}: usual for channels first", _suited(picture, PRESETS["imagenet"])
    return f"{ASSUMED}: usual for channels last", {"mean": (127.5,), "std": (127.5,), "fit": "stretch"}


def _real_range(picture: Descriptor) -> tuple[float, float]:
    (scale, zero_point), limits = picture.quantization or (1.0, 0), np.iinfo(picture.dtype)
    return (limits.min - zero_point) * scale, (limits.max - zero_point) * scale


def _whole_range(picture: Descriptor) -> Settings:
    """The mean and std under which black is an integer input's lowest value and white its highest."""
    scale, zero_point = picture.quantization or (1.0, 0)
    return {"mean": (float(zero_point - np.iinfo(picture.dtype).min),), "std": (1 / scale,)}


def _within_range(picture: Descriptor, settings: Settings) -> bool:
    """Whether the tensor can hold at least half of what this normalisation makes of 0..255."""
    low, high = _real_range(picture)
    values = (np.arange(256)[:, None] - settings["mean"]) / settings["std"]
    return bool(np.mean((low <= values) & (values <= high)) >= 0.5)
