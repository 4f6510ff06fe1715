"""A blob of motion may hold several subjects, or only part of one."""

import math

from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.analysis.following.track import Track


def share_blobs(
    expected: dict[Track, Box], free: list[Sighting], bounds: Box, time: float
) -> dict[Track, Box]:
    """Subjects that cross make one blob, in which each keeps its size and speed. Returns each one's blob."""
    inside: dict[Sighting, list[Track]] = {}
    for track, box in expected.items():
        if track.number is not None and free:
            box = box.within(bounds)
            best = max(free, key=lambda each: each.box.overlap(box))
            if box.width > 0 and best.box.overlap(box) > 0.5 * box.area > 0:
                inside.setdefault(best, []).append(track)
    shared: dict[Track, Box] = {}
    for blob, tracks in inside.items():
        if len(tracks) < 2:
            if _meets_newcomer(track := tracks[0], expected[track], blob.box, bounds):
                track.place(expected[track].within(bounds), time)
                shared[track] = blob.box
                free.remove(blob)
            continue
        whole = expected[tracks[0]]
        for track in tracks:
            whole = whole.union(expected[track])
        # A blob that one of them explains better than all do shows only that one.
        if max(blob.box.iou(expected[t]) for t in tracks) > blob.box.iou(whole) - 0.02:
            continue
        for track in tracks:
            track.place(_fitted(expected[track], whole, blob.box), time)
        shared |= dict.fromkeys(tracks, blob.box)
        free.remove(blob)
    return shared


def join_fragments(
    matches: dict[Track, Sighting], free: list[Sighting], expected: dict[Track, Box]
) -> list[Sighting]:
    """Join the blobs of a subject that partly matches the background. Returns the blobs that are new."""
    for track in [track for track in matches if track.number is None]:
        part = matches[track]
        larger = (o for o in matches if o.number and (not part.sure or part.box.area < 0.3 * o.box.area))
        if any(_is_part(part, matches[other], other) for other in larger):
            free.append(matches.pop(track))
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


def _meets_newcomer(track: Track, expected: Box, blob: Box, bounds: Box) -> bool:
    """Whether a leaving subject's blob has grown at the edge, because another subject is coming in."""
    across, down = track.speed
    ahead = (2 if across > 0 else 0) if abs(across) > abs(down) else (3 if down > 0 else 1)
    at_edge = abs(blob[ahead] - bounds[ahead]) < 0.2 * track.side and math.hypot(across, down) > track.side
    return at_edge and track.steadiness > 0.7 and blob.area > 1.35 * expected.overlap(bounds)


def _fitted(box: Box, whole: Box, blob: Box) -> Box:
    """Where a box lies in a blob, if `whole` was the blob expected: the outermost boxes touch its edges."""
    shifts = []
    for low, high in (0, 2), (1, 3):
        first, last = blob[low] - box[low], blob[high] - box[high]
        pulls = [pull for pull, edge in ((first, low), (last, high)) if box[edge] == whole[edge]]
        shifts.append(sum(pulls) / len(pulls) if pulls else min(max(0.0, first), last))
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
