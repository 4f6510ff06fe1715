"""A followed subject as a target, and when the model needs to see it again."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamproc.analysis.target import Target
from streamproc.models import Classification

Glance = NDArray[np.float32]  # a tiny colour picture of a subject

LEAST_GAP = 0.2  # seconds between two inferences on one subject
FRAMES_EACH = 8  # after its first two, a subject earns one inference in so many frames...
SURE_GAP = 2.0  # ...or in so many seconds, if frames come slowly
UNSURE_GAP, FIRM_GAP, LONGEST_GAP = 0.3, 5.0, 60.0  # between refreshes. Each is longer than the last
GROWTH = 1.5  # of its area
CHANGE = 20.0  # levels of colour, as a mean over its glance


class Subject(Target):
    def __init__(self) -> None:
        super().__init__(at_once=True)
        self._answered_by: object = None
        self._credit = 2.0
        self._tries = self._agreements = 0  # it is firm once a confident answer has been repeated
        self._classified = self._glanced = -math.inf
        self._area, self._glance = 0.0, Glance(0)

    def is_answered_by(self, classifier: object) -> bool:
        return classifier is self._answered_by

    def waited(self, time: float) -> float:
        return time - self._classified

    def is_due(
        self, classifier: object, area: float, glance: Callable[[], Glance] | None, time: float
    ) -> bool:
        """Call it once a frame. There is no `glance` while it overlaps another subject."""
        self._credit = min(self._credit + 1 / FRAMES_EACH, 2.0)
        waited = self.waited(time) + 1e-6
        if not self.is_answered_by(classifier):  # it is new, or the model is
            return True
        if not glance or waited < (LEAST_GAP if self._credit >= 1 else SURE_GAP):
            return False
        first, repeats = (FIRM_GAP, self._agreements) if self._agreements else (UNSURE_GAP, self._tries)
        if area >= GROWTH * self._area or waited >= min(first * 1.5 ** min(repeats - 1, 20), LONGEST_GAP):
            return True
        # One that keeps changing and is still the same thing, as a walker is, gets fewer and fewer.
        if min(waited / 2 ** min(self._agreements, 3), time - self._glanced + 1e-6) < LEAST_GAP:
            return False
        self._glanced = time
        return bool(np.abs(glance() - self._glance).max(axis=2).mean() > CHANGE)

    def classified(
        self,
        classifier: object,
        answer: Classification,
        enter: float,
        area: float,
        glance: Glance,
        time: float,
    ) -> None:
        """Call it before `update`."""
        if not self.is_answered_by(classifier):
            self._answered_by, self.answer, self._tries = classifier, None, 0
        top = answer.heads[0].scores.argmax()
        agrees = all(each and each.heads[0].scores[top] >= enter for each in (answer, self.answer))
        self._agreements, self._tries = (self._agreements + 1, 0) if agrees else (0, self._tries + 1)
        self._credit, self._classified = max(0.0, self._credit - 1), time
        self._area, self._glance = area, glance
