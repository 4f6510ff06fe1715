"""Matches each frame's sightings to the tracks so far, in stream time, and numbers those that last."""

import math
from collections.abc import Iterator

from streamproc.analysis.following.blobs import join_fragments, share_blobs
from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.matching import match
from streamproc.analysis.following.track import Track

LOST_SECONDS = 2.0  # unseen, after which a visit is over
EXIT_SECONDS = 0.4  # the same, for a subject that was last seen going out over an edge
HIDDEN_SECONDS = 4.0  # the same, for one that went behind another
LONGEST_WAIT = 60.0  # for a detector to see a parked subject again
GHOST_SECONDS = 1.0  # for which a blob must lie still and look like no subject, before it is given up


class Tracker:
    """With `blobs`, sightings come from motion: one may hold several subjects, or part of one."""

    def __init__(
        self, bounds: Box, numbers: Iterator[int], *, blobs: bool, most: int, park_after: float
    ) -> None:
        self.tracks: list[Track] = []
        self.occupied: list[Box] = []  # the tracks' boxes, with the whole of any blob that they share
        self.settled: list[Box] = []  # the boxes that the last step gave up as part of the scene
        self._bounds, self._numbers = bounds, numbers
        self._blobs, self._most, self._park_after = blobs, most, park_after
        self._first = True
        self._flicker = 0.0  # how many things a frame appear and are gone again, as raindrops are

    def step(self, sightings: list[Sighting], time: float) -> None:
        """`sightings` come largest first."""
        expected = {track: track.expected(time) for track in self.tracks}
        free = list(sightings)
        shared = share_blobs(expected, free, self._bounds, time) if self._blobs else {}
        matches = match({t: box for t, box in expected.items() if t not in shared}, free, self._bounds, time)
        if self._blobs:
            free = join_fragments(matches, free, expected)
        for track, sighting in matches.items():
            track.see(sighting, time)
        self.tracks += [self._new_track(each, time) for each in free if each.sure or self._blobs]
        self._end_tracks(time)
        self._number_tracks(time)
        self.occupied = [shared.get(track, track.box) for track in self.tracks]
        self._first = False

    def _new_track(self, sighting: Sighting, time: float) -> Track:
        """Where a subject has stood, the background may be out of date."""
        track, box = Track(sighting, time), sighting.box
        homes = (each.home for each in self.tracks if each.number and time - each.home_left < LOST_SECONDS)
        if self._blobs and any(home.overlap(box) > 0.5 * box.area for home in homes):
            track.may_be_ghost, track.sure_sightings = True, 0
        return track

    def _end_tracks(self, time: float) -> None:
        kept, self.settled, flickers = [], [], 0.0
        for track in self.tracks:
            if self._blobs and track.seen == time and self._has_settled(track, time):
                self.settled.append(track.box)
            elif time - track.seen <= self._patience(track, time):
                kept.append(track)
            elif track.number is None:
                flickers += 1 if track.sure_sightings else 0.5
        self._flicker += 0.3 * (flickers - self._flicker)
        self.tracks = kept

    def _has_settled(self, track: Track, time: float) -> bool:
        unreal = math.inf if track.number is None else track.alone - track.solid
        return time - track.moved >= self._park_after or min(time - track.changed, unreal) >= GHOST_SECONDS

    def _patience(self, track: Track, time: float) -> float:
        """The seconds for which a track may go unseen."""
        if track.number is None:
            return 0.0 if self._blobs else 0.6
        if track.is_leaving(self._bounds, time):
            return EXIT_SECONDS
        expected = track.expected(time)
        hidden = any(o.seen == time and o.box.overlap(expected) > 0.5 * expected.area for o in self.tracks)
        # A detector loses a parked car now and then, and must not find a new one each time.
        parked = 0.0 if self._blobs else min(0.1 * (track.seen - track.moved), LONGEST_WAIT)
        return (HIDDEN_SECONDS if hidden else LOST_SECONDS) + parked

    def _number_tracks(self, time: float) -> None:
        """Where there are too many, the largest are kept. A subject gives way only to one twice its area."""
        ranked = sorted(self.tracks, key=lambda t: -t.box.area * (1 if t.number is None else 2))
        subjects = [t for t in ranked if t.number is not None or self._has_lasted(t, time)][: self._most]
        waiting = [t for t in ranked if t.number is None and t not in subjects][: self._most]
        for track in subjects:
            if track.number is None:
                track.number = next(self._numbers)
        self.tracks = sorted(subjects, key=lambda track: track.number or 0) + waiting

    def _has_lasted(self, track: Track, time: float) -> bool:
        if track.seen != time:
            return False
        if not self._blobs:  # a photo has only one frame
            return track.sure_sightings >= 2 or self._first
        age = time - track.began
        needed = (2 if age >= 0.4 else 3) + min(int(2 * self._flicker), 8)  # drops can line up by chance
        lasted = track.sightings >= needed and age >= 0.099
        if track.is_leaving(self._bounds, time) and track.box.area < track.origin.area:
            return False  # the last of something that was already going
        return lasted and track.solid == time and (track.sure_sightings >= 2 or track.has_travelled)
