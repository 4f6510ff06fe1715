"""Measures any classifier on a labelled folder."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from streamproc.errors import SourceError, suggest
from streamproc.models.classifier import ImageClassifier, model_of
from streamproc.ops.base import Array
from streamproc.teaching.cache import digest
from streamproc.teaching.examples import Example, group_examples, unreadable
from streamproc.teaching.export import taught_on
from streamproc.teaching.folder import TESTING, Folder, Listing, first_few, list_examples, what_is_missing
from streamproc.teaching.page import is_report, write_page
from streamproc.teaching.reading import ExampleReader, Progress, each_file
from streamproc.teaching.report import Report, assess
from streamproc.teaching.saving import checked_output

_STATE_SCORE = 0.5  # the score at which a state begins, by default
_CLEAR_LEAD = 0.9  # a wrong answer that leads by this much puts the label in doubt


def evaluate(
    folder: Folder,
    classifier: ImageClassifier | str | os.PathLike[str],
    *,
    html: Folder | None = None,
    progress: Progress | None = None,
) -> Report:
    """How a classifier, or a model's file, does on `folder`, which has one subfolder for each true class.

    The top label counts, whatever its score. `html` is a page to write, which shows the mistakes.
    """
    listing = list_examples(folder, TESTING)
    if not any(listing.files.values()):
        raise SourceError("\n".join([what_is_missing(listing.root, []) or "", *listing.notes]))
    model = classifier if isinstance(classifier, ImageClassifier) else ImageClassifier(classifier, threads=1)
    path = model_of(model).path
    page = None if html is None else checked_output(html, "a report that streamproc wrote", is_report, path)
    indices, notes = _match(listing, model.labels)
    reader = ExampleReader(model.preprocess, model.input)
    files = {file: label for label, each in listing.files.items() for file in each}

    def read(file: Path) -> list[tuple[Example, Array, int, float, float]]:
        """For each frame: its example and thumbnail, the top class and its score, and the true class's."""
        rows = []
        for time, thumbnail, tensor in reader.samples(file):
            scores = model.infer(partial(np.copyto, src=tensor)).heads[0].scores
            example = Example(file, listing.name(file), time, digest(file))
            own = max(scores[indices[files[file]]].tolist(), default=0.0)
            rows.append((example, thumbnail.astype(np.uint8), int(scores.argmax()), float(scores.max()), own))
        return rows

    results = list(each_file(read, list(files), progress))
    rows = [row for result in results if not isinstance(result, SourceError) for row in result]
    notes += unreadable([result for result in results if isinstance(result, SourceError)])
    if not rows:
        raise SourceError("\n".join([f"none of the files in {listing.root} can be read", *notes]))
    if seen := taught_on(model_of(model), {example.digest for example, *_ in rows}):
        notes.append(f"the model was taught on {seen} of these files, so it will do worse on new pictures")
    found: dict[str, list[tuple[Example, Array]]] = {}
    for example, thumbnail, *_ in rows:
        found.setdefault(files[example.file], []).append((example, thumbnail))
    examples = group_examples(listing, found, notes)

    tops, best, own = (np.array(column) for column in list(zip(*rows, strict=True))[2:])
    # The index in `names` of each of the model's classes.
    positions = len(examples.labels) + np.arange(len(model.labels))
    for position, label in enumerate(examples.labels):
        positions[indices[label]] = position
    names, everything = examples.labels + model.labels, np.ones(len(rows), bool)
    report = assess(examples, positions[tops], names, best - own, everything, _CLEAR_LEAD)
    report = replace(report, method="on", unknown=float(np.mean(best < _STATE_SCORE)), model=path)
    if page:
        write_page(report, page, listing.root)
    return report


def _match(listing: Listing, labels: Sequence[str]) -> tuple[dict[str, list[int]], list[str]]:
    """The model's classes that each subfolder names, and notes of the subfolders that name none."""
    loose, indices, notes = list(map(_loose_name, labels)), {}, []
    for name in (name for name, files in listing.files.items() if files):
        exact = [at for at, label in enumerate(labels) if label == name]
        indices[name] = exact or [at for at, label in enumerate(loose) if label == _loose_name(name)]
        if not indices[name]:
            hint = suggest(name, labels)
            notes.append(f"the model has no label {name!r}{hint}, so all its examples are wrong")
    if not any(indices.values()):
        folders, known = (first_few([repr(name) for name in names], 5) for names in (indices, labels))
        raise SourceError(
            f"no subfolder of {listing.root} is named after a label: it has {folders}; the model has {known}"
        )
    return indices, notes


def _loose_name(name: str) -> str:
    """
    >>> _loose_name("Tiger_Cat") == _loose_name("tiger cat")
    True
    """
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold())
