"""Finds what differs from the background, in one region's reduced luma."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from streamproc.analysis.following.boxes import Box, Sighting
from streamproc.frames import Rect, Size
from streamproc.kernels import background as grid
from streamproc.kernels.background import BORDER, Background, Blob

LEAST_CHANGE = 10.0  # grey levels
LEAST_AREA = 6  # cells
LEARNING_SECONDS = 3.0  # the time constant with which the background takes in whatever is not a subject
SUDDEN_SHARE, WHOLE_SHARE = 0.4, 0.9  # of the cells. If so many change at once, or in all, it is a new scene
_SAMPLES = 900  # cells from which the exposure is judged


class Motion:
    """Call `find` and then `learn` for each frame. `bounds` is where the grid lies in the picture."""

    def __init__(self, bounds: Rect, size: Size, masks: Iterable[Rect], most: int) -> None:
        self._bounds, self._size, self._most = bounds, size, most
        self._cell = bounds.width / size[0], bounds.height / size[1]
        self._background = background = Background(size)
        self._flags, self._luma = background.flags, background.flags[grid.LUMA]
        self._scene = background.values[grid.SCENE]
        watched = self._flags[grid.WATCHED]
        watched[BORDER:-BORDER, BORDER:-BORDER] = 1
        for mask in masks:
            watched[self._cells(Box.of(*mask))] = 0
        cells = np.flatnonzero(watched)
        # Spaced by the golden ratio, so that the samples fall on no regular pattern in the picture.
        self._samples = np.unique(
            cells[(np.arange(min(_SAMPLES, cells.size)) * 0.618034 % 1 * cells.size).astype(int)]
        )
        self._watched = max(1, cells.size)
        self._time: float | None = None
        self._elapsed = self._share = 0.0
        self._drift = self._jump = (
            0.0  # grey levels by which the whole scene has just changed, slowly or at once
        )

    def find(self, luma: NDArray[np.uint8], time: float) -> list[Sighting]:
        """`luma` has one value for each cell."""
        padded = self._luma
        padded[BORDER:-BORDER, BORDER:-BORDER] = luma
        padded[:, BORDER - 1], padded[:, -BORDER] = padded[:, BORDER], padded[:, -BORDER - 1]
        padded[BORDER - 1], padded[-BORDER] = padded[BORDER], padded[-BORDER - 1]
        if self._time is None:
            self._scene[:] = padded
        self._elapsed, self._time = max(0.0, time - (time if self._time is None else self._time)), time
        covered = self._flags[grid.HELD] & self._flags[grid.GROWN]
        least = max(LEAST_CHANGE, 5 * self._match_exposure()) + 0.1 * self._jump
        blobs = self._blobs(least)
        if (share := self._changed_share()) > min(self._share + SUDDEN_SHARE, WHOLE_SHARE):
            # The lights went on, or the camera moved. Subjects stay, unless they are all that there is.
            np.copyto(self._scene, padded, where=(covered == 0) | (self._share > 0.5))
            blobs, share = self._blobs(least), self._changed_share()
        self._share = share
        return [self._sighting(blob) for blob in blobs if blob.novel >= 2]

    def learn(self, subjects: Iterable[Box], settled: Iterable[Box]) -> None:
        """The background never takes in `subjects`. It takes in `settled` at once."""
        held = self._flags[grid.HELD]
        held.fill(0)
        for box in subjects:
            held[self._cells(box, margin=1)] = 1
        # No camera's response is quite a straight line, so after a jump the scene is learned again.
        share = max(1 - math.exp(-self._elapsed / LEARNING_SECONDS), min(self._jump / 30, 1))
        self._background.learn(share, self._drift)
        self._elapsed = self._jump = 0.0  # it may be called again, for a frame that the gate found unchanged
        for box in settled:
            cells = self._cells(box, margin=1)
            np.copyto(self._scene[cells], self._luma[cells], where=held[cells] == 0)

    def _blobs(self, least: float) -> list[Blob]:
        return self._background.blobs(least, LEAST_AREA, self._most)

    def _changed_share(self) -> float:
        return np.count_nonzero(self._flags[grid.CHANGED]) / self._watched

    def _match_exposure(self) -> float:
        """Fit luma = gain * background + offset, and change the background to match. Returns the noise.

        The line goes through the medians of the darker and the brighter half, which a subject hardly moves.
        """
        samples = self._samples
        if len(free := samples[self._flags[grid.GROWN].take(samples) == 0]) > len(samples) // 8:
            samples = free
        if not (half := len(samples) // 2):
            return 0.0
        before = self._scene.take(samples).clip(0, 255)
        order = before.argpartition(half)[: 2 * half]
        before = before[order]
        change = self._luma.take(samples[order]) - before
        dark, bright, dark_change, bright_change = _medians(np.concatenate([before, change]).reshape(4, half))
        level, shift, span = (dark + bright) / 2, (dark_change + bright_change) / 2, bright - dark
        # A flat scene cannot tell a gain from an offset. Cameras change their gain.
        slope = ((bright_change - dark_change) * span + 16 * shift / max(level, 8)) / (span * span + 16)
        self._drift, self._jump = shift, 0.0
        if (jump := max(abs(dark_change), abs(bright_change))) > 1:
            self._drift, self._jump = 0.0, jump
            change -= shift + slope * (before - level)
            self._expose(shift + slope * (self._scene - level))
        return _medians(np.abs(change)[None])[0]

    def _expose(self, correction: NDArray[np.float32]) -> None:
        """A cell that was pure white or black may have been any way past that."""
        scene, luma = self._scene, self._luma
        white, black = (np.abs(scene - level) < 6 for level in (255, 0))
        scene += correction
        seen = self._flags[grid.GROWN] == 0
        np.copyto(scene, luma, where=seen & ((white & (luma > scene)) | (black & (luma < scene))))
        scene.clip(-100, 500, out=scene)

    def _sighting(self, blob: Blob) -> Sighting:
        """A subject adds an outline to the scene. Where one has left, an outline is gone."""
        now, before = blob.outline_now, blob.outline_before
        outlined = now > 0.9 * before + LEAST_CHANGE * blob.outline
        if now > 0.8 * before:  # a soft shadow may hide its outline, but then its inside shows it
            outlined |= blob.detail_now > 1.5 * blob.detail_before + 2 * LEAST_CHANGE * blob.area
        is_soft = not outlined and blob.detail_change < 2.5 * LEAST_CHANGE * blob.area
        is_light = is_soft or _correlation(blob) > 0.9
        (across, down), (x, y, _, _) = self._cell, self._bounds
        left, top, right, bottom = (edge - BORDER for edge in blob[:4])
        return Sighting(
            Box(x + left * across, y + top * down, x + right * across, y + bottom * down),
            sure=outlined and blob.novel >= 2 * LEAST_AREA and not is_light,
            shade=blob.n / blob.area,
            is_ghost=is_light or now < 0.6 * before,
        )

    def _cells(self, box: Box, margin: int = 0) -> tuple[slice, slice]:
        """The rows and columns that a box touches."""
        box = box.moved(-self._bounds.x, -self._bounds.y)

        def span(low: float, high: float, cell: float) -> slice:
            first, last = math.floor(low / cell + 1e-3) - margin, math.ceil(high / cell - 1e-3) + margin
            return slice(max(0, first + BORDER), max(0, last + BORDER))

        return span(box.top, box.bottom, self._cell[1]), span(box.left, box.right, self._cell[0])


def _medians(rows: NDArray[np.float32]) -> list[float]:
    rows.partition(middle := rows.shape[1] // 2)
    medians: list[float] = rows[:, middle].tolist()
    return medians


def _correlation(blob: Blob) -> float:
    """Of a blob with the background behind it: a change of light keeps the pattern. A flat one has none."""
    cells = blob.area
    now, before = blob.nn - blob.n**2 / cells, blob.bb - blob.b**2 / cells
    if cells < 30 or min(now, before) < 9 * cells:
        return 0.0
    return (blob.nb - blob.n * blob.b / cells) / math.sqrt(now * before)
