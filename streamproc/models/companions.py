"""The other files that belong to a model's file: its published settings, and an ONNX model's weights."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import TypeVar

from streamproc.errors import ModelError
from streamproc.host import version_of

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"

_Path = TypeVar("_Path", bound=PurePath)
Stamp = tuple[int, ...]


def stamp(path: Path) -> Stamp:
    return version_of(path.stat())


def config_places(model: _Path, name: str) -> list[_Path]:
    """Where to look: the model's folder, and its parent if the folder is named like `onnx`."""
    nested = model.parent.name.lower() in ("onnx", "tflite", "litert")
    return [model.parent / name, *[model.parent.parent / name] * nested]


def find_config(model: Path, name: str) -> Path | None:
    return next((path for path in config_places(model, name) if os.path.isfile(path)), None)  # noqa: PTH113 (pathlib's may raise)


def weight_files(model: Path) -> tuple[str, ...]:
    """An ONNX model's weight files, relative to its folder. Errors are left for `open_model` to report."""
    if model.suffix.lower() == ".onnx":
        with suppress(OSError, ModelError):
            return _weight_files(model, stamp(model))
    return ()


@lru_cache(maxsize=64)
def _weight_files(model: Path, version: Stamp) -> tuple[str, ...]:
    from streamproc.models.onnx.graph import external_files, parse
    from streamproc.models.opening import read_model

    return external_files(parse(read_model(model)))


def model_files(model: Path) -> list[Path]:
    """The model's file, and then the others that are read with it. Copies must keep their relative places."""
    configs = (find_config(model, name) for name in (CONFIG, PREPROCESSOR))
    return [model, *(model.parent / name for name in weight_files(model)), *filter(None, configs)]
