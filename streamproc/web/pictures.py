"""The newest pictures, made only while someone asks for them and encoded once for all who do.

Each request takes a short lease, so a viewer that leaves, stalls or hides its tab soon costs nothing.
Only a camera that gives a frame every few seconds has each one made, since no viewer would wait for the next.
"""

import asyncio
import itertools
import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from streamproc.events import Result, Rgb
from streamproc.frames import MAX_SIDE
from streamproc.images import encoded, shrunk
from streamproc.web.threads import WorkerThreads

_LEASE_SECONDS = 2.0
_SLOW_SECONDS = 2.5  # between the frames of a slow camera
_SERIALS = itertools.count(time.time_ns() // 1000)  # so that they rise across a restart too


class Rendition(NamedTuple):
    """How one kind of viewer gets its pictures."""

    longest_side: int
    suffix: str
    quality: int
    interval: float  # the least seconds from one picture to the next


THUMBNAIL = Rendition(400, ".jpg", 75, 0.45)
TILE = Rendition(640, ".jpg", 75, 0.09)
VIDEO = Rendition(1920, ".jpg", 80, 0.015)
SNAPSHOT = Rendition(MAX_SIDE, ".jpg", 90, 0.2)
MODEL_INPUT = Rendition(MAX_SIDE, ".png", 0, 0.25)


@dataclass
class FeedPicture:
    """One picture, and the files that have been made of it."""

    rgb: Rgb
    serial: int = field(default_factory=_SERIALS.__next__)  # rises with each picture, across all streams
    taken: float = field(default_factory=time.monotonic)
    files: dict[Rendition, asyncio.Future[bytes]] = field(default_factory=dict)

    @property
    def age(self) -> float:
        return time.monotonic() - self.taken

    async def file(self, form: Rendition, threads: WorkerThreads) -> bytes:
        if form not in self.files:
            self.files[form] = threads.run(
                "encoder", lambda: encoded(shrunk(self.rgb, form.longest_side), form.suffix, form.quality)
            )
        return await asyncio.shield(self.files[form])  # one viewer's leaving must not cancel it for the rest


class PictureFeed:
    """Holds the newest picture of a stream's video or of a region's model input, and the leases on it."""

    def __init__(self, fps: float | None = None) -> None:
        self.newest: FeedPicture | None = None
        self._slow = bool(fps and fps * _SLOW_SECONDS < 1)  # if so, every picture is made and kept
        self._last: Result | None = None
        self._leases: dict[Rendition, float] = {}  # replaced and never altered, since other threads read it

    def measure_rate(self, result: Result) -> None:
        """Learn the camera's rate from a result. Frames that were dropped in between count too."""
        last, self._last = self._last, result
        if last and result.frame > last.frame:
            slow = result.timestamp - last.timestamp > _SLOW_SECONDS * (result.frame - last.frame)
            if slow and not self.is_wanted():
                self.newest = None  # it may be left over from an earlier viewer
            self._slow = slow

    def is_wanted(self) -> bool:
        now, age = time.monotonic(), newest.age if (newest := self.newest) else math.inf
        return self._slow or any(now < end and age >= form.interval for form, end in self._leases.items())

    def ask(self, form: Rendition, after: int = 0) -> FeedPicture | None:
        """Take a lease, and return the newest picture if its serial is above `after`."""
        now = time.monotonic()
        if not self._slow and now >= max(self._leases.values(), default=0):
            self.newest = None  # it is left over from an earlier viewer
        self._leases = self._leases | {form: now + _LEASE_SECONDS}
        return newest if (newest := self.newest) and newest.serial > after else None


def thumbnail(rgb: Rgb) -> bytes:
    """Return a small JPEG of an example or an event."""
    return encoded(shrunk(rgb, 320), ".jpg", 80)
