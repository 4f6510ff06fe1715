"""Matches a list of labels to a detector's classes.

TFLite's detection operator leaves the background out, and counts the other classes from 0. Label files
often keep the background, or count from 1.
"""

from streamproc.errors import ModelError
from streamproc.models.labels import Labels, Numbered, NumberedFromOne, is_background, is_heading

# COCO has 90 ids but only 80 classes. These ids, counted from 0, are unused.
_COCO_IDS, _COCO_GAPS = 90, (11, 25, 28, 29, 44, 65, 67, 68, 70, 82)
_NUMBER_THEM = "number each line as the detector does, from 0, as in `16 cat`"


def fit_to_detector(labels: Labels, classes: int | None, what: str) -> Labels:
    """The labels by class. `classes` is None if the detector's file does not say how many it has.

    >>> fit_to_detector(("???", "cat", "???", "dog"), 3, "labelmap.txt")
    ('cat', '1', 'dog')
    """
    names = _with_no_count(labels, what) if classes is None else _with_count(labels, classes, what)
    return tuple(name if name.strip("?") else str(index) for index, name in enumerate(names))


def _with_count(labels: Labels, classes: int, what: str) -> Labels:
    numbered = isinstance(labels, Numbered | NumberedFromOne)
    # A blank line is a class with no name if that makes the count right, and otherwise only spacing.
    for names in [labels] if numbered else [labels, tuple(filter(None, labels))]:
        if len(names) != classes and names and (is_background(names[0]) or is_heading(names[0])):
            names = names if isinstance(labels, NumberedFromOne) and len(names) < classes else names[1:]
        if len(names) == classes + 1 and is_background(names[-1]):
            names = names[:-1]
        if classes == _COCO_IDS:
            names = _by_coco_id(names)
        if len(names) == classes or (numbered and len(names) < classes):
            return names
    advice = "" if numbered else f". To name only some, {_NUMBER_THEM}"
    count = len(labels) if numbered else sum(map(bool, labels))
    raise ModelError(f"{what} has {count} labels, but the detector has {classes} classes{advice}")


def _by_coco_id(names: Labels) -> Labels:
    """COCO's list is also published without its unused ids, and with a 91st that no detector has."""

    def has(marks: dict[int, str]) -> bool:
        return all(names[index].lower() == name for index, name in marks.items())

    if len(names) == _COCO_IDS - len(_COCO_GAPS) and has({0: "person", 15: "cat", 79: "toothbrush"}):
        rest = iter(names)
        return tuple("" if index in _COCO_GAPS else next(rest) for index in range(_COCO_IDS))
    if len(names) == _COCO_IDS + 1 and has({0: "person", 16: "cat", 89: "toothbrush"}):
        return names[:_COCO_IDS]
    return names


def _with_no_count(labels: Labels, what: str) -> Labels:
    if isinstance(labels, NumberedFromOne):
        doubt = "it counts its classes from 0 or 1"
    elif not isinstance(labels, Numbered) and len(labels) > 1 and is_background(labels[0]):
        doubt = f"{labels[0]!r} or {labels[1]!r} is its class 0"
    else:
        return labels
    raise ModelError(f"the detector does not say whether {doubt}: in {what}, {_NUMBER_THEM}")
