"""Filling a model's input from any frame, or from any rectangle of one."""

from functools import lru_cache, partial
from typing import cast

from streamproc.frames import Descriptor, Frame, Rect
from streamproc.kernels import Sampler
from streamproc.ops.base import Array, Operator
from streamproc.ops.fusion import Fused, fuse
from streamproc.ops.image import Crop


class Filler:
    """Runs a classifier's `preprocess`, which resamples once and casts last, as one kernel call."""

    def __init__(self, preprocess: tuple[Operator, ...]) -> None:
        self._kernel = lru_cache(maxsize=64)(partial(_kernel, preprocess))

    def compile(self, source: Descriptor) -> None:
        """Compile, or load, the kernels for such frames now, so that the first does not wait for them."""
        self._kernel(source, None).compile()

    def __call__(self, frame: Frame, roi: Rect | None, out: Array) -> None:
        """`roi` is in the upright picture, and already checked to lie inside it."""
        self._kernel(frame.descriptor, roi)(frame, out)


def _kernel(preprocess: tuple[Operator, ...], source: Descriptor, roi: Rect | None) -> Sampler:
    (fused,) = fuse([Crop(roi), *preprocess] if roi else preprocess, source)
    return cast(Fused, fused).sampler
