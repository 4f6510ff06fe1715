"""An object detector in the form of TFLite's Task Library: boxes, classes, scores and their count."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models.devices import Placement, shared_pool
from streamproc.models.hub import find_model
from streamproc.models.labels.detectors import fit_to_detector
from streamproc.models.labels.files import read_labels
from streamproc.models.model import Fill
from streamproc.models.opening import naming_in_errors, open_detector
from streamproc.models.preparation import prepare
from streamproc.ops import Category, Dequantize


class Detection(NamedTuple):
    edges: tuple[float, float, float, float]  # left, top, right and bottom, as shares of the picture
    category: Category


class Detector:
    """It is safe to call from several threads. Detectors on the same file share their interpreters."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        labels: str | os.PathLike[str] | Iterable[str] | None = None,
        allow: Iterable[str] | None = None,
    ) -> None:
        path, self.name = find_model(model), Path(model).name
        with naming_in_errors(path):
            self._model = opened = open_detector(path)
            self.preprocess, self.input = prepare(opened, fit="stretch").operators, opened.picture
            self._pool = shared_pool(opened, Placement.checked("cpu", 1, False, None, None))
        heads = [head for each in opened.stated for head in each.heads if head.labels]
        own = heads[0].labels if heads else next((each.labels for each in opened.stated if each.labels), ())
        if labels:
            what = str(labels) if isinstance(labels, str | os.PathLike) else "follow.labels"
            given = read_labels(labels, model, gaps=True)
            self.labels = fit_to_detector(given, opened.classes or len(own) or None, what)
        else:
            self.labels = tuple(own)
            with suppress(ModelError):  # the file's own labels need not name every class
                self.labels = fit_to_detector(own, opened.classes, self.name)
        shown = heads[0].names_in("en") if heads else ()
        self._display_names = dict(zip(heads[0].labels, shown, strict=True)) if shown else {}
        known = [*self.labels, *(self._display_names.get(label, label) for label in self.labels)]
        self._allowed = None if allow is None else frozenset(allow)
        for name in sorted(self._allowed or ()):
            if not (name in known if self.labels else name.isdigit()):
                hint = suggest(name, known) if self.labels else ": its file has no labels, so set `labels`"
                raise ArgumentError(f"follow.allow: {self.name} has no label {name!r}{hint}")

    def detect(self, fill: Fill, least_score: float) -> list[Detection]:
        """What is in the tensor that `fill` writes."""
        outputs, tensors = self._pool.run(fill), self._model.outputs
        boxes, classes, scores, count = (
            Dequantize(*tensors[n].quantization or (1, 0)).apply(outputs[n]).ravel()
            for n in self._model.roles
        )
        if not np.isfinite(count[0]):
            raise ModelError(f"{self.name} counted {count[0]} boxes")
        rows = np.column_stack([boxes.reshape(-1, 4)[:, self._model.edges], classes, scores])
        rows = rows[: max(0, int(count[0]))]
        found = []
        for left, top, right, bottom, number, score in rows[np.isfinite(rows).all(axis=1)].tolist():
            index = round(number)
            label = self.labels[index] if 0 <= index < len(self.labels) else str(index)
            shown = self._display_names.get(label, "")
            if score >= least_score and (self._allowed is None or self._allowed & {label, shown}):
                found.append(Detection((left, top, right, bottom), Category(label, shown, score, index)))
        return found
