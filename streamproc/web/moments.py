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

MOST_MOMENTS = 24  # of one region
MOST_BYTES = 48 << 20  # of all regions together
SURE = 0.8  # a top score from which a fixed region's picture is not kept
INTERVAL_SECONDS = 2.0  # the least time between two looks at a fixed region

_LONGEST_SIDE = 400
_GROWTH = 1.2  # a subject's picture is taken again when the area of its box has grown by this factor
_MOST_SETTLED = 50


@dataclass(frozen=True, eq=False)
class Moment:
    result: Result
    rgb: Rgb
    thumbnail: Array
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Moments:
    """One region's. `take` and `subject_left` are for the sink's thread, and the rest is safe on any."""

    def __init__(self) -> None:
        self.most_bytes = MOST_BYTES
        self.offered: tuple[Moment, ...] = ()  # the newest first
        self._present: dict[int, Moment] = {}  # subjects are offered once they have left
        self._areas: dict[int, int] = {}  # of their boxes, when last looked at
        self._settled: list[Array] = []  # thumbnails of those that were labelled or dismissed
        self._due = 0.0
        self._lock = threading.Lock()  # for changes to `offered`

    def wants(self, result: Result) -> bool:
        if result.track is not None and result.box:
            return result.box.width * result.box.height > _GROWTH * self._areas.get(result.track, 0)
        unsure = not result.categories or result.categories[0].score < SURE
        return unsure and not result.reused and time.monotonic() >= self._due

    def take(self, result: Result, crop: Rgb) -> None:
        rgb = shrunk(crop, _LONGEST_SIDE).copy()  # a view would hold the whole frame
        moment = Moment(result, rgb, _thumbnail(rgb))
        if result.track is not None and result.box:
            self._areas[result.track] = result.box.width * result.box.height
            if result.track in self._present or len(self._present) < MOST_MOMENTS:
                self._present[result.track] = moment
        else:
            self._due = time.monotonic() + INTERVAL_SECONDS
            self._offer(moment)

    def subject_left(self, track: int) -> None:
        self._areas.pop(track, None)
        if moment := self._present.pop(track, None):
            self._offer(moment)

    def settle(self, ids: Collection[str]) -> None:
        """These have been labelled or dismissed, so their near copies are not offered either."""
        with self._lock:
            settled = [moment.thumbnail for moment in self.offered if moment.id in ids]
            self._settled = [*self._settled, *settled][-_MOST_SETTLED:]
            self.offered = tuple(moment for moment in self.offered if moment.id not in ids)

    def settle_copies_of(self, example: Rgb) -> None:
        thumbnail = _thumbnail(shrunk(example, _LONGEST_SIDE))
        self.settle([each.id for each in self.offered if near(each.thumbnail[None], thumbnail).any()])

    def _offer(self, moment: Moment) -> None:
        with self._lock:
            known = [*self._settled, *(each.thumbnail for each in self.offered)]
            if not (known and near(np.stack(known), moment.thumbnail).any()):
                newest = (moment, *self.offered)[:MOST_MOMENTS]
                fitting = np.count_nonzero(np.cumsum([each.rgb.nbytes for each in newest]) <= self.most_bytes)
                self.offered = newest[: max(1, int(fitting))]


def _thumbnail(rgb: Rgb) -> Array:
    """Each value is the mean of a part of the picture, so that noise does not hide a near copy."""
    return cv2.resize(rgb, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
