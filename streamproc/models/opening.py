"""Opens a model's file, or a function, with the backend that can run it."""

import io
import re
import threading
import weakref
import zipfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, cast

from streamproc.errors import ArgumentError, ModelError
from streamproc.frames import Size
from streamproc.models.companions import model_files, stamp
from streamproc.models.function import FunctionModel
from streamproc.models.labels import MAX_BYTES, Numbered
from streamproc.models.labels.files import parse_labels
from streamproc.models.model import MAX_MODEL_BYTES, Model, Stated
from streamproc.models.published import from_configs

if TYPE_CHECKING:
    from streamproc.models.litert.detection import LiteRtDetector

_TFLITE, _ONNX, _ZIP = rb".{4}TFL3", rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", rb"PK\x03\x04"
_CONVERT = "convert it to .tflite or .onnx"

# Files that users mistake for a runnable model, by a pattern for their first bytes.
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"\x89HDF": f"it is a Keras (HDF5) model: {_CONVERT}",
    rb".{4}ORTM": "it is in ONNX Runtime's own format: give the .onnx that it was made from",
    rb"\x80[\x02-\x05]": f"it is a Python pickle, such as a PyTorch model: {_CONVERT}",
    rb'.{8}\{"': "it holds safetensors weights, not a .tflite or .onnx model",
    rb"version https://git-lfs": "it is a Git LFS pointer: run `git lfs pull`",
    rb"\s*<": "it is a web page: download the raw file",
}
_TEACHABLE_MACHINE = ("model_unquant.tflite", "model.tflite", "model_edgetpu.tflite")

_open: "weakref.WeakValueDictionary[Hashable, Model]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def open_model(path: Path, size: Size | None = None, signature: str | None = None) -> Model:
    """Load a model. One that is already in use is shared, unless one of its files has changed."""
    stamps = tuple(stamp(file) for file in model_files(path) if file.exists())
    return _shared((path.resolve(), stamps, size, signature), lambda: _load(path, size, signature))


def open_detector(path: Path) -> "LiteRtDetector":
    from streamproc.models.litert.detection import LiteRtDetector

    def load() -> Model:
        if not _begins(data := read_model(path), _TFLITE):
            raise ModelError("a detector must be a .tflite file, in the form of TFLite's Task Library")
        return LiteRtDetector(path, data)

    return cast(LiteRtDetector, _shared((path.resolve(), stamp(path), "detector"), load))


def open_function(function: Callable[..., Any], size: Size | None) -> Model:
    """Wrap a function. A bound method is a new object at each access, so its key is its self and function."""
    key = id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function)), size
    return _shared(key, lambda: FunctionModel(function, size))


@contextmanager
def naming_in_errors(model: object) -> Iterator[None]:
    """Name the model in an error. A function's own error stays its cause."""
    try:
        yield
    except (ModelError, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise ModelError(f"cannot use the model {model}: {cause}") from error.__cause__


def _shared(key: Hashable, make: Callable[[], Model]) -> Model:
    with _opening:
        if (model := _open.get(key)) is None:
            model = _open[key] = make()
        return model


def read_model(path: Path) -> bytes:
    """The bytes are copied, not mapped, so that a model may be replaced while it runs."""
    with path.open("rb") as file:
        _check_start(file.read(64), _TFLITE, _ONNX, _ZIP)
    _check_length(path.stat().st_size)
    return path.read_bytes()


def _load(path: Path, size: Size | None, signature: str | None) -> Model:
    data = read_model(path)
    if _begins(data, _ZIP):
        data, stated = _unzip(data)
        _check_start(data[:64], _TFLITE, _ONNX)
    else:
        stated = from_configs(path)
    if _begins(data, _TFLITE):
        from streamproc.models.litert.file import LiteRtModel

        return LiteRtModel(path, data, stated, size, signature)
    if signature is not None:
        raise ArgumentError("an ONNX model has no signatures: leave out signature, or set output")
    from streamproc.models.onnx.file import OnnxModel

    return OnnxModel(path, data, stated, size)


def _unzip(data: bytes) -> tuple[bytes, list[Stated]]:
    """The one model in a download such as Teachable Machine's, and the labels.txt beside it."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {PurePosixPath(each.filename): each for each in archive.infolist()}
            model = _only_model([name for name in files if not name.name.startswith(".")])  # macOS adds ._*
            _check_length(files[model].file_size)
            with archive.open(files[model]) as file:
                data = file.read(MAX_MODEL_BYTES)
            if not (listing := files.get(model.with_name("labels.txt"))):
                return data, []
            with archive.open(listing) as file:
                labels = parse_labels(file.read(MAX_BYTES + 1), "its labels.txt")
    except ModelError:
        raise
    except Exception as error:  # zipfile passes on zlib's errors, and raises five kinds of its own
        raise ModelError(f"it is a ZIP, but truncated or damaged: {error}") from None
    taught = model.name in _TEACHABLE_MACHINE and isinstance(labels, Numbered)
    return data, [Stated("its labels.txt", preset="teachable-machine" if taught else None, labels=labels)]


def _only_model(files: list[PurePosixPath]) -> PurePosixPath:
    models = [file for file in files if file.suffix.lower() in (".tflite", ".onnx")]
    if len(models) == 1:
        return models[0]
    if models:
        raise ModelError(f"it is a ZIP of {len(models)} models: unpack it, and name one")
    if any(file.name in ("keras_model.h5", "weights.bin", "saved_model.pb") for file in files):
        raise ModelError("it is a ZIP for TensorFlow or TensorFlow.js: export the model as TensorFlow Lite")
    raise ModelError(
        f"it is a ZIP with no .tflite or .onnx in it. If it is from Keras or PyTorch, {_CONVERT}"
    )


def _begins(data: bytes, pattern: bytes) -> bool:
    return bool(re.match(pattern, data, re.DOTALL))


def _check_start(start: bytes, *patterns: bytes) -> None:
    if not any(_begins(start, pattern) for pattern in patterns):
        found = (what for pattern, what in _OTHER_FILES.items() if _begins(start, pattern))
        raise ModelError(next(found, f"it is not ONNX, and not a .tflite file: it begins {start[:16]!r}"))


def _check_length(length: int) -> None:
    if length > MAX_MODEL_BYTES:
        raise ModelError(f"it is larger than {MAX_MODEL_BYTES >> 30} GB")
