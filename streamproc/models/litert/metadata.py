"""TFLite metadata: the flatbuffer that LiteRT carries but does not read.

Tables are addressed by the position of each field in the format's schema, `metadata_schema.fbs`.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any

from streamproc.errors import ModelError

_MAX_ITEMS = 256  # in any list; tables can be shared, so a few bytes could otherwise describe billions
_MAX_TEXT = 4096

# Members of the ProcessUnitOptions union, and of the AssociatedFileType enum.
_NORMALIZATION, _CALIBRATION, _THRESHOLD = 1, 2, 3
_AXIS_LABELS, _VALUE_LABELS, _AXIS_CALIBRATION = 2, 3, 4
_BOUNDING_BOX = 3  # of the ContentProperties union
_TRANSFORMS = ("identity", "log", "logit")


@dataclass(frozen=True)
class BoxForm:
    """How a detector writes its boxes: the metadata's BoundingBoxProperties."""

    edges: tuple[int, ...]
    kind: int
    units: int


@dataclass(frozen=True)
class OutputMetadata:
    name: str = ""
    label_files: tuple[tuple[str, str], ...] = ()  # name and locale
    threshold: float | None = None
    calibration: tuple[str, str, float] | None = None  # file, transform and default score
    boxes: BoxForm | None = None


@dataclass(frozen=True)
class Metadata:
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    outputs: tuple[OutputMetadata, ...] = ()


def parse_metadata(data: bytes, index: int = 0) -> Metadata:
    """What it says of one subgraph, or of the first if it lacks that one. Every offset in it is checked."""
    try:
        if data[4:8] != b"M001":
            raise ValueError(f"its identifier is {data[4:8]!r}, not b'M001'")
        subgraphs = _Table(data, 0).tables(3)  # ModelMetadata.subgraph_metadata
        for subgraph in subgraphs[index : index + 1] or subgraphs[:1]:
            inputs, outputs = subgraph.tables(2), tuple(map(_output, subgraph.tables(3)))
            if options := inputs and _units(inputs[0]).get(_NORMALIZATION):
                mean, std = options.floats(0), options.floats(1)
                if len(mean) not in (1, 3) or len(std) not in (1, 3) or 0 in std:
                    raise ValueError(f"its mean is {mean[:4]} and its std {std[:4]}")
                return Metadata(mean, std, outputs)
            return Metadata(outputs=outputs)
    except ValueError as error:
        raise ModelError(f"its metadata is damaged: {error}") from None
    return Metadata()


def _units(tensor: "_Table") -> dict[int, "_Table"]:
    """TensorMetadata.process_units, by kind."""
    return {unit.number(0, "B"): options for unit in tensor.tables(4) if (options := unit.table(1))}


def _output(tensor: "_Table") -> OutputMetadata:
    units = _units(tensor)
    files = [(file.number(2, "B"), file.text(0), file.text(3)) for file in tensor.tables(6)]
    calibration = None
    if options := units.get(_CALIBRATION):
        names = [name for kind, name, _ in files if kind == _AXIS_CALIBRATION]
        if not names or (transform := options.number(0, "B")) >= len(_TRANSFORMS):
            raise ValueError("its score calibration has no file, or an unknown transformation")
        calibration = names[0], _TRANSFORMS[transform], options.number(1, "f")
    boxes, content = None, tensor.table(3)
    if content and content.number(0, "B") == _BOUNDING_BOX and (form := content.table(1)):
        boxes = BoxForm(form.integers(0), form.number(1, "b"), form.number(2, "b"))
    return OutputMetadata(
        tensor.text(0),
        tuple((name, locale) for kind, name, locale in files if kind in (_AXIS_LABELS, _VALUE_LABELS)),
        units[_THRESHOLD].number(0, "f") if _THRESHOLD in units else None,
        calibration,
        boxes,
    )


class _Table:
    """The flatbuffer table that the offset at `pointer` leads to. An absent field is zero or empty."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = self._follow(pointer)
        self._vtable = self._start - self._read("i", self._start)

    def _read(self, code: str, at: int) -> Any:
        if not 0 <= at <= len(self._data) - struct.calcsize(f"<{code}"):
            raise ValueError("an offset points outside it")
        (value,) = struct.unpack_from(f"<{code}", self._data, at)
        if code == "f" and not math.isfinite(value):
            raise ValueError(f"it holds the number {value}")
        return value

    def _follow(self, pointer: int) -> int:
        return pointer + int(self._read("I", pointer))

    def _field(self, slot: int) -> int:
        """Where a field is, or 0 if it is absent."""
        entry = 4 + 2 * slot
        offset = self._read("H", self._vtable + entry) if entry < self._read("H", self._vtable) else 0
        return int(offset and self._start + offset)

    def _vector(self, slot: int, width: int, limit: int) -> range:
        """Where each item of a vector is."""
        if not (field := self._field(slot)):
            return range(0)
        start = self._follow(field)
        if (count := self._read("I", start)) > limit:
            raise ValueError(f"it has a list or text of {count:,} items")
        return range(start + 4, start + 4 + count * width, width)

    def number(self, slot: int, code: str) -> Any:
        return self._read(code, field) if (field := self._field(slot)) else 0

    def floats(self, slot: int) -> tuple[float, ...]:
        return tuple(self._read("f", at) for at in self._vector(slot, 4, _MAX_ITEMS))

    def integers(self, slot: int) -> tuple[int, ...]:
        return tuple(self._read("I", at) for at in self._vector(slot, 4, _MAX_ITEMS))

    def text(self, slot: int) -> str:
        span = self._vector(slot, 1, _MAX_TEXT)
        return str(self._read(f"{len(span)}s", span.start).decode())

    def table(self, slot: int) -> "_Table | None":
        return _Table(self._data, field) if (field := self._field(slot)) else None

    def tables(self, slot: int) -> list["_Table"]:
        return [_Table(self._data, at) for at in self._vector(slot, 4, _MAX_ITEMS)]
