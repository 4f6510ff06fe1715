"""Follows one region from frame to frame: it finds boxes, tracks them, and classifies those that are due."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from streamproc.analysis.evidence import subject_pixels
from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.finders import finder_for
from streamproc.analysis.following.plan import THUMBNAIL_SIZE, FollowPlan
from streamproc.analysis.following.track import Track
from streamproc.analysis.following.tracker import Tracker
from streamproc.analysis.plan import StreamPlan
from streamproc.analysis.spec import RegionName
from streamproc.analysis.subject import Subject, Thumbnail
from streamproc.frames import Rect
from streamproc.frames.geometry import square_around
from streamproc.graph.plan import Evaluation
from streamproc.ops import Category

INFERENCES_A_SECOND = 10  # of stream time, for all of a region's subjects, after a first one for each
LIVE_INFERENCES = 2  # in one frame of a live stream, so that the tracker is not kept waiting


class SubjectResult(NamedTuple):
    """What a result says of one subject. One that still waits for the model has no categories."""

    track: int | None
    box: Rect
    detected: Category | None
    state: str | None
    state_score: float | None
    categories: list[Category]
    reused: bool


class Follower:
    """Follows one region, a frame at a time in order of capture. `numbers` gives unused track numbers."""

    def __init__(self, name: RegionName, plan: FollowPlan, numbers: Iterator[int]) -> None:
        self._name, self.area, rules = name, plan.area, plan.area.rules
        self._finder = finder_for(plan)
        self.tracker = Tracker(
            Box.of(*plan.area.bounds),
            numbers,
            blobs=rules.by_motion,
            most=rules.max_subjects,
            park_after=rules.park_after,
        )
        self.ran_model = False  # whether the last step ran the detector or the classifier
        self._sightings: list[Sighting] | None = None
        self._subjects: dict[Track, Subject] = {}
        self._allowance, self._time = float(rules.max_subjects), 0.0

    def step(
        self, stream: StreamPlan, evaluation: Evaluation, time: float, *, look: bool, live: bool
    ) -> list[SubjectResult]:
        """Returns the subjects in view. `look` is false if the gate has found no change in the scene."""
        region, plan, rules = stream.regions[self._name], stream.followed[self._name], stream.spec.state
        frame = cache(partial(subject_pixels, plan, evaluation))
        # The gate misses a small subject's steps. A detector costs more, and looks only to confirm a new one.
        unsettled = any(self.area.rules.by_motion or not track.number for track in self.tracker.tracks)
        self.ran_model = False
        if look or unsettled or self._sightings is None:
            self.ran_model = not self.area.rules.by_motion
            self._sightings = self._finder.find(partial(evaluation.write, region.output), frame, time)
            self.tracker.step(self._sightings, time)
            self._finder.note(self.tracker)
        else:
            self.tracker.step(self._sightings, time)
        self._subjects = {
            track: self._subjects.get(track) or Subject(may_be_photo=track.sightings == 1)
            for track in self.tracker.tracks
            if track.number
        }
        boxes = {track: track.box.rounded() for track in self._subjects if track.seen == time}

        def thumbnail(track: Track) -> Thumbnail:
            plan.thumbnail(frame(), boxes[track], tiny := np.empty((*THUMBNAIL_SIZE, 3), np.float32))
            return tiny

        def is_due(track: Track) -> bool:
            in_full_view = partial(thumbnail, track) if track.alone == time else None
            return self._subjects[track].is_due(plan.classifier, track.box.area, in_full_view, time)

        answers = {}
        for track in self._affordable(list(filter(is_due, boxes)), time, live):
            square = square_around(boxes[track], plan.area.picture, plan.pixels.upright_pixel_aspect)
            answers[track] = answer = plan.classifier.infer(partial(plan.fill, frame(), square))
            self._subjects[track].classified(
                plan.classifier, answer, rules.enter, track.box.area, thumbnail(track), time
            )
        self.ran_model |= bool(answers)
        seen = []
        for track, box in boxes.items():
            subject = self._subjects[track]
            if (latest := answers.get(track, subject.answer)) and subject.is_answered_by(plan.classifier):
                subject.update(region, rules, latest, time, refresh=False)
            categories = list(subject.answer.categories) if subject.answer else []
            state, reused = (subject.label, subject.score), track not in answers
            seen.append(SubjectResult(track.number, box, track.detected, *state, categories, reused))
        return seen

    def _affordable(self, due: list[Track], time: float, live: bool) -> list[Track]:
        """The due tracks that the budget allows: first those that have waited longest, then the largest."""
        earned = INFERENCES_A_SECOND * max(0.0, time - self._time)
        self._allowance, self._time = min(self._allowance + earned, self.area.rules.max_subjects), time
        due.sort(key=lambda track: (-self._subjects[track].waited(time), -track.box.area))
        chosen = due[: int(min(self._allowance, LIVE_INFERENCES) if live else self._allowance)]
        self._allowance -= len(chosen)
        return chosen


class Followers:
    """A stream's followers, which share its track numbers."""

    def __init__(self) -> None:
        self._followers: dict[RegionName, Follower] = {}
        self._numbers = count(1)

    def under(self, plan: StreamPlan) -> dict[RegionName, Follower]:
        """A follower for each region that this plan follows. One is kept while its `Area` stays the same."""
        kept, self._followers = self._followers, {}
        for name, follow in plan.followed.items():
            same = name in kept and kept[name].area == follow.area
            self._followers[name] = kept[name] if same else Follower(name, follow, self._numbers)
        return self._followers

    @property
    def tracks(self) -> set[int | None]:
        """The number of each subject, in sight or not. Unconfirmed tracks appear as None."""
        return {track.number for each in self._followers.values() for track in each.tracker.tracks}

    def restart(self) -> None:
        self._followers = {}
