"""The newest pictures, made only while someone asks for them and encoded once for all who do.

Each request takes a short lease, so a viewer that leaves, stalls or hides its tab soon costs nothing.
Only a camera that gives a frame every few seconds has each one made, since no viewer would wait for the next.
"""

import asyncio
import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Result, Rgb
from streamproc.frames import MAX_SIDE
from streamproc.images import encoded, shrunk

_LEASE_SECONDS = 2.0
_RARE_SECONDS = 2.5  # between frames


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
class Shot:
    """One picture, and the files that have been made of it."""

    serial: int  # rises from each picture to the next, across all streams
    rgb: Rgb
    taken: float = field(default_factory=time.monotonic)
    files: dict[Rendition, asyncio.Future[bytes]] = field(default_factory=dict)

    @property
    def age(self) -> float:
        return time.monotonic() - self.taken


class Slot:
    """The newest picture of one kind, and the leases on it."""

    def __init__(self, rare: bool = False) -> None:
        self.shot: Shot | None = None
        self.rare = rare  # whether its pictures come so seldom that each is kept
        self._last: Result | None = None
        self._leases: dict[Rendition, float] = {}  # replaced and never altered, since other threads read it

    def note(self, result: Result) -> None:
        """Learn the camera's rate from a result. Frames that were dropped in between count too."""
        last, self._last = self._last, result
        if last and result.frame > last.frame:
            rare = result.timestamp - last.timestamp > _RARE_SECONDS * (result.frame - last.frame)
            if rare and not self.rare and not self.is_wanted():
                self.shot = None  # it may be left over from an earlier viewer
            self.rare = rare

    def is_wanted(self) -> bool:
        now, shot = time.monotonic(), self.shot
        age = now - shot.taken if shot else math.inf
        return self.rare or any(
            now < end and age >= rendition.interval for rendition, end in self._leases.items()
        )

    def ask(self, rendition: Rendition) -> Shot | None:
        """Take a lease, and get the newest picture unless it is left over from an earlier viewer."""
        now = time.monotonic()
        if not self.rare and now >= max(self._leases.values(), default=0):
            self.shot = None
        self._leases = self._leases | {rendition: now + _LEASE_SECONDS}
        return self.shot


class Gallery:
    """A slot for each stream's video and for each region's model input."""

    def __init__(self) -> None:
        # Both are replaced and never altered, since other threads read them.
        self.videos: dict[str, Slot] = {}
        self.inputs: dict[str, dict[str | None, Slot]] = {}
        self._serials = itertools.count(time.time_ns() // 1000)  # so they rise across a restart too
        self._encoder = ThreadPoolExecutor(1, "web-encoder")  # viewers never cost more than one core

    def add_stream(self, stream: StreamInfo) -> None:
        name, known = stream.name, self.inputs.get(stream.name, {})
        self.inputs = self.inputs | {name: {region: known.get(region) or Slot() for region in stream.regions}}
        rare = bool(stream.live and stream.fps and stream.fps * _RARE_SECONDS < 1)
        self.videos = self.videos | {name: self.videos.get(name) or Slot(rare)}

    def remove_stream(self, stream: str) -> None:
        self.videos = {name: slot for name, slot in self.videos.items() if name != stream}
        self.inputs = {name: slots for name, slots in self.inputs.items() if name != stream}

    def put(self, slot: Slot, rgb: Rgb) -> None:
        slot.shot = Shot(next(self._serials), rgb)

    def clear(self, stream: str) -> None:
        for slot in (self.videos[stream], *self.inputs[stream].values()):
            slot.shot = None

    async def file(self, shot: Shot, rendition: Rendition) -> bytes:
        if rendition not in shot.files:
            shot.files[rendition] = asyncio.wrap_future(self._encoder.submit(_encode, shot.rgb, rendition))
        # One viewer's leaving must not cancel it for the rest.
        return await asyncio.shield(shot.files[rendition])

    def close(self) -> None:
        self._encoder.shutdown(cancel_futures=True)


def _encode(rgb: Rgb, rendition: Rendition) -> bytes:
    return encoded(shrunk(rgb, rendition.longest_side), rendition.suffix, rendition.quality)
