"""Finds near copies from features, and from thumbnails, each of which is a row of levels from 0 to 255."""

from collections.abc import Iterator

import numpy as np

from streamproc.ops.base import Array

_TYPICAL, _LARGEST = 7.0, 40.0  # differences in levels: the root mean square, and that of any one value
_MUCH_NEARER = 0.25  # of the usual squared distance within a class
_ROWS = 256


def near(thumbnails: Array, one: Array) -> Array:
    """Which of the thumbnails are near copies of `one`."""
    difference = thumbnails - one
    close: Array = np.einsum("ij,ij->i", difference, difference) < _TYPICAL**2 * len(one)
    close[close] = np.abs(difference[close]).max(axis=1) < _LARGEST
    return close


def copy_groups(thumbnails: Array, takes: Array, looks: Array | None = None) -> Array:
    """For each example of one class, in the order of their names, the first example of its group.

    `takes` has one number for all the frames of a video, or of a run of captures.
    A group holds a whole take, all near copies, and all runs of frames saved as pictures.
    With features in `looks`, it also holds crops and other edits of one picture.
    """
    thumbnails = thumbnails.astype(np.float32)
    steps = (np.diff(thumbnails, axis=0) ** 2).sum(axis=1)
    usual = _usual_distance(thumbnails)
    filmed = np.count_nonzero(steps < 0.6 * usual) > max(len(steps) / 2, 2)  # which chance would seldom give
    follows = (np.diff(takes) == 0) | (steps < usual * (1.5 if filmed else _MUCH_NEARER))
    groups = np.concatenate([[0], np.cumsum(~follows)])

    def join(index: int, others: Array) -> None:
        groups[np.isin(groups, groups[others])] = groups[index]

    for index, others in _within(thumbnails, 1.1 * _TYPICAL**2 * thumbnails.shape[1], groups):
        join(index, others[near(thumbnails[others], thumbnails[index])])
    if looks is not None:
        for index, others in _within(looks, _MUCH_NEARER * _usual_distance(looks), groups):
            join(index, others)
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def _usual_distance(rows: Array) -> float:
    """The lower quartile of the pairs' squared distances. With two looks, the median would span both."""
    sample = rows[:: len(rows) // _ROWS + 1]
    sample = sample - sample.mean(axis=0)
    pairs = _squared_distances(sample, sample)[np.triu_indices(len(sample), 1)]
    return float(np.quantile(pairs, 0.25)) if len(pairs) else 0.0


def _within(rows: Array, limit: float, groups: Array) -> Iterator[tuple[int, Array]]:
    """Yield each row's index, with the earlier rows of other groups that are within a squared distance."""
    rows = rows - rows.mean(axis=0)
    for start in range(0, len(rows), _ROWS):
        distances = _squared_distances(rows[start : start + _ROWS], rows[: start + _ROWS])
        for index, close in enumerate(distances < limit, start):
            if len(others := np.flatnonzero(close[:index] & (groups[:index] != groups[index]))):
                yield index, others


def _squared_distances(these: Array, those: Array) -> Array:
    these_squared, those_squared = (np.einsum("ij,ij->i", each, each) for each in (these, those))
    return np.asarray(these_squared[:, None] + those_squared - 2 * these @ those.T)
