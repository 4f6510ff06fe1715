"""A `.tflite` file that is checked to be an object detector, and which of its outputs is which."""

import math
from pathlib import Path

from flatbuffers import flexbuffers

from streamproc.errors import ModelError
from streamproc.models.litert.file import DETECTION_OPERATOR, LiteRtModel
from streamproc.models.litert.graph import TfliteGraph
from streamproc.models.litert.metadata import parse_metadata
from streamproc.models.published import readable

_FORM = "a detector in the TFLite Task Library's form gives four outputs: boxes, classes, scores and a count"
_USUAL_EDGES = (1, 0, 3, 2)  # top, left, bottom, right
_BY_EDGES, _AS_SHARES = 1, 0  # the metadata's BoundingBoxType.BOUNDARIES and CoordinateType.RATIO


class LiteRtDetector(LiteRtModel):
    roles: tuple[int, int, int, int]  # the outputs that hold the boxes, classes, scores and count
    edges: tuple[int, ...]  # where a box's left, top, right and bottom are, among its four numbers
    classes: int | None = None  # without the background, if its detection operator says

    def __init__(self, path: Path, data: bytes) -> None:
        super().__init__(path, data)
        graph = TfliteGraph(self.data)
        shapes = tuple(output.shape for output in self.runner(1)(lambda tensor: None))
        self.roles, self.edges = self._roles(graph, shapes), _USUAL_EDGES
        described = parse_metadata(text).outputs if (text := graph.metadata("TFLITE_METADATA")) else ()
        if described and (boxes := described[self.roles[0]].boxes):
            self.edges = boxes.edges or _USUAL_EDGES
            if (boxes.kind, boxes.units, sorted(self.edges)) != (_BY_EDGES, _AS_SHARES, [0, 1, 2, 3]):
                raise ModelError("its boxes are not four edges as shares of the picture, the only form read")

    def _check_kind(self) -> None:
        """LiteRT crashes on a detection operator that has no options."""
        try:
            graph = TfliteGraph(self.data)
            options = [
                op.customOptions for op in graph.main.operators if graph.kind(op) == DETECTION_OPERATOR
            ]
        except Exception:  # nothing has checked the file's offsets yet
            raise ModelError("it is a .tflite file, but truncated or damaged") from None
        if any(each is None or not len(each) for each in options):
            raise ModelError(f"its {DETECTION_OPERATOR} operator has no options")
        for each in options:
            with readable(f"its {DETECTION_OPERATOR} operator"):
                self.classes = int(flexbuffers.Loads(bytes(each))["num_classes"])

    def _roles(self, graph: TfliteGraph, shapes: tuple[tuple[int, ...], ...]) -> tuple[int, int, int, int]:
        """The Task Library's order is TensorFlow 1's. TensorFlow 2 gives scores, boxes, count and classes."""
        sizes = [math.prod(shape) for shape in shapes]
        orders = [(0, 1, 2, 3), (1, 3, 0, 2)]
        last = [op.outputs for op in graph.main.operators if graph.kind(op) == DETECTION_OPERATOR][-1:]
        if last and sorted(last[0]) == sorted(graph.main.outputs) and len(sizes) == 4:
            orders = [tuple(map(graph.main.outputs.index, last[0]))]
        for boxes, classes, scores, count in orders if len(sizes) == 4 else ():
            lists = sizes[boxes] == 4 * sizes[classes] == 4 * sizes[scores]
            if lists and shapes[boxes][-1:] == (4,) and sizes[count] == 1:
                return boxes, classes, scores, count
        given = " and ".join(str(list(shape)) for shape in shapes[:6])
        if len(shapes) == 1 and sizes[0] == max(shapes[0], default=1):
            raise ModelError(f"it gives {given}, like a classifier, which goes in `model`; {_FORM}")
        raise ModelError(f"it gives {given}, but {_FORM}. Raw outputs, such as YOLO's, are not read")
