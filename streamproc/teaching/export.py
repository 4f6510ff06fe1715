"""A backbone and its head as one ordinary `.tflite`, with standard metadata."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from streamproc.errors import ModelError
from streamproc.frames import PixelFormat
from streamproc.models.litert.embedded import FIT_KEY, LABEL_FILE, TAUGHT_KEY, TAUGHT_VERSION
from streamproc.models.litert.file import LiteRtModel
from streamproc.models.litert.graph import TfliteGraph
from streamproc.models.model import Model
from streamproc.ops import Normalize, Resize
from streamproc.ops.image import Bgr
from streamproc.teaching.backbones import Backbone
from streamproc.teaching.head import TaughtHead
from streamproc.teaching.metadata import classifier_metadata
from streamproc.teaching.saving import FileKind
from streamproc.teaching.splicing import append

_EXAMPLES_KEY = "STREAMPROC_EXAMPLES"  # the start of each example file's hash
_HASH_BYTES = 6
_MOST_HASHES = 4096


def _is_taught_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3" and TAUGHT_KEY.encode() in file.read()


TAUGHT_MODEL = FileKind("a model that streamproc taught", _is_taught_model)


def check_exportable(backbone: Backbone) -> None:
    advice = "it can be the backbone of `teach` in a pipeline, but `train` cannot save it"
    if not all(isinstance(network.model, LiteRtModel) for network in backbone.networks):
        raise ModelError(f"{backbone.name} is not a .tflite: {advice}")
    if backbone.step(Bgr):
        raise ModelError(f"{backbone.name} takes quantised BGR, which TFLite metadata cannot state: {advice}")


def export(head: TaughtHead, digests: Iterable[bytes]) -> bytes:
    """The file. `digests` are those of the example files."""
    backbone = head.choice.backbone
    first, *others = (extractor.model for extractor in backbone.extractors)
    graph = TfliteGraph(first.data)
    main = graph.main
    outputs = [main.outputs[0], *(append(graph, TfliteGraph(other.data), main.inputs) for other in others)]
    graph.file.metadata = graph.file.metadataBuffer = None
    graph.set_outputs([append(graph, TfliteGraph(head.graph), outputs)])
    picture = main.tensors[main.inputs[0]]
    main.name, picture.name, picture.shape, picture.shapeSignature = "taught", "picture", first.shape, None

    normalize, grey = backbone.step(Normalize), first.picture.format is PixelFormat.GRAY
    description = f"Taught on {backbone.name}. All scores fall towards 0 for a picture unlike every example."
    facts = {"version": TAUGHT_VERSION, "backbone": backbone.name, "emphasis": head.choice.emphasis}
    entries = {
        "TFLITE_METADATA": classifier_metadata(description, normalize.mean, normalize.std, grey),
        FIT_KEY: backbone.step(Resize).fit.encode(),
        TAUGHT_KEY: json.dumps(facts).encode(),
        _EXAMPLES_KEY: b"".join(sorted({each[:_HASH_BYTES] for each in digests})[:_MOST_HASHES]),
    }
    graph.file.metadata = []
    for key, value in entries.items():
        graph.file.metadata.append(schema.MetadataT(key, len(graph.file.buffers)))
        graph.file.buffers.append(schema.BufferT(data=np.frombuffer(value, np.uint8)))
    file = io.BytesIO(graph.serialize())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABEL_FILE), "".join(f"{label}\n" for label in head.labels))
    return file.getvalue()


def taught_on(model: Model, digests: Iterable[bytes]) -> int:
    """How many of these files an exported model is known to have had as examples."""
    stored = (isinstance(model, LiteRtModel) and TfliteGraph(model.data).metadata(_EXAMPLES_KEY)) or b""
    known = {stored[at : at + _HASH_BYTES] for at in range(0, len(stored), _HASH_BYTES)}
    return sum(each[:_HASH_BYTES] in known for each in digests)
