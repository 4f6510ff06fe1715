"""Tests a stream's tracks against its regions and lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from streamproc.analysis.following.boxes import Box
from streamproc.analysis.following.rules import FollowRules
from streamproc.frames import Point, Rect, Size
from streamproc.frames.geometry import Outline
from streamproc.ops import Category

MARGIN = 0.25  # of a box's mean side. Boxes jitter by less, so a subject this far over is clearly over
CLEAR_SECONDS = 1.0  # clearly outside a region, after which a visit is over
BORDER_SECONDS = 10.0  # the same, for a subject that stays just outside


def margin(box: Box) -> float:
    return MARGIN * math.sqrt(box.area)


def foot(box: Box) -> Point:
    """Where a subject stands: the middle of its box's bottom edge."""
    return (box.left + box.right) / 2, box.bottom


@dataclass(frozen=True)
class Zone:
    """A followed region, in pixels of the picture."""

    rules: FollowRules
    rect: Rect
    polygon: Outline | None
    masks: tuple[Rect, ...]
    min_size: int | None

    def admits(self, box: Box, detected: Category | None) -> bool:
        """Whether such a subject may begin a visit. Other regions may have the finder look for more."""
        if max(box.width, box.height) < (self.min_size or 0) or is_masked(box, self.masks):
            return False
        return not detected or (self.rules.allows(detected) and detected.score >= (self.rules.threshold or 0))

    def depth(self, box: Box) -> float:
        """How far inside a subject is, in pixels. It is negative outside."""
        if self.polygon:
            return _depth(foot(box), self.polygon)
        (x, y), (left, top, right, bottom) = box.centre, Box.of(*self.rect)
        return min(x - left, y - top, right - x - 1e-3, bottom - y - 1e-3)


def is_masked(box: Box, masks: tuple[Rect, ...]) -> bool:
    x, y = box.centre
    return any(0 <= x - mask.x < mask.width and 0 <= y - mask.y < mask.height for mask in masks)


class Presence:
    """Whether one subject is visiting one region. One that loiters on the border makes one visit."""

    def __init__(self) -> None:
        self.visiting = False
        self._was_outside = False
        self._inside = self._near = -math.inf  # when it was last inside, and last inside or near

    def see(self, zone: Zone, box: Box, time: float, may_enter: bool) -> bool:
        """Returns whether it is visiting and inside now. A shallow first step inside may be jitter."""
        depth = zone.depth(box)
        if depth >= 0:
            self.visiting |= may_enter and (not self._was_outside or depth > margin(box))
            self._inside = time
        if depth >= -margin(box):
            self._near = time
        self._was_outside = depth < 0
        self.visiting &= time - self._near < CLEAR_SECONDS and time - self._inside < BORDER_SECONDS
        return self.visiting and depth >= 0


class Side:
    """Which side of one line one subject is on. It has crossed once it is clearly on the other side.

    `in` is towards the left hand of someone who walks from the line's first point to its second:

        first  o
               |  in -->
        second o
    """

    def __init__(self) -> None:
        self._side = 0  # 1 on the side that `in` leads to, -1 on the other, 0 while it is not known
        self._last: tuple[float, float] | None = None  # how far along the line it was, and how far from it
        self._through = False  # whether it last changed sides between the line's ends

    def see(self, line: Outline, picture: Size, box: Box) -> str | None:
        """Returns the direction of the crossing that this box completes, if it completes one."""
        ((x, y), end), point = line, foot(box)
        length = math.dist((x, y), end)
        across, down = (end[0] - x) / length, (end[1] - y) / length
        along = (point[0] - x) * across + (point[1] - y) * down
        away = (point[0] - x) * down - (point[1] - y) * across
        if self._last and (self._last[1] > 0) != (away > 0):
            met = along + (self._last[0] - along) * away / (away - self._last[1])
            self._through = -0.02 * length <= met <= 1.02 * length
        self._last, side = (along, away), 1 if away > 0 else -1
        # Beside the picture's edge there is less room than the margin, so it is enough to be half way.
        needed = min([margin(box), *_room(point, (side * down, -side * across), picture)])
        if side == self._side or abs(away) <= (needed if self._side else needed / 3):
            return None
        known, self._side = self._side, side
        return ("in" if side > 0 else "out") if known and self._through else None


def _room(point: Point, heading: Point, picture: Size) -> Iterator[float]:
    """How far it is from a point to the picture's edges that lie ahead."""
    for at, step, side in zip(point, heading, picture, strict=True):
        if abs(step) > 0.5:
            yield max(0.0, side - at if step > 0 else at) / abs(step)


def _depth(point: Point, polygon: Outline) -> float:
    """A point on the outline is inside, as the feet are of a subject whom the picture's edge cuts off.

    >>> [_depth((x, 5), ((0, 0), (10, 0), (10, 10), (0, 10))) for x in (3, 10, 14)]
    [4.0, 1.0, -3.0]
    """
    (x, y), inside, nearest = point, False, math.inf
    for (x0, y0), (x1, y1) in pairwise((*polygon, polygon[0])):
        across, down = x1 - x0, y1 - y0
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * across / down:
            inside = not inside
        share = min(max(((x - x0) * across + (y - y0) * down) / (across**2 + down**2 or 1), 0), 1)
        nearest = min(nearest, math.hypot(x - x0 - share * across, y - y0 - share * down))
    return 1 + (nearest if inside else -nearest)
