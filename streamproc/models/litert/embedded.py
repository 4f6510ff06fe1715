"""What a model says about itself: TFLite metadata, Ultralytics' fields, and the files appended as a ZIP."""

import ast
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamproc.errors import ModelError
from streamproc.models.activations import Calibration
from streamproc.models.labels import MAX_BYTES, Labels, text_lines
from streamproc.models.labels.files import parse_labels
from streamproc.models.litert.metadata import Metadata, OutputMetadata, parse_metadata
from streamproc.models.model import Stated, StatedHead
from streamproc.models.published import from_ultralytics, readable

# A built-in model has its preset and fit in these metadata entries, and its labels in this appended file.
PRESET_KEY, FIT_KEY = "STREAMPROC_PRESET", "STREAMPROC_FIT"
LABEL_FILE = "labels.txt"
TAUGHT_KEY = "STREAMPROC_TAUGHT"  # marks a taught model, whose labels are the names of folders
TAUGHT_VERSION = 1
BUILT_IN_GRAPH = "resnet18"  # its subgraph's name, which also identifies a copy of the file

# Where Ultralytics' exporters have put their fields, newest first, and how each is written.
_ULTRALYTICS: dict[str, Callable[[str], Any]] = {
    "metadata.json": json.loads,
    "TFLITE_ULTRALYTICS_METADATA.json": json.loads,
    "temp_meta.txt": ast.literal_eval,
}


def read_embedded(
    data: bytes, entry: Callable[[str], bytes | None], outputs: int, subgraph: int
) -> list[Stated]:
    """From a model's bytes, and `entry`, which gives its metadata entries by name. Most trusted first."""
    flatbuffer, files = entry("TFLITE_METADATA"), _Files(data)
    metadata = Metadata() if flatbuffer is None else parse_metadata(flatbuffer, subgraph)
    if len(metadata.outputs) not in (0, outputs):
        if not subgraph:
            raise ModelError(f"its metadata describes {len(metadata.outputs)} outputs, but it has {outputs}")
        metadata = replace(metadata, outputs=())  # they are another signature's
    preset, fit = ((entry(key) or b"").decode(errors="replace") or None for key in (PRESET_KEY, FIT_KEY))
    stated = [Stated("the model's file", {"fit": fit} if fit else {}, preset)]
    if ultralytics := _ultralytics(files):
        stated.append(ultralytics)
    elif (facts := entry(TAUGHT_KEY)) is not None:  # a name such as "1 open" keeps its number
        with readable(f"its {TAUGHT_KEY} entry"):
            newer = json.loads(facts)["version"] > TAUGHT_VERSION
        if newer:
            raise ModelError("it was trained by a newer streamproc: upgrade this one")
        names = text_lines(files.read(LABEL_FILE), f"its {LABEL_FILE}")
        stated.append(Stated("the model's file", labels=tuple(names)))
    elif metadata.outputs:
        stated.append(
            Stated("the model's file", heads=tuple(_head(each, files) for each in metadata.outputs))
        )
    elif LABEL_FILE in files.names:
        labels = parse_labels(files.read(LABEL_FILE), f"its {LABEL_FILE}")
        stated.append(Stated("the model's file", labels=labels))
    if metadata.mean:
        stated.append(Stated("metadata", {"mean": metadata.mean, "std": metadata.std}))
    if flatbuffer is not None:
        stated.append(Stated("usual with TFLite metadata", {"fit": "stretch"}))
    return stated


def _head(output: OutputMetadata, files: "_Files") -> StatedHead:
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
    return StatedHead(output.name, labels, display_names, output.threshold, calibration)


def _ultralytics(files: "_Files") -> Stated | None:
    for file in (name for name in _ULTRALYTICS if name in files.names):
        with readable(f"its file {file!r}"):
            if stated := from_ultralytics(_ULTRALYTICS[file](files.read(file).decode())):
                return stated
    return None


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
