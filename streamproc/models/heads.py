"""From one output to its best categories: dequantise, activate, calibrate, group, filter and sort."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models.activations import Sigmoid, Softmax, WithComplement
from streamproc.models.groups import Groups, all_names, classes_named, group
from streamproc.models.labels import BACKGROUND_ADDED, match_labels
from streamproc.models.model import ASSUMED, Choice
from streamproc.models.network import LINEAR, PROBABILITIES
from streamproc.models.outputs import stated_head
from streamproc.models.pool import RunnerPool
from streamproc.models.results import Head
from streamproc.ops import Cast, Category, Dequantize, Operator, TensorLabel, TensorProcessor
from streamproc.ops.base import Array

ACTIVATIONS = ("auto", "softmax", "sigmoid", "none")

_LARGEST = float(np.finfo(np.float32).max)
_GIVE_LOGITS = LINEAR | {"LOG_SOFTMAX"}


@dataclass(frozen=True)
class Selection:
    """Which categories are reported. The fields are ImageClassifier's arguments, checked."""

    max_results: int
    score_threshold: float | None
    allow: frozenset[str]
    deny: frozenset[str]

    @classmethod
    def checked(
        cls, max_results: object, score_threshold: object, allow: object, deny: object
    ) -> "Selection":
        if not isinstance(max_results, Integral) or not max_results:
            raise ArgumentError(
                f"max_results must be a positive whole number, or -1 for all, not {max_results!r}"
            )
        threshold = float(score_threshold) if isinstance(score_threshold, Real) else math.nan
        if score_threshold is not None and math.isnan(threshold):
            raise ArgumentError(f"score_threshold must be a number, not {score_threshold!r}")
        allowed, denied = _names("allow", allow), _names("deny", deny)
        if allowed and denied:
            raise ArgumentError("allow and deny exclude each other: give only one")
        return cls(int(max_results), None if score_threshold is None else threshold, allowed, denied)

    def check_names(self, heads: Sequence["Scorer"]) -> None:
        if named := self.allow or self.deny:
            known = {label for head in heads for label in all_names(head.names)}
            for name in sorted(named - known):
                what = "allow" if self.allow else "deny"
                if name in heads[0].ungrouped:
                    raise ArgumentError(f"{what} names {name!r}, which is in a group: name the group")
                raise ArgumentError(
                    f"{what} names {name!r}, which is not a label of the model{suggest(name, known)}"
                )


def _names(what: str, value: object) -> frozenset[str]:
    if value is None:
        return frozenset()
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"{what} must be a list of labels, not {value!r}")
    return frozenset(map(str, names))


class Scorer:
    """The post-processing of one head, with every decision made at load."""

    def __init__(
        self,
        pool: RunnerPool,
        output: int,
        index: int,
        labels: Choice | None,
        groups: Groups,
        locale: str,
        activation: str,
        selection: Selection,
    ) -> None:
        """`output` is its place among the model's outputs, and `index` among the heads."""
        tensor, embedded = pool.model.outputs[output], stated_head(pool.model, output)
        self.name, self.output, self.index = embedded.name or tensor.name, output, index
        classes = math.prod(pool.shapes[output])
        self.choices: dict[str, Choice] = {}
        self.names = self._name_classes(pool, labels, locale)
        self.ungrouped = all_names(self.names)

        chosen = _activation(pool, output) if activation == "auto" else Choice(activation, "argument")
        self.choices["activation"] = chosen
        steps: list[Operator] = []
        if tensor.dtype != "float32":
            steps.append(Dequantize(*tensor.quantization) if tensor.quantization else Cast("float32"))
        if activation == "auto" and tensor.dtype == "uint8" and not tensor.quantization:
            steps.append(Dequantize(1 / 255, 0))
        if chosen.value != "none":
            steps.append(Softmax() if chosen.value == "softmax" else Sigmoid())
        if calibration := embedded.calibration:
            if (lines := len(calibration.scale)) != classes:
                raise ModelError(f"its score calibration has {lines} lines, but it has {classes} classes")
            steps.append(calibration)
            self.choices["calibration"] = Choice(calibration.transform, "metadata")
        if len(self.names.labels) > classes:
            if chosen.value == "softmax":
                raise ArgumentError("the softmax of a model's one output is always 1: use sigmoid")
            steps.append(WithComplement())
        if groups:
            self.names, summing = group(self.names, groups)
            steps.append(summing)
            self.choices["groups"] = Choice(", ".join(groups), "argument")
        classes = len(self.names.labels)
        self._chain = TensorProcessor(steps)

        threshold = Choice(selection.score_threshold, "argument")
        if threshold.value is None:
            threshold = Choice(embedded.threshold, "metadata")
        self._threshold = -_LARGEST
        if threshold.value is not None:  # round to float32, so that an equal score passes
            self._threshold = float(np.float32(np.clip(threshold.value, -_LARGEST, _LARGEST)))
            self.choices["score_threshold"] = threshold
        self._limit = min(selection.max_results, classes) if selection.max_results > 0 else classes
        self._excluded = None
        if named := selection.allow or selection.deny:
            self._excluded = np.full(classes, bool(selection.allow))
            for name in named:
                self._excluded[classes_named(name, self.names)] = not selection.allow

    def _name_classes(self, pool: RunnerPool, given: Choice | None, locale: str) -> TensorLabel:
        embedded, classes = stated_head(pool.model, self.output), math.prod(pool.shapes[self.output])
        source = given or (Choice(embedded.labels, "the model's file") if embedded.labels else None)
        if source is None:
            self.choices["labels"] = Choice("numbers", f"{ASSUMED}: the model has none")
            return TensorLabel(pool.numbers[:classes])
        labels, note = match_labels(source.value, classes, source.origin)
        origin = f"{ASSUMED}: {source.origin} is one short" if note == BACKGROUND_ADDED else source.origin
        self.choices["labels"] = Choice(f"{len(labels)} names {note}".strip(), origin)
        if embedded.display_names:
            self.choices["locales"] = Choice(", ".join(embedded.display_names), "metadata")
        names = embedded.names_in(locale)
        if given and names == embedded.labels:  # they only repeat the labels that were replaced
            names = ()
        return TensorLabel(labels, names if len(names) == len(labels) else ())

    def __call__(self, outputs: list[Array]) -> Head:
        """May change `outputs`. It makes few NumPy calls, as each is slow while the CPU's caches are cold."""
        output = outputs[self.output].ravel()
        scores = self._chain.process(output) if self._chain.operators else output
        left = scores.copy()
        if self._excluded is not None:
            scores[self._excluded], left[self._excluded] = 0, -math.inf
        scores.setflags(write=False)
        labels, display_names, best = self.names.labels, self.names.display_names, []
        for _ in range(self._limit):
            score = left.item(index := int(left.argmax()))  # the first of equals, and any NaN before all else
            if score < self._threshold:
                break
            if not math.isfinite(score):
                raise ModelError(f"the model's output {self.name!r} holds {score}: check mean and std")
            best.append(Category(labels[index], display_names[index], score, index))
            left[index] = -math.inf
        return Head(self.name, self.index, best, scores)


def _activation(pool: RunnerPool, index: int) -> Choice:
    """The activation that a head needs, judged by its last operator or else by running test pictures."""
    tensor = pool.model.outputs[index]
    independent = math.prod(pool.shapes[index]) == 1 or any(each.multi_label for each in pool.model.stated)
    needed = "sigmoid" if independent else "softmax"  # the softmax of one number is always 1
    if stated_head(pool.model, index).calibration:
        return Choice("none", "the calibration takes the outputs as they are")
    if tensor.dtype == "uint8" and not tensor.quantization:
        return Choice("none", "the outputs are bytes with no scale, read as 0 to 1")
    if tensor.made_by in PROBABILITIES | _GIVE_LOGITS:
        logits = tensor.made_by in _GIVE_LOGITS
        return Choice(needed if logits else "none", f"the model ends in {tensor.made_by}")
    values = pool.probed[index]
    if values.min() >= -1e-3 and values.max() <= 1 + 1e-3:
        return Choice("none", f"{ASSUMED}: the outputs for test pictures lie in 0..1")
    return Choice(needed, f"{ASSUMED}: the outputs for test pictures leave 0..1")
