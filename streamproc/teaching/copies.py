"""Near copies, found from thumbnails. Each is a row of levels from 0 to 255."""

from collections.abc import Iterator

import numpy as np

from streamproc.ops.base import Array

_TYPICAL, _LARGEST = 7.0, 40.0  # differences in levels: the root mean square, and that of any one value
_SEQUENCE = 0.4  # how much nearer than most pairs two files in a row must be, to count as frames of a video
_ROWS = 256


def near(thumbnails: Array, one: Array) -> Array:
    """Which of the thumbnails are near copies of `one`."""
    difference = thumbnails - one
    close: Array = np.einsum("ij,ij->i", difference, difference) < _TYPICAL**2 * len(one)
    close[close] = np.abs(difference[close]).max(axis=1) < _LARGEST
    return close


def copy_groups(thumbnails: Array, files: Array) -> Array:
    """For each example of one class, in the order of their names, the first example of its group.

    A group holds all the frames of one file, all near copies, and all runs of frames saved as pictures.
    """
    thumbnails = thumbnails.astype(np.float32)
    steps = np.linalg.norm(np.diff(thumbnails, axis=0), axis=1)
    across = np.linalg.norm(thumbnails - np.roll(thumbnails, len(thumbnails) // 2, axis=0), axis=1)
    follows = (np.diff(files) == 0) | (steps < _SEQUENCE * np.median(across))
    groups = np.concatenate([[0], np.cumsum(~follows)])
    for index, suspects in _suspects(thumbnails):
        apart = suspects[groups[suspects] != groups[index]]
        if len(apart) and len(joined := groups[apart[near(thumbnails[apart], thumbnails[index])]]):
            groups[np.isin(groups, joined)] = groups[index]
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def _suspects(thumbnails: Array) -> Iterator[tuple[int, Array]]:
    """Each example, with the earlier ones that may be its near copies. One product sifts many pairs."""
    centred = thumbnails - thumbnails.mean(axis=0)
    squares, limit = (centred**2).sum(axis=1), 1.1 * _TYPICAL**2 * centred.shape[1]
    for start in range(0, len(centred), _ROWS):
        end = start + _ROWS
        distances = squares[start:end, None] + squares[:end] - 2 * centred[start:end] @ centred[:end].T
        for index, close in enumerate(distances < limit, start):
            yield index, np.flatnonzero(close[:index])
