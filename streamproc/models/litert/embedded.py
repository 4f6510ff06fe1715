"""What a model says about itself: TFLite metadata, Ultralytics' fields, and the files appended as a ZIP."""

import ast
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from streamproc.errors import ModelError
from streamproc.models.activations import Calibration
from streamproc.models.labels import MAX_BYTES, Labels, parse_labels, text_lines
from streamproc.models.litert.metadata import Metadata, OutputMetadata, parse_metadata

# A built-in model has its preset and fit in these metadata entries, and its labels in this appended file.
PRESET_KEY, FIT_KEY = "STREAMPROC_PRESET", "STREAMPROC_FIT"
LABEL_FILE = "labels.txt"

# Where Ultralytics' exporters have put their fields, newest first, and how each is written.
_ULTRALYTICS: dict[str, Callable[[str], Any]] = {
    "metadata.json": json.loads,
    "TFLITE_ULTRALYTICS_METADATA.json": json.loads,
    "temp_meta.txt": ast.literal_eval,
}


@dataclass(frozen=True)
class EmbeddedHead:
    name: str = ""
    labels: Labels = ()
    display_names: dict[str, Labels] = field(default_factory=dict)  # by locale
    threshold: float | None = None
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Embedded:
    has_metadata: bool
    preset: str | None
    fit: str | None
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None
    heads: tuple[EmbeddedHead, ...]  # one for each output


def read_embedded(data: bytes, entry: Callable[[str], bytes | None], outputs: int) -> Embedded:
    """From a model's bytes, and `entry`, which gives its metadata entries by name."""
    flatbuffer, files = entry("TFLITE_METADATA"), _Files(data)
    metadata = Metadata() if flatbuffer is None else parse_metadata(flatbuffer)
    if len(metadata.outputs) not in (0, outputs):
        raise ModelError(f"its metadata describes {len(metadata.outputs)} outputs, but it has {outputs}")
    preset, fit = ((entry(key) or b"").decode(errors="replace") or None for key in (PRESET_KEY, FIT_KEY))
    if names := _ultralytics_names(files):
        preset, heads = "ultralytics", [EmbeddedHead(labels=names)]
    elif not metadata.outputs and LABEL_FILE in files.names:
        heads = [EmbeddedHead(labels=parse_labels(files.read(LABEL_FILE), f"its {LABEL_FILE}"))]
    else:
        heads = [_head(output, files) for output in metadata.outputs]
    heads += [EmbeddedHead()] * (outputs - len(heads))
    return Embedded(flatbuffer is not None, preset, fit, metadata.mean, metadata.std, tuple(heads))


def _head(output: OutputMetadata, files: "_Files") -> EmbeddedHead:
    labels: Labels = ()
    display_names: dict[str, Labels] = {}
    for name, locale in output.label_files:
        data, what = files.read(name), f"its file {name!r}"
        names = parse_labels(data, what)
        labels = labels or names
        if len(names) != len(labels):  # its last classes may be blank, with no name in this language
            names = tuple(text_lines(data, what))
        if len(names) != len(labels):
            raise ModelError(f"{what} has {len(names)} names for {len(labels)} labels")
        if locale:
            display_names.setdefault(locale, names)
    calibration = None
    if output.calibration:
        name, transform, default = output.calibration
        calibration = Calibration.parse(files.read(name), transform, default, f"its file {name!r}")
    return EmbeddedHead(output.name, labels, display_names, output.threshold, calibration)


def _ultralytics_names(files: "_Files") -> Labels:
    for file in (name for name in _ULTRALYTICS if name in files.names):
        try:
            fields = _ULTRALYTICS[file](files.read(file).decode())
            if not isinstance(fields, dict) or not {"task", "names"} <= fields.keys():
                continue  # another tool's file of the same name
            if fields["task"] != "classify":
                raise ModelError(f"it is an Ultralytics {fields['task']!r:.30} model: export a -cls one")
            names = fields["names"]
            names = {int(k): v for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
            return tuple(str(names[index]) for index in range(len(names)))
        except (ValueError, TypeError, KeyError, SyntaxError, RecursionError, MemoryError):
            raise ModelError(f"its file {file!r} is damaged") from None
    return ()


class _Files:
    """The ZIP at the end of a model. All that is read from it counts towards one limit."""

    def __init__(self, data: bytes) -> None:
        self._left = MAX_BYTES
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            self.names = set(self._archive.namelist())
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            self.names = set()

    def read(self, name: str) -> bytes:
        if name not in self.names:
            raise ModelError(f"its metadata names the file {name!r:.80}, which it lacks: is it truncated?")
        info = self._archive.getinfo(name)
        self._left -= info.file_size
        if self._left < 0:
            raise ModelError(
                f"its file {name!r} is too large: {info.file_size:,} bytes, "
                f"where all its text may take {MAX_BYTES >> 20} MB"
            )
        try:
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is neither stored nor deflated")  # the others cannot be bounded
            with self._archive.open(info) as file:
                return file.read(info.file_size)
        except Exception as error:  # zipfile passes on zlib's errors, and raises five kinds of its own
            raise ModelError(f"its file {name!r} is damaged: {error}") from None
