"""How well a model does on labelled examples, and how sure that figure is."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamproc.ops.base import Array
from streamproc.teaching.examples import Example, Examples
from streamproc.teaching.folder import first_few
from streamproc.text import count_of

REPORT_VERSION = 1
LEAST_SEPARATE = 3  # groups that a class needs for cross-validation to say anything about it


class Mistake(NamedTuple):
    example: Example
    label: str
    answer: str
    sure: bool  # whether the answer won so clearly that the label may be what is wrong

    def to_dict(self) -> dict[str, Any]:
        file, time = self.example.name, round(self.example.time, 3)
        return {"file": file, "time": time, "label": self.label, "answer": self.answer}


@dataclass(frozen=True)
class Report:
    """What `train` and `evaluate` find. Shares are from 0 to 1, and None where too few examples can judge."""

    labels: tuple[str, ...]
    counts: tuple[int, ...]  # examples of each class
    accuracy: float | None
    interval: tuple[float, float] | None  # holds the true accuracy, with 95% confidence
    balanced_accuracy: float | None  # the mean of the classes' accuracies
    confusion: list[list[int]]  # a row for each of `labels`, a column for each of `answers`
    answers: tuple[str, ...]  # `labels`, and then "(other)" if the model gave any other
    separate: int  # judged examples that are no near copies of each other
    mistakes: list[Mistake] = field(repr=False)  # the surest first
    duplicates: list[list[Example]] = field(repr=False)  # groups of files that are near copies
    notes: list[str]
    method: str = ""
    unknown: float | None = None  # from `evaluate`: the share whose top score is too low for a state
    backbone: str | None = None  # from `train`, with the `reason` for it
    reason: str | None = None
    model: Path | None = None
    needs_colour: tuple[str, ...] = ()  # from `train`: the classes that only colour tells apart

    @property
    def mislabelled(self) -> list[Mistake]:
        return [mistake for mistake in self.mistakes if mistake.sure]

    def headline(self) -> str:
        if self.accuracy is None or self.interval is None:
            return (
                f"There are too few separate examples to judge accuracy: it takes {LEAST_SEPARATE} in each "
                "of two classes. Near copies, and the frames of one video, count as one."
            )
        low, high = math.floor(100 * self.interval[0]), math.ceil(100 * self.interval[1])
        return (
            f"Accuracy {self.accuracy:.1%} (likely {low}% to {high}%), "
            f"balanced {self.balanced_accuracy:.1%}, "
            f"{self.method} {count_of(self.separate, 'separate example')}."
        )

    def details(self) -> list[str]:
        """Sentences to follow the headline."""
        counts = ", ".join(f"{label} {count}" for label, count in zip(self.labels, self.counts, strict=True))
        lines = [f"Examples: {counts}."]
        if self.backbone:
            lines.append(f"Backbone: {self.backbone}, {self.reason}.")
        if self.unknown is not None:
            lines.append(f"Unknown, with a top score under 0.5: {self.unknown:.1%}.")
        return lines + self.limits()

    def limits(self) -> list[str]:
        """A sentence on what the model cannot know, if there is anything."""
        names = first_few([repr(label) for label in self.needs_colour], 10)
        return [f"It takes colour to recognise {names}, so in grey the answer is unknown."] if names else []

    def to_dict(self) -> dict[str, Any]:
        """The report as `--json` prints it."""
        plain = "accuracy", "balanced_accuracy", "confusion", "separate", "unknown", "backbone", "reason"
        tuples = {name: getattr(self, name) for name in ("interval", "labels", "answers", "counts")}
        return {
            "version": REPORT_VERSION,
            **{name: getattr(self, name) for name in (*plain, "notes")},
            **{name: value and list(value) for name, value in tuples.items()},
            "needs_colour": list(self.needs_colour),
            "mistakes": [mistake.to_dict() for mistake in self.mistakes],
            "mislabelled": [mistake.to_dict() for mistake in self.mislabelled],
            "duplicates": [[example.name for example in group] for group in self.duplicates],
            "model": self.model and str(self.model),
        }


def assess(
    examples: Examples, answers: Array, names: tuple[str, ...], leads: Array, judged: Array, sure: float
) -> Report:
    """`answers` index `names`, which begin with the examples' labels. Only the `judged` examples count.

    `leads` say how far each answer is ahead of the example's own class: past `sure`, the label is in doubt.
    """
    labels, classes = examples.labels, examples.classes
    columns = np.minimum(answers, len(labels))[judged]
    headings = (*labels, "(other)") if (columns == len(labels)).any() else labels
    confusion = np.zeros((len(labels), len(headings)), int)
    np.add.at(confusion, (classes[judged], columns), 1)
    wrong = np.flatnonzero(judged & (answers != classes))
    mistakes = [
        Mistake(examples.items[at], labels[classes[at]], names[answers[at]], bool(leads[at] > sure))
        for at in wrong[np.argsort(-leads[wrong], kind="stable")]
    ]
    sizes = np.unique(examples.groups[judged], return_counts=True)[1]
    accuracy = interval = balanced = None
    if judged.any():
        totals = confusion.sum(axis=1)
        accuracy = float(confusion.trace() / totals.sum())
        balanced = float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0]))
        # A group is one trial, however large.
        interval = wilson(accuracy, sizes.sum() ** 2 / (sizes**2).sum())
    counts = tuple(np.bincount(classes).tolist())
    return Report(
        labels, counts, accuracy, interval, balanced, confusion.tolist(), headings, len(sizes), mistakes,
        _duplicates(examples), list(examples.notes),
    )  # fmt: skip


def wilson(share: float, trials: float) -> tuple[float, float]:
    """The 95% interval of a share, by Wilson's formula, which holds near 0 and 1 too.

    >>> [round(end, 2) for end in wilson(1, 10)]
    [0.72, 1.0]
    """
    weight = 1.96**2 / trials
    centre, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return float(max(0, (centre - reach) / (1 + weight))), float(min(1, (centre + reach) / (1 + weight)))


def _duplicates(examples: Examples) -> list[list[Example]]:
    groups: dict[int, dict[str, Example]] = {}
    for group, example in zip(examples.groups.tolist(), examples.items, strict=True):
        groups.setdefault(group, {}).setdefault(example.name, example)
    several = [list(files.values()) for files in groups.values() if len(files) > 1]
    return sorted(several, key=len, reverse=True)
