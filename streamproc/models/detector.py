"""An object detector in the form of TFLite's Task Library: boxes, classes, scores and their count."""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models.backends import shared_pool
from streamproc.models.hub import find_model, read_labels
from streamproc.models.labels.detectors import fit_to_detector
from streamproc.models.model import BoxOperator, Fill
from streamproc.models.opening import naming_in_errors, open_model
from streamproc.models.pool import Placement, Shapes
from streamproc.models.preparation import prepare
from streamproc.ops import Category

_FORM = "a detector in the TFLite Task Library's form gives four outputs: boxes, classes, scores and a count"
_USUAL_EDGES = (1, 0, 3, 2)  # a box is top, left, bottom, right


class Detection(NamedTuple):
    edges: tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture
    category: Category


class Detector:
    """Finds objects in a picture. Several threads may call it, and detectors on one file share a pool."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        labels: str | os.PathLike[str] | Iterable[str] | None = None,
        allow: Iterable[str] | None = None,
    ) -> None:
        path, self.name = find_model(model), Path(model).name
        with naming_in_errors(path):
            opened = open_model(path, configs=False)
            if opened.format != "tflite":
                raise ModelError("a detector must be a .tflite file, in the form of TFLite's Task Library")
            self.preprocess, self.input = prepare(opened, fit="stretch")[0], opened.picture
            self._pool = shared_pool(opened, Placement())
            order, classes = opened.box_operator or BoxOperator()
            self._order = _output_order(self._pool.shapes, order)
        self._edges = opened.head_facts(self._order[0]).edges or _USUAL_EDGES
        heads = [head for each in opened.facts for head in each.heads if head.labels]
        own = heads[0].labels if heads else next((each.labels for each in opened.facts if each.labels), ())
        if labels:
            what = str(labels) if isinstance(labels, str | os.PathLike) else "follow.labels"
            given = read_labels(labels, model, gaps=True)
            self.labels = fit_to_detector(given, classes or len(own) or None, what)
        else:
            self.labels = tuple(own)
            with suppress(ModelError):  # the file's own labels need not name every class
                self.labels = fit_to_detector(own, classes, self.name)
        shown = heads[0].names_in("en") if heads else ()
        self._display_names = dict(zip(heads[0].labels, shown, strict=True)) if shown else {}
        known = [*self.labels, *(self._display_names.get(label, label) for label in self.labels)]
        self._allowed = None if allow is None else frozenset(allow)
        for name in sorted(self._allowed or ()):
            if not (name in known if self.labels else name.isdigit()):
                hint = suggest(name, known) if self.labels else ": its file has no labels, so set `labels`"
                raise ArgumentError(f"follow.allow: {self.name} has no label {name!r}{hint}")

    def detect(self, fill: Fill, least_score: float) -> list[Detection]:
        """The objects in the tensor that `fill` writes."""
        outputs, tensors = self._pool.run(fill), self._pool.model.outputs
        boxes, classes, scores, count = (tensors[n].real_values(outputs[n]).ravel() for n in self._order)
        if not np.isfinite(count[0]):
            raise ModelError(f"{self.name} counted {count[0]} boxes")
        rows = np.column_stack([boxes.reshape(-1, 4)[:, self._edges], classes, scores])
        rows = rows[: max(0, int(count[0]))]
        found = []
        for left, top, right, bottom, number, score in rows[np.isfinite(rows).all(axis=1)].tolist():
            index = round(number)
            label = self.labels[index] if 0 <= index < len(self.labels) else str(index)
            shown = self._display_names.get(label, "")
            if score >= least_score and (self._allowed is None or self._allowed & {label, shown}):
                found.append(Detection((left, top, right, bottom), Category(label, shown, score, index)))
        return found


def _output_order(shapes: Shapes, known: tuple[int, ...]) -> tuple[int, ...]:
    """Which outputs hold the boxes, classes, scores and count. TensorFlow 1 and 2 order them differently."""
    sizes, orders = [math.prod(shape) for shape in shapes], [known] if known else [(0, 1, 2, 3), (1, 3, 0, 2)]
    for boxes, classes, scores, count in orders if len(sizes) == 4 else ():
        lists = sizes[boxes] == 4 * sizes[classes] == 4 * sizes[scores]
        if lists and shapes[boxes][-1:] == (4,) and sizes[count] == 1:
            return boxes, classes, scores, count
    given = " and ".join(str(list(shape)) for shape in shapes[:6])
    if len(shapes) == 1 and sizes[0] == max(shapes[0], default=1):
        raise ModelError(f"it gives {given}, like a classifier, which goes in `model`; {_FORM}")
    raise ModelError(f"it gives {given}, but {_FORM}. Raw outputs, such as YOLO's, are not read")
