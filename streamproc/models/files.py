"""A model's files: its format, and the others that belong to it, such as its settings and ONNX weights."""

import os
import re
from collections.abc import Hashable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import TypeVar

from streamproc.errors import ModelError
from streamproc.host import file_stamp

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
MAX_MODEL_BYTES = 2 << 30  # the most that a flatbuffer or a protobuf can address
CONVERT = "convert it to .tflite or .onnx"

# Each format's first bytes, and those of files that users mistake for a model.
_FORMATS = {
    "zip": rb"PK\x03\x04",
    "tflite": rb".{4}TFL3",
    "onnx": rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
}
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"\x89HDF": f"it is a Keras (HDF5) model: {CONVERT}",
    rb".{4}ORTM": "it is in ONNX Runtime's own format: give the .onnx that it was made from",
    rb"\x80[\x02-\x05]": f"it is a Python pickle, such as a PyTorch model: {CONVERT}",
    rb'.{8}\{"': "it holds safetensors weights, not a .tflite or .onnx model",
    rb"version https://git-lfs": "it is a Git LFS pointer: run `git lfs pull`",
    rb"\s*<": "it is a web page: download the raw file",
}

_Path = TypeVar("_Path", bound=PurePath)


def format_of(data: bytes, zipped: bool = True) -> str:
    """The format that the bytes begin as. For any other file, the error says what it is."""
    for format, pattern in _FORMATS.items():
        if re.match(pattern, data, re.DOTALL) and (zipped or format != "zip"):
            return format
    found = (what for pattern, what in _OTHER_FILES.items() if re.match(pattern, data[:64], re.DOTALL))
    raise ModelError(next(found, f"it is not ONNX, and not a .tflite file: it begins {data[:16]!r}"))


def check_length(length: int) -> None:
    if length > MAX_MODEL_BYTES:
        raise ModelError(f"it is larger than {MAX_MODEL_BYTES >> 30} GB")


def read_model(path: Path) -> bytes:
    """The bytes are copied, not mapped, so that a model may be replaced while it runs."""
    with path.open("rb") as file:
        format_of(file.read(64))
    check_length(path.stat().st_size)
    return path.read_bytes()


def config_places(model: _Path, name: str) -> list[_Path]:
    """Where to look: the model's folder, and its parent if the folder is named like `onnx`."""
    nested = model.parent.name.lower() in ("onnx", "tflite", "litert")
    return [model.parent / name, *([model.parent.parent / name] if nested else [])]


def find_config(model: Path, name: str) -> Path | None:
    return next((path for path in config_places(model, name) if os.path.isfile(path)), None)  # noqa: PTH113 (pathlib's may raise)


def weight_files(model: Path) -> tuple[str, ...]:
    """An ONNX model's weight files, relative to its folder. Errors are left for `open_model` to report."""
    if model.suffix.lower() == ".onnx":
        with suppress(OSError, ModelError):
            return _weight_files(model, file_stamp(model))
    return ()


@lru_cache(maxsize=64)
def _weight_files(model: Path, stamp: Hashable) -> tuple[str, ...]:
    from streamproc.models.onnx.graph import external_tensors, parse

    return tuple(dict.fromkeys(place["location"] for _, place in external_tensors(parse(read_model(model)))))


def model_files(model: Path) -> list[Path]:
    """The model's file, and then the others that are read with it. Copies must keep their relative places."""
    configs = (find_config(model, name) for name in (CONFIG, PREPROCESSOR))
    return [model, *(model.parent / name for name in weight_files(model)), *filter(None, configs)]
