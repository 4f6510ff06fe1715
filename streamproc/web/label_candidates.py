"""Recent pictures that are worth a label: those that the model was unsure of, and followed subjects.

They are kept small, as pixels, so nothing is encoded until someone looks.
"""

import secrets
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field

import cv2
import numpy as np

from streamproc.events import Result, Rgb
from streamproc.images import shrunk
from streamproc.ops.base import Array
from streamproc.teaching.copies import near
from streamproc.teaching.reading import THUMBNAIL

MOST_CANDIDATES = 24  # of one region
MOST_BYTES = 48 << 20  # of all regions together
SURE = 0.8  # a top score from which a fixed region's picture is not kept
INTERVAL_SECONDS = 2.0  # the least time between two looks at a fixed region

_LONGEST_SIDE = 400
_GROWTH = 1.2  # a subject's picture is taken again when the area of its box has grown by this factor
_MOST_HANDLED = 50


@dataclass(frozen=True, eq=False)
class Candidate:
    result: Result
    rgb: Rgb
    thumbnail: Array
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class LabelCandidates:
    """The candidates of one region. Only the sink's thread may call `take` and `subject_left`.

    Both are told how many `regions` share `MOST_BYTES`.
    """

    def __init__(self) -> None:
        self.offered: tuple[Candidate, ...] = ()  # the newest first
        self._present: dict[int, Candidate] = {}  # subjects are offered once they have left
        self._areas: dict[int, int] = {}  # of their boxes, when last looked at
        self._handled: list[Array] = []  # thumbnails of those that were labelled or dismissed
        self._due = 0.0
        self._lock = threading.Lock()  # for changes to `offered`

    def wants(self, result: Result) -> bool:
        if result.track is not None and result.box:
            return result.box.width * result.box.height > _GROWTH * self._areas.get(result.track, 0)
        unsure = not result.categories or result.categories[0].score < SURE
        return unsure and not result.reused and time.monotonic() >= self._due

    def take(self, result: Result, crop: Rgb, regions: int = 1) -> None:
        rgb = shrunk(crop, _LONGEST_SIDE).copy()  # a view would hold the whole frame
        candidate = Candidate(result, rgb, _thumbnail(rgb))
        if result.track is not None and result.box:
            self._areas[result.track] = result.box.width * result.box.height
            if result.track in self._present or len(self._present) < MOST_CANDIDATES:
                self._present[result.track] = candidate
        else:
            self._due = time.monotonic() + INTERVAL_SECONDS
            self._offer(candidate, MOST_BYTES // regions)

    def subject_left(self, track: int, regions: int = 1) -> None:
        self._areas.pop(track, None)
        if candidate := self._present.pop(track, None):
            self._offer(candidate, MOST_BYTES // regions)

    def remove(self, ids: Collection[str]) -> None:
        """Stop offering these, which were labelled or dismissed, and any near copies of them."""
        with self._lock:
            handled = [candidate.thumbnail for candidate in self.offered if candidate.id in ids]
            self._handled = [*self._handled, *handled][-_MOST_HANDLED:]
            self.offered = tuple(candidate for candidate in self.offered if candidate.id not in ids)

    def remove_copies_of(self, example: Rgb) -> None:
        thumbnail = _thumbnail(shrunk(example, _LONGEST_SIDE))
        self.remove([each.id for each in self.offered if near(each.thumbnail[None], thumbnail).any()])

    def _offer(self, candidate: Candidate, most_bytes: int) -> None:
        with self._lock:
            known = [*self._handled, *(each.thumbnail for each in self.offered)]
            if not (known and near(np.stack(known), candidate.thumbnail).any()):
                newest = (candidate, *self.offered)[:MOST_CANDIDATES]
                fitting = np.count_nonzero(np.cumsum([each.rgb.nbytes for each in newest]) <= most_bytes)
                self.offered = newest[: max(1, int(fitting))]


def _thumbnail(rgb: Rgb) -> Array:
    """Each value is the mean of a part of the picture, so that noise does not hide a near copy."""
    return cv2.resize(rgb, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
