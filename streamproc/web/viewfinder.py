"""A taught region's newest pictures, with no overlay. They are held only while the Teach panel is open."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from streamproc.events import Evidence, Result, Rgb

_LEASE_SECONDS = 5.0
_HIDDEN_SECONDS = 0.5


@dataclass(eq=False)
class Sight:
    """One frame's crop of the region, or of one subject. Its pixels are made only if `crop` is called."""

    result: Result
    crop: Callable[[], Rgb]
    seen: float = field(default_factory=time.monotonic)
    captured_as: str | None = None  # a class

    @property
    def age(self) -> float:
        return time.monotonic() - self.seen


class Viewfinder:
    def __init__(self) -> None:
        self.sights: dict[int | None, Sight] = {}  # by track. Replaced and never altered, for other threads
        self.in_use = False  # whether it has ever been asked
        self._wanted_until = 0.0

    def ask(self) -> None:
        self._wanted_until, self.in_use = time.monotonic() + _LEASE_SECONDS, True

    def is_wanted(self) -> bool:
        return time.monotonic() < self._wanted_until

    def take(self, result: Result, evidence: Evidence) -> None:
        self.sights = self.sights | {result.track: Sight(result, evidence.crop)}

    def keep_present(self, tracks: Collection[int | None]) -> None:
        """These are in the newest frame. Any other subject stays a moment, since it may only be hidden."""
        self.sights = {
            track: sight
            for track, sight in self.sights.items()
            if track in tracks or sight.age < _HIDDEN_SECONDS
        }
