"""Skips the model while a region looks as it did when it was last classified."""

from enum import Enum
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from streamproc.frames import Frame, Rect
from streamproc.kernels.summary import Summariser, Summary
from streamproc.settings.section import Switch
from streamproc.settings.values import Positive

_USUAL_LONGEST = 30.0
_CONFIRMATIONS = 3  # of an answer, before the time between refreshes starts to double
_GRID = 32  # cells a side, roughly, in which colours are compared


class GateRules(Switch):
    """Skip the model while nothing changes."""

    max_age: Positive = 2.0
    """Seconds of stream time after which the model runs again, even if nothing has changed."""
    threshold: Annotated[float, Field(gt=0, le=255)] = 6.0
    """The model runs when any small cell's mean brightness changes by this many grey levels."""
    longest: Positive | None = None
    """While the answer is unchanged, `max_age` grows up to this. Default: 30, or `max_age` if you set it."""

    def settled(self, *, always_on: bool) -> Self:
        longest = self.longest or (self.max_age if "max_age" in self.model_fields_set else _USUAL_LONGEST)
        return self.model_copy(update={"enabled": self.enabled or always_on, "longest": longest})


class Need(Enum):
    """Why a region needs the model."""

    CHANGED = 1
    STALE = 2


class Gate:
    """One region's gate. It compares with the frame last classified, so that a slow drift adds up.

    It compares only brightness. So it also compares colours before it reuses an answer beyond `max_age`.
    """

    def __init__(self, summarise: Summariser, rect: Rect) -> None:
        self._summarise, self._rect = summarise, rect
        self._reference: Summary | None = None
        self._colours: Summary | None = None
        self._time = self._checked = 0.0
        self.confirmations = 0  # the refreshes in a row that gave the same answer

    def differs(self, rules: GateRules, frame: Frame) -> bool:
        return self._summarise(frame, self._reference)[1] >= rules.threshold

    def compare(self, rules: GateRules, frame: Frame, time: float) -> tuple[Summary, Need | None]:
        summary, change = self._summarise(frame, self._reference)
        if change >= rules.threshold:
            self._colours = None
            return summary, Need.CHANGED
        if time - max(self._time, self._checked) < rules.max_age - 1e-9:
            return summary, None
        if (rules.longest or 0) <= rules.max_age:
            return summary, Need.STALE
        doublings = min(max(0, self.confirmations - _CONFIRMATIONS + 1), 30)
        colours, allowed = _colours(frame, self._rect), min(rules.max_age * 2**doublings, rules.longest or 0)
        same = self._colours is not None and np.abs(colours - self._colours).max(initial=0) < rules.threshold
        if same and time - self._time < allowed - 1e-9:
            self._checked = time
            return summary, None
        self._colours = colours
        return summary, Need.STALE

    def classified(self, summary: Summary, time: float) -> None:
        if time >= self._time:  # a frame classified in a dropped one's place may be older than the reference
            self._reference, self._time = summary, time

    def reset(self) -> None:
        self._reference = None


def _colours(frame: Frame, rect: Rect) -> Summary:
    """The mean of each channel but luma, in each cell of a grid over the rectangle."""
    means: list[Summary] = [np.zeros(0, np.float32)]
    for plane in frame.planes[1:] or frame.planes:
        down, across = plane.shape[0] / frame.height, plane.shape[1] / frame.width
        top, left = int(rect.y * down), int(rect.x * across)
        part = plane[top:, left:][: max(1, int(rect.height * down)), : max(1, int(rect.width * across))]
        part = part[:: max(1, part.shape[0] // (4 * _GRID)), :: max(1, part.shape[1] // (4 * _GRID))]
        rows, columns = (np.arange(0, max(1, side - 3), 4) for side in part.shape[:2])
        sums = np.add.reduceat(np.add.reduceat(part, rows, 0, np.float32), columns, 1)
        means.append((sums.ravel() / 16).astype(np.float32))
    return np.concatenate(means)
