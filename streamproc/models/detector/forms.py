"""Recognises a detector's form from its file, and refuses by name whatever is unknown or ambiguous."""

import math
from functools import partial

import numpy as np

from streamproc.errors import ModelError
from streamproc.kernels.boxes import Decoding, Floats, Rows
from streamproc.models.detector.detr import query_form, selected_form
from streamproc.models.detector.form import Evidence, Form, are_whole
from streamproc.models.detector.yolo import yolo_form
from streamproc.models.model import BoxOperator
from streamproc.models.pool import RunnerPool

_FORMS = "the forms that are read: the TFLite Task Library's, Ultralytics YOLO's, YOLOX's and DETR's"
_TASK_ORDERS = (0, 1, 2, 3), (1, 3, 0, 2)  # of boxes, classes, scores and count, in TensorFlow 1 and 2
_TASK_EDGES = (1, 0, 3, 2)  # a box is top, left, bottom, right


def recognise(pool: RunnerPool) -> Form:
    seen = Evidence(pool)
    given = " and ".join(str(list(shape)) for shape in seen.shapes[:6])
    maps = [name for name, shape in zip(seen.names, seen.shapes, strict=True) if len(shape) == 4]
    if any("mask" in name for name in maps):
        raise ModelError(f"it gives {given}, with masks for segmentation. Export a model for plain detection")
    if any("keypoint" in name for name in maps):
        raise ModelError(f"it gives {given}, with key points for poses. Export a model for plain detection")
    first = seen.shapes[0]
    if len(seen.shapes) == 1 and 0 < math.prod(first) == max(first, default=1) and first[-3:] != (1, 1, 6):
        raise ModelError(f"it gives {given}, like a classifier, which goes in `model`")
    for reader in _task_form, selected_form, query_form, yolo_form:
        if form := reader(seen):
            return form
    hint = " It may be for segmentation, or a detector that was cut before its last layers" if maps else ""
    raise ModelError(f"it gives {given}, which is none of {_FORMS}.{hint}".rstrip("."))


def _task_form(seen: Evidence) -> Form | None:
    known, classes = seen.model.box_operator or BoxOperator()
    sizes = [math.prod(shape) for shape in seen.shapes]
    for order in () if len(sizes) != 4 else [known] if known else _TASK_ORDERS:
        boxes, numbers, scores, count = order
        lists = sizes[boxes] == 4 * sizes[numbers] == 4 * sizes[scores]
        if not (lists and seen.shapes[boxes][-1:] == (4,) and sizes[count] == 1):
            continue
        if known or ("score" not in seen.names[numbers] and are_whole(np.nan_to_num(seen.blank[numbers]))):
            edges = list(seen.model.head_facts(boxes).edges or _TASK_EDGES)
            return Form("TFLite Task Library", order, partial(_counted, edges), Decoding("listed"), classes)
    return None


def _counted(edges: list[int], boxes: Floats, classes: Floats, scores: Floats, count: Floats) -> Rows:
    if not math.isfinite(number := count.item(0)):
        raise ModelError(f"it counted {number} boxes")
    used = slice(max(0, int(number)))
    return Rows(boxes.reshape(-1, 4)[used, edges], scores.reshape(-1, 1)[used], classes.ravel()[used])
