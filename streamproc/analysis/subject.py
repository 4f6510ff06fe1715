"""A followed subject as a target: the average of its answers, and when the model needs to see it again."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streamproc.analysis.plan import RegionPlan
from streamproc.analysis.state import StateRules
from streamproc.analysis.target import Target
from streamproc.models import Classification

Thumbnail = NDArray[np.float32]  # a tiny colour picture of a subject

LEAST_GAP = 0.2  # seconds between two inferences on one subject
FRAMES_EACH = 8  # after its first two, a subject earns one inference in so many frames...
SURE_GAP = 2.0  # ...or in so many seconds, if frames come slowly
UNSURE_GAP, FIRM_GAP, LONGEST_GAP = 0.3, 5.0, 60.0  # between refreshes. Each is longer than the last
GROWTH = 1.5  # of its area
CHANGE = 20.0  # levels of colour, as a mean over its thumbnail

FADE = 0.8  # the share of their weight that earlier answers keep at each new one
LEAST_WEIGHT = 0.25  # an answer's weight is this plus its top score, so that a poor view counts for less
SURPRISE = 0.3  # an answer this far from the average is soon checked again
NARROW_LEAD = 0.05  # a first answer that passes `enter` by less than this waits for a second answer...
SECOND_ANSWER_WAIT = 0.5  # ...for at most this many seconds


class Subject(Target):
    """A subject's state follows a weighted average of all its answers, in which older ones count for less.

    With `may_be_photo`, no second frame may come, so its first answer never waits for another.
    """

    def __init__(self, *, may_be_photo: bool = False) -> None:
        super().__init__(at_once=True)
        self._may_be_photo = may_be_photo
        self._average, self._weight = np.zeros(0, np.float32), 0.0
        self._unnamed_until = -math.inf
        self._answered_by: object = None
        self._credit = 2.0
        self._tries = self._agreements = 0  # it is firm once a confident answer has been repeated
        self._classified = self._compared = -math.inf
        self._area, self._thumbnail = 0.0, Thumbnail(0)

    def is_answered_by(self, classifier: object) -> bool:
        return classifier is self._answered_by

    def waited(self, time: float) -> float:
        return time - self._classified

    def is_due(
        self, classifier: object, area: float, thumbnail: Callable[[], Thumbnail] | None, time: float
    ) -> bool:
        """Whether the model should see it now. Call this once a frame.

        There is no `thumbnail` while it overlaps another subject.
        """
        self._credit = min(self._credit + 1 / FRAMES_EACH, 2.0)
        waited = self.waited(time) + 1e-6
        if not self.is_answered_by(classifier):  # it is new, or the model is
            return True
        if not thumbnail or waited < (LEAST_GAP if self._credit >= 1 else SURE_GAP):
            return False
        first, repeats = (FIRM_GAP, self._agreements) if self._agreements else (UNSURE_GAP, self._tries)
        if area >= GROWTH * self._area or waited >= min(first * 1.5 ** min(repeats - 1, 20), LONGEST_GAP):
            return True
        # A subject that keeps changing but keeps its label, as a walker does, is checked less and less.
        if min(waited / 2 ** min(self._agreements, 3), time - self._compared + 1e-6) < LEAST_GAP:
            return False
        self._compared = time
        return bool(np.abs(thumbnail() - self._thumbnail).max(axis=2).mean() > CHANGE)

    def classified(
        self,
        classifier: object,
        answer: Classification,
        enter: float,
        area: float,
        thumbnail: Thumbnail,
        time: float,
    ) -> None:
        """Take in a new answer. Call this before `update`."""
        if not self.is_answered_by(classifier):
            self._answered_by, self.answer, self._tries, self._weight = classifier, None, 0, 0.0
        scores = answer.heads[0].scores
        top = scores.argmax()
        is_narrow = self._classified == -math.inf and enter <= scores[top] < enter + NARROW_LEAD
        self._unnamed_until = time + SECOND_ANSWER_WAIT if is_narrow and not self._may_be_photo else -math.inf
        self._add_to_average(scores)
        if np.abs(scores - self._average).max() > SURPRISE:
            self._tries = 0
        repeated = all(each and each.heads[0].scores[top] >= enter for each in (answer, self.answer))
        agrees = repeated and self._average[top] >= enter
        self._agreements, self._tries = (self._agreements + 1, 0) if agrees else (0, self._tries + 1)
        self._credit, self._classified = max(0.0, self._credit - 1), time
        self._area, self._thumbnail = area, thumbnail

    def update(
        self, region: RegionPlan, rules: StateRules, answer: Classification, time: float, refresh: bool
    ) -> None:
        if time < self._unnamed_until:
            self.answer = answer
        else:
            super().update(region, rules, answer, time, refresh)

    def _scores(self, answer: Classification) -> NDArray[np.float32]:
        return self._average

    def _add_to_average(self, scores: NDArray[np.float32]) -> None:
        weight = LEAST_WEIGHT + max(float(scores.max()), 0.0)
        if self._weight:
            self._weight = FADE * self._weight + weight
            self._average = self._average + weight / self._weight * (scores - self._average)
        else:
            self._average, self._weight = scores, weight
