"""A subject that the built-in detector has confirmed, and how it is carried from one look to the next."""

import math
from collections.abc import Sequence

import numpy as np

from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.looks import touches_edge, unexplained
from streamproc.analysis.following.patches import Figure, Grid
from streamproc.analysis.following.track import Track
from streamproc.ops import Category

RETRY_SECONDS = 0.5  # before a subject that the detector has missed is looked for again
CHECK_SECONDS = 2.0  # before one whose place looks different is. Each wait is then twice the last
LONGEST_WAIT = 8.0
STILL_SECONDS = 1.0
SLOW_SECONDS = 0.5  # between frames, from which something may be in one frame only
CATCH_UP_SECONDS = 3.0  # after such a gap, for someone who was coming in to be found further on
LEAST_SHARE = 0.2  # of a subject. With less than this left at an edge, it has gone out


class Confirmed:
    """A subject rides on a `mover`, which is one of motion's tracks. With none, it stands where it is."""

    def __init__(self, number: int, sighting: Sighting, grid: Grid, time: float) -> None:
        self.number: int | None = number
        self.box = self.origin = self._whole = sighting.box  # `_whole` goes on over the picture's edge
        self.detected: Category | None = None
        self.mover: Track | None = None
        self.seen = self.alone = self.looked = self._placed = self._found = time
        self._resumed = -math.inf  # when frames came again, if some went missing just after it was found
        self.sightings, self.misses = 1, 0
        self.is_lost = False  # its mover has vanished, and the detector has not seen it since
        self.is_spare = False  # others explain all of its mover, so it may be one of them counted twice
        self._may_hide = False  # its mover has grown, as when a second person steps out from behind
        self._was_passing = False  # it was last detected on the move, and partly out of the picture
        self._agreements, self._ratio = -1, (1.0, 1.0)
        self._speed = 0.0, 0.0  # pixels a second
        self._votes: dict[str, float] = {}
        self._figure: Figure  # `mount` sets it
        self.confirm(sighting, grid, time)

    def confirm(self, sighting: Sighting, grid: Grid, time: float) -> None:
        assert sighting.detected
        vote, votes = sighting.detected, self._votes
        votes[vote.label] = votes.get(vote.label, 0.0) + vote.score
        if not self.detected or votes[vote.label] >= votes[self.detected.label]:
            self.detected = vote
        if sighting.sure or sighting.box.iou(self.box) > 0.6:  # a weak guess is often of a part
            self.box = self._whole = self.detected_box = sighting.box
        self._patch = self._latest_patch = grid.patch(self.box)
        self.seen = self.looked = self._placed = self._confirmed = time
        self._is_unsure, self._was_cut = False, touches_edge(self.box, grid.bounds)
        self.misses, self.is_lost, self._agreements = 0, False, self._agreements + 1

    def miss(self, grid: Grid, time: float) -> None:
        """The detector has looked, and not seen it. That counts only if its place looks different.

        A sliver of someone at an edge can look much like the empty place, so there it counts anyway.
        """
        self.looked, self._is_unsure, self._was_cut = time, False, False
        has_just_passed = self._was_passing and time - self._confirmed < LONGEST_WAIT
        if has_just_passed or grid.has_changed(self.box, self._patch):
            self.misses, self._agreements = self.misses + 1, 0
        else:
            self.is_lost = False

    def may_have_come_on(self, sighting: Sighting, grid: Grid, time: float) -> bool:
        """Whether it was found at an edge just before a gap, has left there, and may be this."""
        assert self.detected and sighting.detected
        is_new = self._confirmed == self._found and time - self._resumed <= CATCH_UP_SECONDS
        if not (is_new and self.detected.label == sighting.detected.label):
            return False
        was_left_at_edge = touches_edge(self.box, grid.bounds) and self.box.iou(self.detected_box) > 0.5
        return was_left_at_edge and grid.has_changed(self.box, self._patch)

    def is_gone(self, time: float) -> bool:
        """What still moves is given longer, since a person who bends down is hard to recognise."""
        has_vanished = self.is_lost or bool(self.mover and self.mover.seen < time)
        return self.misses >= (2 if has_vanished or self.is_spare else 3 if self._is_still(time) else 6)

    def is_in_doubt(self, grid: Grid, time: float, camera_moves: bool) -> bool:
        """Whether the detector should look at it again."""
        waited = time - self.looked + 1e-6
        if not self._is_still(time) and self._whole.overlap(grid.bounds) < 0.9 * self._whole.area:
            return False  # it is on its way out over an edge
        if self.is_lost or self.misses:
            return waited >= RETRY_SECONDS * 2.0 ** max(self.misses - 1 - self.is_lost, 0)
        has_come_in = self._was_cut and self.mover and not touches_edge(self.mover.box, grid.bounds)
        if camera_moves or self.is_spare or self._is_unsure or has_come_in:
            return waited >= CHECK_SECONDS / 2
        if self._may_hide and not self._is_still(time) and not touches_edge(self.box, grid.bounds):
            return waited >= CHECK_SECONDS
        wait = min(CHECK_SECONDS * 2 ** min(self._agreements, 8), LONGEST_WAIT)
        is_due = waited >= (wait if self.mover else CHECK_SECONDS)
        return (
            is_due
            and (self._is_still(time) or not self._agreements)
            and grid.has_changed(self.box, self._patch)
        )

    def carry(
        self, movers: Sequence[Track], others: Sequence["Confirmed"], grid: Grid, bounds: Box, time: float
    ) -> bool:
        """Move it with what moves there. Returns false once it has gone out over an edge."""
        own, elapsed = self.mover, time - self._placed
        if self._placed == self._found and elapsed >= SLOW_SECONDS:
            self._resumed = time
        box = self._whole.moved(self._speed[0] * elapsed, self._speed[1] * elapsed)
        company = [each for each in others if own and each.mover is own]
        surer = [
            each.box for each in company if (each._confirmed, each.number) > (self._confirmed, self.number)
        ]
        self.is_spare = unexplained(self.box, surer) < 0.5 * self.box.area
        riders = sum(each.detected_box.area for each in (self, *company))
        self._may_hide = bool(own and own.box.area > 1.6 * riders and self._ratio[0] * self._ratio[1] > 0.6)
        if own and own.seen == time and not company and self._fits(own.box):
            self._speed = own.speed
            self._place(self._resized(box, own.box, bounds), bounds, time)
            self._figure = self._figure.towards(grid.figure(self._whole), 0.3)
        elif (
            own
            or self.is_lost
            or (mover_under(box, movers, time) and grid.has_changed(self.box, self._patch))
        ):
            found, fits = grid.locate(box, self._figure)
            self._is_unsure |= not (fits or company)
            if mover := mover_under(found, movers, time) or (own if own and own.seen == time else None):
                self.mover, share = mover, min(1.0, 2 * elapsed) / max(elapsed, 1e-3)
                self._place(found, bounds, time)
                (x, y), (to_x, to_y) = box.centre, self._whole.centre
                self._speed = self._speed[0] + share * (to_x - x), self._speed[1] + share * (to_y - y)
                if not any(each.box.overlap(self.box) for each in others):
                    self._figure = self._figure.towards(grid.figure(self._whole), 0.15)
            elif own and own not in movers:
                self.mover, self._speed = self._heir(movers, time), (0.0, 0.0)
                if not self.mover:
                    self.is_lost = True
                    return not own.is_leaving(bounds, time)
                self._place(self.box, bounds, time)
                self._is_unsure = True
        else:
            self._placed = time
            self._show(time, not self.misses)
        return self.box.area > LEAST_SHARE * self.detected_box.area or not touches_edge(self.box, bounds)

    def _heir(self, movers: Sequence[Track], time: float) -> Track | None:
        """Where frames are missing, as during a look, motion may lose a subject and find it anew nearby."""
        area = self.detected_box.area
        new = (each for each in movers if each.began == time and each.box.area > 0.5 * area)
        near = (each for each in new if each.box.gap(self.box) < 0.5 * each.side)
        return min(near, key=lambda each: math.dist(each.box.centre, self.box.centre), default=None)

    def mount(self, mover: Track | None, grid: Grid) -> None:
        """Ride on this mover, whose box may have a shadow in it, or lack a part that matches the scene."""
        if mover is not self.mover:
            self._speed = mover.speed if mover else (0.0, 0.0)
        self.mover, self._ratio = mover, (1.0, 1.0)
        self._was_passing = self._was_cut and not self._is_still(self._confirmed)
        self._figure = grid.figure(self.box) if mover else Figure(self._patch, np.ones_like(self._patch))
        if mover and mover.box.iou(self.box) > 0.4:
            self._ratio = self.box.width / mover.box.width, self.box.height / mover.box.height

    def _fits(self, blob: Box) -> bool:
        """Whether a blob is small enough to hold only this subject."""
        return blob.area * self._ratio[0] * self._ratio[1] < 1.5 * self._whole.area

    def _resized(self, box: Box, blob: Box, bounds: Box) -> Box:
        """It grows and shrinks with its blob, but by leaps only as it goes out over an edge."""
        sides = []
        for n, ratio in enumerate(self._ratio):
            side, wanted = box[n + 2] - box[n], ratio * (blob[n + 2] - blob[n])
            ahead = n + 2 * (self._speed[n] > 0)
            if abs(blob[ahead] - bounds[ahead]) < 1 and abs(self._speed[n]) > 0.5 * side:
                side = min(side, wanted)
            elif 0.75 < wanted / side < 1.35:
                side = (side + wanted) / 2
            sides.append(min(side, 1.4 * (self.detected_box[n + 2] - self.detected_box[n])))
        return Box.of(box.centre[0] - sides[0] / 2, box.centre[1] - sides[1] / 2, *sides)

    def _place(self, box: Box, bounds: Box, time: float) -> None:
        assert self.mover
        self._whole, self._placed, self.is_lost = _nested(box, self.mover.box), time, False
        self.box = self._whole.within(bounds)
        self._show(time, not (self.is_spare and self.misses))

    def shift(self, x: float, y: float, bounds: Box) -> None:
        """The picture has moved, and the subject with it."""
        self._whole = self._whole.moved(x, y)
        self.box = self._whole.within(bounds)

    def drift(self, grid: Grid, bounds: Box, time: float) -> bool:
        """While the camera moves, motion is of no use, so follow its look. Returns false once it is out."""
        self.mover = None
        if shift := grid.shift(self.box, self._latest_patch):
            self._whole = self._whole.moved(*shift)
            if self._whole.overlap(bounds) < 0.3 * self._whole.area:
                return False
            self.box = self._whole.within(bounds)
        self._latest_patch, self.is_lost = grid.patch(self.box), False
        self._show(time, not self.misses)
        return True

    def hold(self, since: float, time: float) -> None:
        """Keep it as it was at `since`, through a frame that nobody looks at."""
        self._show(time, self.seen >= since)
        self.alone = time if self.alone >= since else self.alone

    def _show(self, time: float, is_seen: bool) -> None:
        if is_seen:
            self.seen, self.sightings = time, self.sightings + 1

    def _is_still(self, time: float) -> bool:
        return not self.mover or time - self.mover.moved >= STILL_SECONDS


def _nested(box: Box, blob: Box) -> Box:
    """Move a box just so far that it lies in a larger blob, as in a group's, or covers a smaller one."""
    shifts = []
    for low, high in (0, 2), (1, 3):
        least, most = sorted([blob[low] - box[low], blob[high] - box[high]])
        shifts.append(min(max(0.0, least), most))
    return box.moved(*shifts)


def mover_under(box: Box, movers: Sequence[Track], time: float) -> Track | None:
    """The mover that a box lies on."""
    under = (each for each in movers if each.seen == time and each.box.overlap(box) >= 0.4 * box.area)
    return max(under, key=lambda each: each.box.iou(box), default=None)
