"""Lists of labels, and matching one to a model's classes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from streamproc.errors import ArgumentError, ModelError

MAX_BYTES = 16 << 20  # of a label file, or of any other text inside a model
BACKGROUND_ADDED = "with 'background' put first"

Labels = tuple[str, ...]

is_background = re.compile(r"(?i)[\W_]*(background|bg|dummy|none|unknown|unlabell?ed|)[\W_]*").fullmatch
is_heading = re.compile(
    r"(?i)#.*|(?:(?:class|label)[ _]?)?(?:names?|labels?):?|class(?:es)?:?|categor(?:y|ies):?"
).fullmatch
_IMAGENET_CLASSES = 1000


class Numbered(Labels):
    """Labels that are numbered from 0 in their file, and so must not be shifted to fit a model."""


class NumberedFromOne(Labels):
    """Labels that are numbered from 1 in their file."""


class GapError(ModelError):
    """A file's numbers skip some, as only a detector's may. `labels` has a blank for each of those."""

    labels: Labels


def as_names(value: object, rule: str) -> Labels:
    """Check an argument that is one name or several. `rule` begins the error."""
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"{rule}, not {value!r:.60}")
    return tuple(map(str, names))


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def decode(data: bytes, what: str) -> str:
    if len(data) > MAX_BYTES:
        raise ModelError(f"{what} is larger than {MAX_BYTES >> 20} MB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError(f"{what} is not UTF-8 text (line {line}): save it as UTF-8") from None
    if "\0" in text:
        raise ModelError(f"{what} is not UTF-8 text: save it as UTF-8")
    return unicodedata.normalize("NFC", text)  # in a list of macOS's folders, accents are separate characters


def text_lines(data: bytes, what: str) -> list[str]:
    """The lines of a text file, without the space around them."""
    return [line.strip() for line in decode(data, what).splitlines()]


def match_labels(labels: Labels, classes: int, what: str) -> tuple[Labels, str]:
    """One label for each class, and a note of what was done to make them fit, if anything.

    A model with one output may have two labels. The output is then the score of the second.

    >>> match_labels(("background", "cat", "dog"), 2, "labels.txt")
    (('cat', 'dog'), "without 'background', which the model lacks")
    """
    numbered, from_one = isinstance(labels, Numbered), isinstance(labels, NumberedFromOne)
    if not all(labels):  # blank lines are classes with no name if that makes the count right, else spacing
        filled = tuple(label or str(index) for index, label in enumerate(labels))
        labels = filled if len(labels) == classes else tuple(filter(None, labels))
    if len(labels) == classes:
        return tuple(labels), ""
    if (len(labels), classes) == (2, 1):
        return tuple(labels), f"for one output, which is the score of {labels[1]!r}"
    if labels and not numbered and is_heading(labels[0]):
        kept = tuple(label for label in labels[1:] if not label.startswith("#"))
        if len(kept) == classes or (len(kept), classes) == (2, 1):
            return kept, f"without the heading {labels[0]!r}"
    ends = [end for end in (0, -1) if labels and is_background(labels[end])]
    if len(labels) == classes + 1 and ends:
        kept = labels[1:] if ends[0] == 0 else labels[:-1]
        return kept, f"without {labels[ends[0]]!r}, which the model lacks"
    # TensorFlow's ImageNet models put a background class before the 1,000 that everyone numbers from 0.
    one_short = len(labels) == classes - 1 > 0 and not ends
    if one_short and (from_one or len(labels) == _IMAGENET_CLASSES):
        return ("background", *labels), BACKGROUND_ADDED
    advice = (
        ": add the missing one, or `background` as the first if the model has that class" if one_short else ""
    )
    raise ModelError(f"{what} has {len(labels)} labels, but the model has {classes} classes{advice}")
