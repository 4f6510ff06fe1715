"""Groups of classes, each scored as the sum of its members."""

from collections.abc import Iterable, Mapping

import numpy as np

from streamproc.errors import ArgumentError, suggest
from streamproc.models.labels import Labels, as_names
from streamproc.ops import TensorLabel
from streamproc.ops.base import Array

Groups = dict[str, Labels | None]  # None stands for the members of the built-in group of that name

_CAR = (407, 436, 468, 511, 609, 627, 656, 661, 751, 817)
_TRUCK = (555, 569, 675, 717, 734, 757, 864, 867)
_BUS = (654, 779, 874)
_MOTORCYCLE = (665, 670)

# By number among ImageNet's 1,000 classes, since lists spell them differently and `crane` is there twice.
BUILT_IN_GROUPS: dict[str, tuple[int, ...]] = {
    "bear": (*range(294, 298),),
    "bicycle": (444, 671),
    "bird": (*range(7, 25), *range(80, 101), *range(127, 147)),
    "boat": (472, 484, 510, 554, 576, 625, 628, 724, 780, 814, 871, 914),
    "bus": _BUS,
    "car": _CAR,
    "cat": (*range(281, 286),),
    "dog": (*range(151, 269),),
    "fish": (*range(7), *range(389, 398)),
    "fox": (*range(277, 281),),
    "insect": (*range(300, 327),),
    "motorcycle": _MOTORCYCLE,
    "rabbit": (330, 331, 332),
    "snake": (*range(52, 69),),
    "spider": (*range(72, 78),),
    "truck": _TRUCK,
    "vehicle": (*_CAR, *_TRUCK, *_BUS, *_MOTORCYCLE, 561, 573, 575, 803, 866),
}


def checked_groups(groups: object) -> Groups:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        groups = dict.fromkeys(_names(groups))
    return {
        _names([name])[0]: None if members is None else _names(members) for name, members in groups.items()
    }


def _names(value: object) -> Labels:
    rule = "groups must list built-in groups, or map each name to a list of labels"
    if not all(names := as_names(value, rule)):
        raise ArgumentError(f"{rule}, not {value!r:.60}")
    return names


def group(names: TensorLabel, groups: Groups) -> tuple[TensorLabel, Array]:
    """The labels after grouping, and each class's index there. A group takes its first member's place."""
    labels = names.labels
    owners: dict[int, str] = {}
    for name, members in groups.items():
        if members == ():
            raise ArgumentError(f"the group {name!r} has no members")
        for index in _built_in(name, labels) if members is None else _indices(name, members, names):
            if owners.setdefault(index, name) != name:
                shown = names.display_names[index] or labels[index]
                raise ArgumentError(f"{shown!r} is in two groups, {owners[index]!r} and {name!r}")
    for index, label in enumerate(labels):
        if label in groups and index not in owners:
            raise ArgumentError(
                f"the group {label!r} has the name of a class: make that a member, or rename it"
            )
    places: dict[str | int, int] = {}  # of each group, and of each class that is in none
    targets = [places.setdefault(owners.get(index, index), len(places)) for index in range(len(labels))]
    kept = [(key, "") if isinstance(key, str) else (labels[key], names.display_names[key]) for key in places]
    return TensorLabel(*zip(*kept, strict=True)), np.array(targets)


def all_names(names: TensorLabel) -> Labels:
    """Every name that a user may give to a class."""
    return (*names.labels, *filter(None, names.display_names))


def classes_named(name: str, names: TensorLabel) -> list[int]:
    """The classes with this label, or else those with this display name."""
    spellings = names.labels if name in names.labels else names.display_names
    return [index for index, each in enumerate(spellings) if each == name]


def _indices(name: str, members: Labels, names: TensorLabel) -> Iterable[int]:
    """A member is a label, a display name, the first of a label's synonyms, or else a built-in group."""
    labels = names.labels
    first_words = TensorLabel(label.partition(",")[0] for label in labels)
    for member in members:
        if found := classes_named(member, names) or classes_named(member, first_words):
            yield from found
        elif member in BUILT_IN_GROUPS and _imagenet_start(labels) is not None:
            yield from _built_in(member, labels)
        else:
            raise ArgumentError(
                f"the group {name!r} names {member!r}, which is not a label of the model"
                f"{suggest(member, all_names(names))}"
            )


def _built_in(name: str, labels: Labels) -> list[int]:
    if name not in BUILT_IN_GROUPS:
        known = f"there are {', '.join(BUILT_IN_GROUPS)}{suggest(name, BUILT_IN_GROUPS)}"
        raise ArgumentError(f"there is no built-in group {name!r}: {known}")
    if (start := _imagenet_start(labels)) is None:
        raise ArgumentError(
            f"the built-in group {name!r} is for a model with ImageNet's classes and their labels: "
            f"list its members, as in {{{name}: [one label, another]}}"
        )
    return [start + index for index in BUILT_IN_GROUPS[name]]


def _imagenet_start(labels: Labels) -> int | None:
    """The index of ImageNet's first class, or None if the labels are not ImageNet's in the usual order."""
    start = len(labels) - 1000
    marks = {1: ("goldfish", "n01443537"), 281: ("tabby", "n02123045"), 963: ("pizza", "n07873807")}
    if start in (0, 1) and all(
        any(w in labels[start + i].lower() for w in words) for i, words in marks.items()
    ):
        return start
    return None
