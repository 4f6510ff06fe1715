"""What a classifier answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from streamproc.ops import Category


@dataclass(frozen=True)
class Head:
    """One output of the model. `categories` are the best few, best first.

    `scores` holds every class by index, read-only, after activation and calibration.
    Classes that `allow` or `deny` exclude are 0 there.
    """

    name: str
    index: int
    categories: list[Category]
    scores: NDArray[np.float32] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Classification:
    """The answer for one picture."""

    heads: tuple[Head, ...]

    @property
    def categories(self) -> list[Category]:
        """The first head's categories, best first."""
        return self.heads[0].categories
