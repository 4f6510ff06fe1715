"""Matches each frame's sightings to the tracks so far, in stream time, and numbers those that last."""

import math
from collections.abc import Iterator

from streamproc.analysis.following.boxes import Box, Sighting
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
        self.settled: list[Box] = []  # of the tracks that the last step gave up as part of the scene
        self._bounds, self._numbers = bounds, numbers
        self._blobs, self._most, self._park_after = blobs, most, park_after
        self._first = True

    def step(self, sightings: list[Sighting], time: float) -> None:
        """`sightings` come largest first."""
        expected = {track: track.expected(time) for track in self.tracks}
        free = list(sightings)
        shared = self._share_blobs(expected, free, time) if self._blobs else {}
        matches = self._match({t: box for t, box in expected.items() if t not in shared}, free, time)
        if self._blobs:
            free = self._join_fragments(matches, free, expected)
        for track, sighting in matches.items():
            track.see(sighting, time)
        self.tracks += [Track(each, time) for each in free if each.sure or self._blobs]
        self._end_tracks(time)
        self._number_tracks(time)
        self._first = False

    def _share_blobs(self, expected: dict[Track, Box], free: list[Sighting], time: float) -> set[Track]:
        """Subjects that cross make one blob. Each keeps its size and speed, and together they fill it."""
        inside: dict[Sighting, list[Track]] = {}
        for track, box in expected.items():
            if track.number is not None and free:
                box = box.within(self._bounds)
                best = max(free, key=lambda each: each.box.overlap(box))
                if box.width > 0 and best.box.overlap(box) > 0.5 * box.area > 0:
                    inside.setdefault(best, []).append(track)
        shared: set[Track] = set()
        for blob, tracks in inside.items():
            if len(tracks) < 2:
                continue
            whole = expected[tracks[0]]
            for track in tracks:
                whole = whole.union(expected[track])
            # A blob that one of them explains better than all do shows only that one.
            if max(blob.box.likeness(expected[t]) for t in tracks) > blob.box.likeness(whole) - 0.02:
                continue
            for track in tracks:
                track.place(_fitted(expected[track], whole, blob.box), time)
            shared.update(tracks)
            free.remove(blob)
        return shared

    def _match(self, expected: dict[Track, Box], free: list[Sighting], time: float) -> dict[Track, Sighting]:
        """The cheapest pairs first. What is matched is taken out of `free`."""
        pairs = []
        for t, (track, box) in enumerate(expected.items()):
            reach, centre = self._reach(track, time), box.centre
            for s, sighting in enumerate(free):
                if (distance := math.dist(centre, sighting.box.centre)) < reach or box.overlap(sighting.box):
                    pairs.append((_cost(track, box, sighting, distance), t, s))
        tracks, matches, taken = list(expected), {}, set()
        for cost, t, s in sorted(pairs):
            if cost < math.inf and tracks[t] not in matches and s not in taken:
                matches[tracks[t]] = free[s]
                taken.add(s)
        free[:] = [sighting for s, sighting in enumerate(free) if s not in taken]
        return matches

    def _reach(self, track: Track, time: float) -> float:
        """How far from where it is expected it may be. At first its speed is unknown."""
        elapsed = min(time - track.seen, 1.0)
        if track.sightings == 1:
            return track.side + elapsed * max(
                4 * track.side, 0.4 * max(self._bounds.width, self._bounds.height)
            )
        if self._is_leaving(track, time):  # whatever comes in nearby is something else
            return 0.4 * track.side
        return track.side * (0.75 + min(2 * elapsed, 1.25)) + 0.5 * elapsed * math.hypot(*track.speed)

    def _join_fragments(
        self, matches: dict[Track, Sighting], free: list[Sighting], expected: dict[Track, Box]
    ) -> list[Sighting]:
        """Part of a subject may be as grey as the scene behind it. Returns the blobs that are new things."""
        for track in [track for track in matches if track.number is None]:
            part = matches[track]
            larger = (o for o in matches if o.number and (not part.sure or part.box.area < 0.3 * o.box.area))
            if any(_is_part(part, matches[other], other) for other in larger):
                free.append(matches.pop(track))
                self.tracks.remove(track)
        new: list[Sighting] = []
        for part in free:
            owners = [track for track, whole in matches.items() if _is_part(part, whole, track)]
            if owners:
                owner = min(owners, key=lambda track: expected[track].gap(part.box))
                matches[owner] = _joined(matches[owner], part)
            elif (near := next((n for n, e in enumerate(new) if _is_part(part, e, None)), None)) is not None:
                new[near] = _joined(new[near], part)
            else:
                new.append(part)
        return new

    def _end_tracks(self, time: float) -> None:
        kept, self.settled = [], []
        for track in self.tracks:
            if self._blobs and track.seen == time and self._has_settled(track, time):
                self.settled.append(track.box)
            elif time - track.seen <= self._patience(track, time):
                kept.append(track)
        self.tracks = kept

    def _has_settled(self, track: Track, time: float) -> bool:
        unreal = math.inf if track.number is None else track.alone - track.solid
        return time - track.moved >= self._park_after or min(time - track.changed, unreal) >= GHOST_SECONDS

    def _patience(self, track: Track, time: float) -> float:
        """How long it may go unseen."""
        if track.number is None:
            return 0.0 if self._blobs else 0.2
        if self._is_leaving(track, time):
            return EXIT_SECONDS
        expected = track.expected(time)
        hidden = any(o.seen == time and o.box.overlap(expected) > 0.5 * expected.area for o in self.tracks)
        # A detector loses a parked car now and then, and must not find a new one each time.
        parked = 0.0 if self._blobs else min(0.1 * (track.seen - track.moved), LONGEST_WAIT)
        return (HIDDEN_SECONDS if hidden else LOST_SECONDS) + parked

    def _is_leaving(self, track: Track, time: float) -> bool:
        """Whether its speed has taken most of it over an edge by now."""
        expected = track.expected(time)
        is_fast = math.hypot(*track.speed) > 0.25 * track.side
        inside = expected.overlap(self._bounds)
        return is_fast and inside < expected.area - 1e-3 and inside < 0.5 * track.side**2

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
        lasted = age >= 0.4 or (track.sightings >= 3 and age >= 0.099)
        return lasted and track.solid == time and (track.sure_sightings >= 2 or track.has_travelled)


def _cost(track: Track, expected: Box, sighting: Sighting, distance: float) -> float:
    """Near 0 for the same thing where it was expected."""
    cost = distance / track.side + 1 - expected.likeness(sighting.box)
    cost += 0.5 * min(abs(math.log(sighting.box.area / area)) for area in (track.box.area, track.side**2))
    if track.shade is not None and sighting.shade is not None:
        cost += min(abs(track.shade - sighting.shade) / 40, 1.5) + 2 * sighting.is_ghost
    if not sighting.sure and track.sure_sightings and expected.likeness(sighting.box) < 0.3:
        return math.inf
    if track.detected and sighting.detected:
        cost += track.detected.label != sighting.detected.label
    return cost + 2 * (track.number is None) + 0.5 * (not sighting.sure)


def _fitted(box: Box, whole: Box, blob: Box) -> Box:
    """Where a box lies in a blob, if `whole` was the blob expected: the outermost boxes touch its edges."""
    shifts = []
    for low, high in (0, 2), (1, 3):
        first, last = blob[low] - box[low], blob[high] - box[high]
        if box[low] == whole[low] or box[high] == whole[high]:
            pulls = [first] * (box[low] == whole[low]) + [last] * (box[high] == whole[high])
            shifts.append(sum(pulls) / len(pulls))
        else:
            shifts.append(min(max(0.0, first), last))
    fitted = box.moved(*shifts).within(blob)
    return fitted if min(fitted.width, fitted.height) > 0 else blob


def _is_part(part: Sighting, whole: Sighting, track: Track | None) -> bool:
    """Whether a blob almost touches another, or the two together are still the size of the subject."""
    if part.is_ghost and not whole.box.overlap(part.box):
        return False
    both = whole.box.union(part.box)
    fits = track and both.width <= 1.15 * track.size[0] and both.height <= 1.15 * track.size[1]
    return part.box.gap(whole.box) < (0.5 if fits else 0.12) * math.sqrt(max(whole.box.area, part.box.area))


def _joined(whole: Sighting, part: Sighting) -> Sighting:
    larger = max(whole, part, key=lambda each: each.box.area)
    return larger._replace(box=whole.box.union(part.box), sure=whole.sure or part.sure)
