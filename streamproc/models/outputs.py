"""Which of a model's outputs are its scores."""

import math
from collections.abc import Sequence
from numbers import Integral

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models.labels import Labels, match_labels
from streamproc.models.model import Choice, Model, StatedHead
from streamproc.models.pool import Shapes


def stated_head(model: Model, output: int) -> StatedHead:
    return next((each.heads[output] for each in model.stated if each.heads), StatedHead())


def stated_labels(model: Model, shapes: Shapes) -> Choice | None:
    """The model's own labels. Those in a separate file may be another model's, so they must fit an output."""
    for each in (each for each in model.stated if each.labels):
        if not each.is_beside or _fitting(each.labels, range(len(shapes)), shapes):
            return Choice(each.labels, each.origin)
    return None


def choose_outputs(model: Model, shapes: Shapes, wanted: object, labels: Labels, raw: bool) -> list[int]:
    """The outputs that become heads. `labels` will name the first. If `raw`, features may be heads too."""
    lists = [index for index, shape in enumerate(shapes) if 0 < max(shape, default=1) == math.prod(shape)]
    if wanted is not None:
        if (index := _find(model, wanted)) not in lists:
            raise ModelError(f"its output {wanted!r} is {list(shapes[index])}, not one list of scores")
        return [index]
    boxes = any(
        shape[-1:] == (4,) and len(shape) < 4 and index not in lists for index, shape in enumerate(shapes)
    )
    if boxes or not lists:
        raise ModelError(
            f"it gives {' and '.join(str(list(shape)) for shape in shapes[:4])}, like a detector or a "
            "segmenter, but a classifier gives one list of scores"
        )
    scores = [index for index in lists if raw or not model.outputs[index].is_features] or lists
    fitting = labels and (_fitting(labels, scores, shapes) or _fitting(labels, lists, shapes))
    if not fitting or scores[0] in fitting:
        return scores
    if len(fitting) > 1:
        names = " and ".join(repr(model.outputs[index].name) for index in fitting)
        raise ModelError(f"the labels fit its outputs {names}: set output to the one that you want")
    return list(fitting)


def _fitting(labels: Labels, outputs: Sequence[int], shapes: Shapes) -> list[int]:
    """The outputs with one class for each label, or else those that `match_labels` can adjust them to."""

    def fits(index: int) -> bool:
        try:
            return bool(match_labels(labels, math.prod(shapes[index]), ""))
        except ModelError:
            return False

    exact = [index for index in outputs if math.prod(shapes[index]) == len(labels)]
    return exact or list(filter(fits, outputs))


def _find(model: Model, wanted: object) -> int:
    """The index of an output, given its position or its name in the graph, signature or metadata."""
    names = [
        [name for name in (tensor.name, tensor.alias, stated_head(model, index).name) if name]
        for index, tensor in enumerate(model.outputs)
    ]
    for index, known in enumerate(names):
        if wanted in known:
            return index
    if isinstance(wanted, Integral | str) and str(wanted) in map(str, range(len(names))):
        return int(wanted)
    listed = ", ".join(f"{index} ({' or '.join(dict.fromkeys(known))})" for index, known in enumerate(names))
    hint = suggest(wanted, [name for known in names for name in known])
    raise ArgumentError(f"the model has no output {wanted!r}: it has {listed}{hint}")
