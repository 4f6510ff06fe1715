"""Writing TFLite metadata. A table is a mapping from each field's position in `metadata_schema.fbs`."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

from streamproc.models.litert.embedded import LABEL_FILE

_FEATURES, _IMAGE = 1, 2  # members of the ContentProperties union
_RGB, _GRAYSCALE = 1, 2
_NORMALIZATION, _AXIS_LABELS = 1, 2


def classifier_metadata(description: str, mean: Sequence[float], std: Sequence[float], grey: bool) -> bytes:
    """For a model with one picture in and one list of scores out, whose labels are appended as LABEL_FILE."""
    count = max(len(mean), len(std))  # readers want as many of one as of the other
    normalization = dict(enumerate(np.resize(each, count).astype(np.float32) for each in (mean, std)))
    picture = {
        0: "picture",  # name
        3: {0: _IMAGE, 1: {0: _GRAYSCALE if grey else _RGB}},  # content
        4: [{0: _NORMALIZATION, 1: normalization}],  # process_units
    }
    scores = {
        0: "scores",
        3: {0: _FEATURES, 1: {}},
        6: [{0: LABEL_FILE, 2: _AXIS_LABELS}],  # associated_files
    }
    model = {
        0: "taught classifier",  # name
        1: description,
        3: [{2: [picture], 3: [scores]}],  # subgraph_metadata, with its inputs and outputs
        7: "1.0.0",  # min_parser_version
    }
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, model), b"M001")
    return bytes(builder.Output())


def _write(builder: Any, value: Any) -> Any:
    """The value's offset. Every whole number here is a one-byte enum."""
    match value:
        case str():
            return builder.CreateString(value)
        case np.ndarray():
            return builder.CreateNumpyVector(value)
        case [only]:
            offset = _write(builder, only)
            builder.StartVector(4, 1, 4)
            builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
    offsets = {slot: _write(builder, field) for slot, field in value.items() if not isinstance(field, int)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, field in value.items():
        if slot in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        else:
            builder.PrependInt8Slot(slot, field, 0)
    return builder.EndObject()
