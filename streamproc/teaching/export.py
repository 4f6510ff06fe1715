"""A backbone and its head as one ordinary `.tflite`, with standard metadata."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from streamproc.errors import ModelError
from streamproc.frames import PixelFormat
from streamproc.models.litert import metadata
from streamproc.models.litert.builder import TfliteBuilder
from streamproc.models.litert.graph import TfliteGraph
from streamproc.models.model import Model
from streamproc.ops import Normalize, Resize
from streamproc.ops.image import Bgr
from streamproc.teaching.backbones import Backbone
from streamproc.teaching.head import TaughtHead

_EXAMPLES_KEY = "STREAMPROC_EXAMPLES"  # the start of each example file's hash
_HASH_BYTES = 6
_MOST_HASHES = 4096


def is_taught_model(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3" and metadata.TAUGHT_KEY.encode() in file.read()


def check_exportable(backbone: Backbone) -> None:
    advice = "it can be the backbone of `teach` in a pipeline, but `train` cannot save it"
    if any(network.model.format != "tflite" for network in backbone.networks):
        raise ModelError(f"{backbone.name} is not a .tflite: {advice}")
    if backbone.step(Bgr):
        raise ModelError(f"{backbone.name} takes quantised BGR, which TFLite metadata cannot state: {advice}")


def export(head: TaughtHead, digests: Iterable[bytes]) -> bytes:
    """The bytes of the .tflite. `digests` are those of the example files."""
    backbone = head.choice.backbone
    first, *others = (extractor.model for extractor in backbone.extractors)
    graph = TfliteGraph(first.data)
    main = graph.main
    outputs = [main.outputs[0], *(graph.append(TfliteGraph(other.data), main.inputs) for other in others)]
    graph.file.metadata = graph.file.metadataBuffer = None
    row = graph.append(TfliteGraph(_concatenation(backbone)), outputs)
    graph.set_outputs([graph.append(TfliteGraph(head.graph), [row])])
    picture = main.tensors[main.inputs[0]]
    main.name, picture.name, picture.shape, picture.shapeSignature = "taught", "picture", first.shape, None

    normalize, grey = backbone.step(Normalize), first.picture.format is PixelFormat.GRAY
    description = f"Taught on {backbone.name}. All scores fall towards 0 for a picture unlike every example."
    taught = {"version": metadata.TAUGHT_VERSION, "backbone": backbone.name, "emphasis": head.choice.emphasis}
    entries = {
        "TFLITE_METADATA": metadata.classifier_metadata(description, normalize.mean, normalize.std, grey),
        metadata.FIT_KEY: backbone.step(Resize).fit.encode(),
        metadata.TAUGHT_KEY: json.dumps(taught).encode(),
        _EXAMPLES_KEY: b"".join(sorted({each[:_HASH_BYTES] for each in digests})[:_MOST_HASHES]),
    }
    graph.file.metadata = []
    for key, value in entries.items():
        graph.file.metadata.append(schema.MetadataT(key, len(graph.file.buffers)))
        graph.file.buffers.append(schema.BufferT(data=np.frombuffer(value, np.uint8)))
    return metadata.with_labels(graph.serialize(), head.labels)


def _concatenation(backbone: Backbone) -> bytes:
    """A graph that joins the extractors' outputs into the head's one input."""
    net, rows = TfliteBuilder(), []
    for extractor in backbone.extractors:
        output, size = extractor.model.outputs[0], sum(block.size for block in extractor.blocks)
        shape = [max(side, 1) for side in output.shape]
        if math.prod(shape) != size:  # the model leaves its shape open
            shape = [1, size]
        rows.append(net.reshape(net.input(shape, output.dtype, output.quantization), 1, -1))
    return net.finish(net.reshape(net.join(rows, axis=1), 1, 1, -1, 1))


def taught_on(model: Model, digests: Iterable[bytes]) -> int:
    """How many of these files an exported model is known to have had as examples."""
    stored = (model.format == "tflite" and TfliteGraph(model.data).metadata(_EXAMPLES_KEY)) or b""
    known = {stored[at : at + _HASH_BYTES] for at in range(0, len(stored), _HASH_BYTES)}
    return sum(each[:_HASH_BYTES] in known for each in digests)
