"""Skips the model while a region looks as it did when it was last classified."""

from enum import Enum
from typing import Annotated

from pydantic import Field

from streamproc.frames import Frame
from streamproc.kernels.summary import Summariser, Summary
from streamproc.settings.section import Switch
from streamproc.settings.values import Positive


class GateRules(Switch):
    """Skip the model while nothing changes."""

    max_age: Positive = 2.0
    """The most seconds of stream time for which a result is reused."""
    threshold: Annotated[float, Field(gt=0, le=255)] = 6.0
    """The change, in grey levels, of any small cell's mean that counts."""


class Need(Enum):
    """Why a region needs the model."""

    CHANGED = 1
    STALE = 2


class Gate:
    """One region's gate. Comparing with the frame last classified lets a slow drift add up."""

    def __init__(self, summarise: Summariser) -> None:
        self._summarise = summarise
        self._reference: Summary | None = None
        self._time = 0.0

    def compare(self, rules: GateRules, frame: Frame, time: float) -> tuple[Summary, Need | None]:
        summary, change = self._summarise(frame, self._reference)
        if change >= rules.threshold:
            return summary, Need.CHANGED
        return summary, Need.STALE if time - self._time >= rules.max_age - 1e-9 else None

    def classified(self, summary: Summary, time: float) -> None:
        if time >= self._time:  # a frame classified in a dropped one's place may be older than the reference
            self._reference, self._time = summary, time

    def reset(self) -> None:
        self._reference = None
