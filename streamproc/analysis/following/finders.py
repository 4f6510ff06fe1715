"""The three ways to find boxes in a frame: motion, a detector, and a user's function."""

import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.motion import Motion
from streamproc.analysis.following.plan import FollowPlan, grid_size
from streamproc.analysis.following.tracker import Tracker
from streamproc.errors import ArgumentError
from streamproc.frames import Frame
from streamproc.models.model import Fill
from streamproc.ops import Category

SAME_THING = 0.7  # the intersection over union from which two of a detector's boxes are one subject
_PARTS = 4  # blobs that are looked at for each subject allowed, since one subject may make several


class Finder:
    """Finds the boxes in one region."""

    def __init__(self, plan: FollowPlan) -> None:
        self._area, self._detector = plan.area, plan.detector
        self._rules, self._bounds = plan.area.rules, Box.of(*plan.area.bounds)
        self._masks = [Box.of(*mask) for mask in plan.area.masks]

    def find(self, fill: Fill, frame: Callable[[], Frame], time: float) -> list[Sighting]:
        """Returns the largest first. `fill` writes the finder's input, and `frame` gives the whole frame."""
        raise NotImplementedError

    def note(self, tracker: Tracker) -> None:
        """This is called after each `find`, once the tracker has taken in its sightings."""

    def _kept(self, sightings: Iterable[Sighting]) -> list[Sighting]:
        """The sightings that are large enough, and whose centres are in the region and under no mask."""
        kept = []
        for sighting in sightings:
            middle, box = Box.of(*sighting.box.centre, 1e-3, 1e-3), sighting.box.within(self._bounds)
            masked = any(middle.overlap(mask) for mask in self._masks) or not middle.overlap(self._bounds)
            if not masked and min(box.width, box.height) > 0 and self._is_large(box):
                kept.append(sighting._replace(box=box))
        kept.sort(key=lambda sighting: (not sighting.sure, -sighting.box.area))
        return kept[: 2 * self._rules.max_subjects]

    def _is_large(self, box: Box) -> bool:
        return max(box.width, box.height) >= (self._area.min_size or 0)


class MotionFinder(Finder):
    def __init__(self, plan: FollowPlan) -> None:
        super().__init__(plan)
        area = plan.area
        size = grid_size(area.bounds.size, area.min_size)
        self._motion = Motion(area.bounds, size, area.masks, _PARTS * area.rules.max_subjects)
        self._luma = np.empty((size[1], size[0], 1), np.uint8)

    def find(self, fill: Fill, frame: Callable[[], Frame], time: float) -> list[Sighting]:
        fill(self._luma)
        return [each for each in self._motion.find(self._luma[..., 0], time) if self._is_large(each.box)]

    def note(self, tracker: Tracker) -> None:
        self._motion.learn(tracker.occupied, tracker.settled)


class DetectorFinder(Finder):
    def find(self, fill: Fill, frame: Callable[[], Frame], time: float) -> list[Sighting]:
        """A detector may give one thing several labels. The best is kept."""
        assert self._detector
        (x, y, width, height), threshold = self._area.bounds, self._rules.threshold
        found: list[Sighting] = []
        for edges, category in sorted(self._detector.detect(fill, threshold / 2), key=lambda d: -d[1].score):
            box = Box(*np.multiply(edges, (width, height) * 2).tolist()).moved(x, y)
            if all(box.iou(other.box) < SAME_THING for other in found):
                found.append(Sighting(box, category.score >= threshold, category))
        return self._kept(found)


class FunctionFinder(Finder):
    def find(self, fill: Fill, frame: Callable[[], Frame], time: float) -> list[Sighting]:
        function: Any = self._rules.detector
        return self._kept(self._sightings(function(frame())))

    def _sightings(self, boxes: Any) -> Iterator[Sighting]:
        if not isinstance(boxes, Iterable | None):
            raise ArgumentError(f"follow's function must return a list of boxes, not {type(boxes).__name__}")
        allow, threshold = self._rules.allow, self._rules.threshold
        for box, label, score in map(_parts, () if boxes is None else boxes):
            if score >= threshold / 2 and (allow is None or label in allow):
                yield Sighting(
                    box, score >= threshold, None if label is None else Category(label, "", score, -1)
                )


def _parts(row: Any) -> tuple[Box, str | None, float]:
    items = list(row) if isinstance(row, Iterable) else []
    numbers = [float(item) for item in items if isinstance(item, Real)]
    labels = [str(item) for item in items[4:] if isinstance(item, str)]
    is_well_formed = len(numbers) in (4, 5) and len(items) == len(numbers) + len(labels[:1])
    if not (is_well_formed and math.isfinite(sum(numbers))):
        raise ArgumentError(
            "each box from follow's function must be (x, y, width, height), with perhaps a label and a score "
            f"after them, not {row!r:.80}"
        )
    return Box.of(*numbers[:4]), next(iter(labels), None), [*numbers, 1.0][4]


def finder_for(plan: FollowPlan) -> Finder:
    if plan.area.rules.by_motion:
        return MotionFinder(plan)
    return DetectorFinder(plan) if plan.detector else FunctionFinder(plan)
