"""How one region is followed, for one size and format of frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from streamproc.analysis.following.rules import FollowRules
from streamproc.frames import Descriptor, Rect, Size
from streamproc.kernels.background import Background
from streamproc.ops import Normalize, Resize, Rgb
from streamproc.ops.filling import Filler

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier
    from streamproc.models.detector import Detector

THUMBNAIL_SIZE = 4, 4  # the size of the tiny picture that shows whether a subject has changed
USUAL_CELLS, MOST_CELLS = 200, 640  # along the longer side of motion's grid


def grid_size(size: Size, min_size: int | None) -> Size:
    """Cells get smaller where the smallest subject would cover fewer than three of them a side."""
    cell = -(-max(size) // USUAL_CELLS)
    if min_size:
        cell = max(min(cell, min_size // 3), -(-max(size) // MOST_CELLS))
    return max(1, size[0] // cell), max(1, size[1] // cell)


@dataclass(frozen=True)
class Area:
    """Where and how subjects are looked for, in pixels of the picture. Tracks last for as long as it does."""

    rules: FollowRules
    picture: Size
    bounds: Rect
    masks: tuple[Rect, ...]
    min_size: int | None
    version: object  # of the detector's file, and of the steps before it


@dataclass(frozen=True)
class FollowPlan:
    area: Area
    detector: "Detector | None"
    classifier: "ImageClassifier"
    pixels: Descriptor  # of the frames that subjects are cut from
    from_picture: bool  # whether those are the preprocessed picture, and not the source's own frames

    @cached_property
    def fill(self) -> Filler:
        return Filler(self.classifier.preprocess)

    @cached_property
    def thumbnail(self) -> Filler:
        return Filler((Resize(THUMBNAIL_SIZE), Rgb(), Normalize(0, 1)))

    def compile(self) -> None:
        self.fill.compile(self.pixels)
        self.thumbnail.compile(self.pixels)
        if self.area.rules.by_motion:
            Background((1, 1))  # making one compiles its kernels
