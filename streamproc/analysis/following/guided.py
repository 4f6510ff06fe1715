"""The built-in way to find subjects: motion says where and when to look, and a detector says what is there.

The detector takes a tenth of a second or more, so it sees a square around each thing that moves, a few times
a visit, and now and then the whole picture. Motion carries each subject from one look to the next.
"""

import math
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import count

from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.confirmed import SLOW_SECONDS, STILL_SECONDS, Confirmed, mover_under
from streamproc.analysis.following.finders import MotionFinder, View, detect, kept
from streamproc.analysis.following.looks import Looks, square_on, touches_edge, unexplained
from streamproc.analysis.following.patches import Grid
from streamproc.analysis.following.plan import FinderPlan
from streamproc.analysis.following.track import Track
from streamproc.frames import Rect

LOOKS_A_SECOND, BURST = 3.0, 24.0  # the budget, in stream time
SURVEY_COST = 4.0  # looks, for one at the whole picture
SURVEY_SECONDS = 600.0  # between two of those
NEW_SCENE_SECONDS = 2.0  # the same, after the lights have gone on, and while the camera moves
BEYOND_DOUBT = 0.97  # the score from which what a look at the whole picture finds needs no closer one
MOVING_SHARE = 0.35  # of the picture. If so much keeps changing, the camera is moving
CALM_SECONDS = 0.19  # between the frames that motion sees, while nothing is new and nothing goes anywhere


class GuidedFinder:
    def __init__(self, plan: FinderPlan, numbers: Iterator[int]) -> None:
        self.tracks: list[Confirmed] = []
        self._area, self._bounds, self._numbers = plan.area, Box.of(*plan.area.bounds), numbers
        self._motion = MotionFinder(plan, count(1))
        self._grid = Grid(self._motion.luma[..., 0], self._motion.motion.changed, plan.area.bounds)
        self._looks = Looks(self._bounds)
        self._hints: deque[Box] = deque(maxlen=16)  # where a look has glimpsed something that needs its own
        self._budget = BURST
        self._unsteady = deque([-math.inf])  # the last times at which the whole scene changed
        self._time = self._surveyed = self._next_survey = self._resting_until = -math.inf
        self._looked = False  # in the last frame
        self._changed = False  # whether the gate has found a change since motion's last frame

    @property
    def has_tracks(self) -> bool:
        return bool(self.tracks or self._motion.tracks or self._hints or self._changed)

    @property
    def _camera_moves(self) -> bool:
        return len(self._unsteady) == 3 and self._time - self._unsteady[-1] <= NEW_SCENE_SECONDS

    @property
    def _is_calm(self) -> bool:
        is_astir = any(self._time - each.moved < STILL_SECONDS for each in self._motion.tracks)
        return not (is_astir or self._hints or self._time - self._unsteady[-1] <= NEW_SCENE_SECONDS)

    def step(self, view: View) -> bool:
        self._changed |= view.changed
        if 0 <= view.time - self._time < CALM_SECONDS and self._is_calm:
            for subject in self.tracks:
                subject.hold(self._time, view.time)
            return False
        view, self._changed = view._replace(changed=self._changed), False
        return self._advance(view)

    def _advance(self, view: View) -> bool:
        time, elapsed = view.time, max(0.0, view.time - self._time)
        self._time, self._budget = time, min(self._budget + LOOKS_A_SECOND * elapsed, BURST)
        if view.live and self._looked:  # frames were dropped meanwhile, and motion needs some in a row
            self._resting_until = time + min(elapsed, 2.0) / 2
        self._looked, is_awake = False, view.changed or bool(self._motion.tracks)
        self._motion.step(view)
        if is_awake:
            self._judge_steadiness(time)
        movers = self._motion.tracks
        self._looks.keep(movers)
        ridden = {each.mover for each in self.tracks}
        for subject in self.tracks if any(shift := self._motion.motion.shift) else ():
            subject.shift(*shift, self._bounds)
        self.tracks = [each for each in self.tracks if each.box.width > 0 and each.box.height > 0]
        if self._camera_moves:
            self.tracks = [each for each in self.tracks if each.drift(self._grid, self._bounds, time)]
        else:
            for subject in list(self.tracks):
                others = [each for each in self.tracks if each is not subject]
                if not subject.carry(movers, others, self._grid, self._bounds, time):
                    self.tracks.remove(subject)
                    self._looks.note_exit(subject.box, subject.detected_box, time)
        while self._budget >= 1 and time >= self._resting_until and not (view.live and self._looked):
            if not self._look_next(view, is_slow=elapsed >= SLOW_SECONDS):
                break
            self._looked = True
        self.tracks = [each for each in self.tracks if not each.is_gone(time)]
        for mover in filter(None, ridden - {each.mover for each in self.tracks}):
            self._looks.forget(mover)
        for subject in self.tracks:
            if not any(other is not subject and other.box.overlap(subject.box) for other in self.tracks):
                subject.alone = time
        return self._looked

    def _judge_steadiness(self, time: float) -> None:
        """The camera is moving if the scene keeps changing as a whole, apart from what subjects cover."""
        motion, covered = self._motion.motion, sum(each.box.area for each in self.tracks) / self._bounds.area
        is_new = motion.scene_changed and not any(motion.shift)
        if is_new or motion.changed_share > MOVING_SHARE + covered / 2:
            if time - self._unsteady[-1] > NEW_SCENE_SECONDS:
                self._unsteady = deque([time], maxlen=3)
            elif time - self._unsteady[-1] >= 0.25:
                self._unsteady.append(time)
        if motion.scene_changed or time - self._unsteady[-1] < 0.25:
            self._next_survey = min(self._next_survey, max(time + 0.5, self._surveyed + NEW_SCENE_SECONDS))

    def _look_next(self, view: View, is_slow: bool) -> bool:
        """Take the most urgent look, if there is one. In a crowd, one at the whole picture is cheaper."""
        time, plan, tries = view.time, view.plan, self._looks.count
        movers = [] if self._camera_moves else self._due_movers(view, is_slow)
        movers.sort(key=lambda each: (tries(each), -each.box.area))
        urgent, doubtful = [each for each in movers if tries(each) < 2], self._doubtful(time)
        boxes = [*(each.box for each in urgent), *(each.box for each in doubtful)]
        is_crowd = sum(_is_clear(box, self._bounds, is_survey=True) for box in boxes) >= SURVEY_COST
        if (is_crowd and time - self._surveyed >= 1) or (time >= self._next_survey and not urgent):
            self._surveyed, self._next_survey = time, time + SURVEY_SECONDS
            self._look(view, self._area.bounds, None)
        elif urgent:
            self._look_at_mover(view, urgent[0])
        elif doubtful:
            subject = min(doubtful, key=lambda each: each.looked)
            self._look(view, square_on(subject.box, plan, 2 + subject.misses % 2), subject.box)
            subject.looked = time
        elif self._hints:
            self._look(view, square_on(hint := self._hints.popleft(), plan), hint, is_hint=True)
        elif movers and self._budget > BURST / 2:  # the rest is kept for what is new
            self._look_at_mover(view, movers[0])
        else:
            return False
        return True

    def _due_movers(self, view: View, is_slow: bool) -> list[Track]:
        """Only what is near a region is worth a look."""
        moving, zones = [each.box for each in self.tracks if each.mover], view.plan.zones.values()
        return [
            mover
            for mover in self._motion.tracks
            if mover.seen == view.time
            and (mover.number or (is_slow and mover.sure_sightings))
            and any(mover.box.gap(Box.of(*zone.rect)) < mover.side for zone in zones)
            and self._looks.is_due(mover, self._riders(mover), moving, view.time)
        ]

    def _doubtful(self, time: float) -> list[Confirmed]:
        due = (each for each in self.tracks if each.is_in_doubt(self._grid, time, self._camera_moves))
        return [each for each in due if not self._is_hidden(each)]

    def _is_hidden(self, subject: Confirmed) -> bool:
        """Whether another subject, which it does not move with, is passing in front of it."""
        passing = (each for each in self.tracks if each.mover not in (None, subject.mover))
        return any(each.box.overlap(subject.box) > 0.3 * subject.box.area for each in passing)

    def _riders(self, mover: Track | None) -> list[Box]:
        return [each.box for each in self.tracks if each.mover is mover]

    def _look_at_mover(self, view: View, mover: Track) -> None:
        """Only a part of a subject may be moving, so every second look takes in more."""
        zoom = 4 if self._looks.count(mover) % 2 and not self._riders(mover) else 2
        self._look(view, square_on(mover.box, view.plan, zoom), mover.box)

    def _look(self, view: View, rect: Rect, aim: Box | None, *, is_hint: bool = False) -> None:
        """Run the detector on a square around `aim`, or with no aim on the whole area."""
        plan, time, shown = view.plan, view.time, Box.of(*rect)
        detector, fill = plan.detectors[aim is not None], plan.fillers[aim is not None]
        self._budget -= 1 if aim else SURVEY_COST
        found = _distinct(kept(detect(detector, partial(view.frame.cut, fill, rect), rect, plan), self._area))
        cut = {each for each in found if _is_cut(each.box, shown, Box.of(0, 0, *plan.area.picture))}
        before = {mover: len(self._riders(mover)) for mover in self._motion.tracks}
        matches = _match([each for each in self.tracks if each.box.overlap(shown)], found, self._bounds)
        for subject in self.tracks:
            if (sighting := matches.get(subject)) and sighting not in cut:
                subject.confirm(sighting, self._grid, time)
                subject.mount(self._mover_under(sighting.box, time), self._grid)
            elif (
                not sighting
                and _is_clear(subject.box, shown, is_survey=not aim)
                and not self._is_hidden(subject)
            ):
                subject.miss(self._grid, time)
        for sighting in (each for each in found if each not in matches.values()):
            if any(_is_same(sighting, each.box, each) for each in self.tracks):
                continue
            if (
                sighting.sure
                and (is_hint or sighting not in cut)
                and self._is_believed(sighting, shown, aim, time)
            ):
                self._add(sighting, time)
            elif not is_hint and (
                (not aim and not self._mover_under(sighting.box, time))
                or (sighting.sure and aim and aim.overlap(sighting.box) and sighting in cut)
            ):
                self._hints.append(sighting.box)
        for mover, riders in before.items():
            if mover.box == aim or _is_clear(mover.box, shown, is_survey=not aim):
                now = self._riders(mover)
                self._looks.note(mover, now, time, is_new=len(now) > riders, aimed=mover.box == aim)

    def _is_believed(self, sighting: Sighting, shown: Box, aim: Box | None, time: float) -> bool:
        """A small look also gives boxes for parts and for clutter, so a new subject needs a second reason."""
        assert sighting.detected
        box = sighting.box
        if not _is_clear(box, shown, is_survey=not aim) or self._looks.is_leftover(box, time):
            return False
        if not (mover := self._mover_under(box, time)):
            if not aim:
                return sighting.detected.score >= BEYOND_DOUBT or box.height > shown.height / 2
            return aim.overlap(box) > 0.7 * aim.area or aim.iou(box) > 0.4
        riders = self._riders(mover)
        is_large = (
            not riders or box.area > 0.3 * max(each.area for each in riders) or box.iou(mover.box) > 0.1
        )
        return is_large and unexplained(box.within(mover.box), riders) > 0.5 * box.area * bool(riders)

    def _add(self, sighting: Sighting, time: float) -> None:
        """Where there are too many, a subject gives way only to one twice its area."""
        if known := [each for each in self.tracks if each.may_have_come_on(sighting, self._grid, time)]:
            known[0].confirm(sighting, self._grid, time)
            known[0].mount(self._mover_under(sighting.box, time), self._grid)
            return
        if len(self.tracks) >= self._area.most:
            if 2 * (least := min(self.tracks, key=lambda each: each.box.area)).box.area > sighting.box.area:
                return
            self.tracks.remove(least)
        self.tracks.append(subject := Confirmed(next(self._numbers), sighting, self._grid, time))
        subject.mount(mover := self._mover_under(sighting.box, time), self._grid)
        if mover and time - mover.began < 3:  # it may have crossed a line already
            (x, y), (first_x, first_y) = mover.box.centre, mover.origin.centre
            subject.origin = sighting.box.moved(first_x - x, first_y - y)

    def _mover_under(self, box: Box, time: float) -> Track | None:
        return None if self._camera_moves else mover_under(box, self._motion.tracks, time)


def _is_clear(box: Box, shown: Box, *, is_survey: bool) -> bool:
    """Whether a look shows this box whole, and large enough to be recognised."""
    is_large = max(box.width / shown.width, box.height / shown.height) >= (0.1 if is_survey else 0.2)
    return is_large and box.overlap(shown) >= 0.95 * box.area


def _is_cut(box: Box, shown: Box, picture: Box) -> bool:
    """Whether a box touches an edge of the look that is not the picture's."""
    edges = zip(box, shown, picture, strict=True)
    return any(abs(edge - limit) < 0.02 * shown.width and limit != outer for edge, limit, outer in edges)


def _is_same(sighting: Sighting, box: Box, other: Sighting | Confirmed) -> bool:
    """A detector may give one thing two labels, or a second box for a part of it."""
    assert sighting.detected and other.detected
    is_nested = sighting.box.overlap(box) > 0.85 * min(sighting.box.area, box.area)
    return sighting.box.iou(box) > 0.7 or (is_nested and sighting.detected.label == other.detected.label)


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    found: list[Sighting] = []
    for each in sorted(sightings, key=lambda each: -each.detected.score if each.detected else 0):
        if not any(_is_same(each, other.box, other) for other in found):
            found.append(each)
    return found


def _match(subjects: list[Confirmed], sightings: list[Sighting], bounds: Box) -> dict[Confirmed, Sighting]:
    """Match the nearest pair first. A subject that has stood, and has just been seen to, is not far away."""
    pairs = []
    for s, subject in enumerate(subjects):
        for n, sighting in enumerate(sightings):
            assert subject.detected and sighting.detected
            box, is_other = sighting.box, subject.detected.label != sighting.detected.label
            distance = math.dist(subject.box.centre, box.centre) / math.sqrt(max(subject.box.area, box.area))
            iou, growth = subject.box.iou(box), abs(math.log(box.area / subject.box.area))
            is_going_out = touches_edge(box, bounds) and box.area < subject.box.area
            if iou > 0.5 if is_other else iou > 0.15 or (distance < 1.5 and (growth < 0.7 or is_going_out)):
                pairs.append((distance + 1 - iou + growth / 2 + is_other + 0.3 * (not sighting.sure), s, n))
    matches: dict[Confirmed, Sighting] = {}
    for _, s, n in sorted(pairs):
        if subjects[s] not in matches and sightings[n] not in matches.values():
            matches[subjects[s]] = sightings[n]
    return matches
