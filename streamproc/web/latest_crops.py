"""A taught region's newest pictures, with no overlay. They are held only while the Teach tab is open."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from streamproc.events import Evidence, Result, Rgb

_LEASE_SECONDS = 5.0
_HIDDEN_SECONDS = 0.5


@dataclass(eq=False)
class Crop:
    """One frame's crop of the region, or of one subject. Its pixels are made only if `rgb` is called."""

    result: Result
    rgb: Callable[[], Rgb]
    seen: float = field(default_factory=time.monotonic)
    saved: set[str] = field(default_factory=set)  # the classes that it has been captured as

    @property
    def age(self) -> float:
        return time.monotonic() - self.seen


class LatestCrops:
    def __init__(self) -> None:
        self.by_track: dict[int | None, Crop] = {}  # replaced and never altered, for other threads
        self.in_use = False  # whether it has ever been asked
        self._wanted_until = 0.0

    def ask(self) -> None:
        self._wanted_until, self.in_use = time.monotonic() + _LEASE_SECONDS, True

    def is_wanted(self) -> bool:
        return time.monotonic() < self._wanted_until

    def take(self, result: Result, evidence: Evidence) -> None:
        self.by_track = self.by_track | {result.track: Crop(result, evidence.crop)}

    def keep_present(self, tracks: Collection[int | None]) -> None:
        """Keep the crops of these tracks. Any other stays briefly, since its subject may only be hidden."""
        self.by_track = {t: c for t, c in self.by_track.items() if t in tracks or c.age < _HIDDEN_SECONDS}
