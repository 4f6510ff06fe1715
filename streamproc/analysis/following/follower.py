"""Follows one region from frame to frame: it finds boxes, tracks them, and classifies those that are due."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from streamproc.analysis.evidence import subject_pixels
from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.finders import finder_for
from streamproc.analysis.following.plan import GLANCE, FollowPlan
from streamproc.analysis.following.subject import Glance, Subject
from streamproc.analysis.following.track import Track
from streamproc.analysis.following.tracker import Tracker
from streamproc.analysis.plan import RegionPlan
from streamproc.analysis.state import StateRules
from streamproc.frames import Rect
from streamproc.frames.geometry import square_around
from streamproc.graph.plan import Evaluation
from streamproc.ops import Category

INFERENCES_A_SECOND = 10  # of stream time, for all of a region's subjects, after a first one for each
LIVE_INFERENCES = 2  # in one frame of a live stream, so that the tracker is not kept waiting


class Seen(NamedTuple):
    """What a result says of one subject. One that still waits for the model has no categories."""

    track: int | None
    box: Rect
    detected: Category | None
    state: str | None
    state_score: float | None
    categories: list[Category]
    reused: bool


class Follower:
    """One frame at a time, in the order of capture. `numbers` gives the stream's unused track numbers."""

    def __init__(self, plan: FollowPlan, numbers: Iterator[int]) -> None:
        self.area, rules = plan.area, plan.area.rules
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
        self,
        region: RegionPlan,
        rules: StateRules,
        evaluation: Evaluation,
        time: float,
        *,
        look: bool,
        live: bool,
    ) -> list[Seen]:
        """The subjects in view. Unless it must `look`, the gate has found that the scene is as it was."""
        plan = region.follow
        assert plan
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

        def glance(track: Track) -> Glance:
            plan.glance(frame(), boxes[track], tiny := np.empty((*GLANCE, 3), np.float32))
            return tiny

        due = [
            track
            for track in boxes
            if self._subjects[track].is_due(
                plan.classifier, track.box.area, partial(glance, track) if track.alone == time else None, time
            )
        ]
        answers = {}
        for track in self._affordable(due, time, live):
            square = square_around(boxes[track], plan.area.picture, plan.pixels.upright_pixel_aspect)
            answers[track] = answer = plan.classifier.infer(partial(plan.fill, frame(), square))
            self._subjects[track].classified(
                plan.classifier, answer, rules.enter, track.box.area, glance(track), time
            )
        self.ran_model |= bool(answers)
        seen = []
        for track, box in boxes.items():
            subject = self._subjects[track]
            if (latest := answers.get(track, subject.answer)) and subject.is_answered_by(plan.classifier):
                subject.update(region, rules, latest, time, refresh=False)
            categories = list(subject.answer.categories) if subject.answer else []
            seen.append(
                Seen(
                    track.number,
                    box,
                    track.detected,
                    subject.label,
                    subject.score,
                    categories,
                    track not in answers,
                )
            )
        return seen

    def _affordable(self, due: list[Track], time: float, live: bool) -> list[Track]:
        """Those that have waited longest go first, and among new ones the largest."""
        earned = INFERENCES_A_SECOND * max(0.0, time - self._time)
        self._allowance, self._time = min(self._allowance + earned, self.area.rules.max_subjects), time
        due.sort(key=lambda track: (-self._subjects[track].waited(time), -track.box.area))
        chosen = due[: int(min(self._allowance, LIVE_INFERENCES) if live else self._allowance)]
        self._allowance -= len(chosen)
        return chosen
