"""A classifier taught from a folder, for a running pipeline. It holds a head, and borrows its backbone."""

import inspect
import logging
import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from streamproc import host
from streamproc.errors import ArgumentError, SourceError
from streamproc.models import ImageClassifier
from streamproc.models.devices import Placement, usual_threads
from streamproc.models.model import Fill, Model, Runner, Stated, Tensor
from streamproc.models.pool import RunnerPool
from streamproc.ops import Normalize, Resize
from streamproc.ops.base import Array
from streamproc.ops.image import Bgr
from streamproc.teaching.backbones import Backbone, BackboneName, open_backbone
from streamproc.teaching.examples import Examples, Outputs, read_examples
from streamproc.teaching.folder import Folder, Listing, as_path, folder_stamp, what_is_missing
from streamproc.teaching.head import TaughtHead, fit_head
from streamproc.teaching.lost import list_unless_lost, remember_examples
from streamproc.teaching.reading import Progress

log = logging.getLogger(__name__)

_PATIENCE = 5.0  # seconds
_FOR_BACKBONE = {"preset", "mean", "std", "fit", "filter", "size", "channels", "signature", "output"}
_REFUSED = {
    "labels": "its labels are the names of the subfolders",
    "activation": "its scores need none",
    "delegate": "it runs on the CPU",
    "delegate_options": "it runs on the CPU",
}
_DEFAULTS = {name: repr(each.default) for name, each in inspect.signature(ImageClassifier).parameters.items()}


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a taught classifier was made from, and what it learned."""

    folder: Path
    stamp: Hashable  # of the folder, just before it was read; None if it was not read
    backbone: Backbone  # before cross-validation chose among its networks
    named: bool
    digests: list[bytes]  # of the example files
    head: TaughtHead | None  # None until two classes have examples


def lesson_of(classifier: ImageClassifier) -> Lesson:
    """The classifier must be from `taught_classifier`."""
    assert isinstance(classifier._model, _TaughtModel)
    return classifier._model.lesson


def taught_classifier(
    folder: Folder, backbone: BackboneName = None, *, read: bool = True, **options: Any
) -> ImageClassifier:
    """A classifier that answers as the file from `train` would. Call it again when `folder_stamp` changes.

    `options` are ImageClassifier's. `device` and `optimize` are passed over, and `labels`, `activation` and
    `delegate` refused. Until the folder has two classes, it logs what is missing and every score is 0.
    It raises SourceError for a folder that is lost or cannot be read. Without `read`, it learns nothing.
    """
    options = {name: value for name, value in options.items() if repr(value) != _DEFAULTS.get(name)}
    for name in sorted(options.keys() & _REFUSED):
        raise ArgumentError(f"a taught classifier takes no {name}: {_REFUSED[name]}")
    device, optimize = options.pop("device", "cpu"), options.pop("optimize", False)
    placement = Placement.checked(device, options.pop("threads", None), optimize, None, None)
    threads = placement.threads or usual_threads()
    opened = open_backbone(backbone, **{name: options.pop(name) for name in options.keys() & _FOR_BACKBONE})
    root = as_path(folder)
    if read:
        stamp, (examples, outputs) = folder_stamp(root), _read(root, opened, threads)
    else:
        stamp, (examples, outputs) = None, read_examples(Listing(root, {}, []), opened)
    head, notes = None, examples.notes
    if missing := what_is_missing(root, examples.labels):
        options.pop("groups", None)  # they name classes that are still to come
        notes = [f"{missing}. Until then the answer is unknown", *notes]
    else:
        head = fit_head(examples, outputs, opened, named=backbone is not None)
        counts = ", ".join(map("{} ({})".format, examples.labels, np.bincount(examples.classes)))
        log.info("taught %s from %s on %s, %s", counts, root, head.choice.backbone.name, head.choice.reason)
    labels = examples.labels or ("unknown",)
    notes += _keep_taught(options, labels)
    _warn_of_new(root, notes if read else [])
    digests = [example.digest for example in examples.items]
    lesson = Lesson(root, stamp, opened, backbone is not None, digests, head)
    model = _TaughtModel(lesson, labels, threads)
    return ImageClassifier(model, filter=opened.step(Resize).filter, threads=threads, **options)


def _read(folder: Path, backbone: Backbone, threads: int) -> tuple[Examples, Outputs]:
    """A file that cannot be read is left out, but a failing disk must not make a model with fewer classes."""
    listing = list_unless_lost(folder)
    if any(listing.files.values()):
        remember_examples(folder)
    examples, outputs = read_examples(listing, backbone, threads, _announce(folder))
    for file in (
        files[0] for label, files in listing.files.items() if files and label not in examples.labels
    ):
        try:
            with file.open("rb") as opened:
                opened.read(1)
        except OSError as error:
            raise SourceError(
                f"cannot read {file}, or any other example of its class: {error.strerror}"
            ) from None
    if len(examples.notes) > len(listing.notes):
        list_unless_lost(folder)  # files were left out, perhaps because the disk went meanwhile
    return examples, outputs


class _TaughtModel(Model):
    runtime = "LiteRT, taught from a folder"

    def __init__(self, lesson: Lesson, labels: tuple[str, ...], threads: int) -> None:
        self.lesson, head = lesson, lesson.head
        backbone = head.choice.backbone if head else lesson.backbone
        first, normalize = backbone.networks[0].model, backbone.step(Normalize)
        order = -1 if backbone.step(Bgr) else 1  # settings are always R, G, B
        settings = {
            "mean": normalize.mean[::order],
            "std": normalize.std[::order],
            "fit": backbone.step(Resize).fit,
            "channels": "bgr" if order < 0 else "rgb",
            "size": first.picture.size,
        }
        stated = Stated("teaching", settings, labels=labels)
        super().__init__(lesson.folder.absolute().name, first.input, [stated], None)
        self.outputs = (Tensor("scores", (1, len(labels)), "float32", made_by="SOFTMAX"),)
        self._backbone, self._head, self._threads = backbone, head, threads
        self._runners = 0

    def own_pool(self) -> RunnerPool:
        limit, threads = max(1, host.usable_cores() // self._threads), self._threads
        runs_on = f"CPU, {threads} thread{'s' * (threads > 1)}, with the backbone {self._backbone.name}"
        return RunnerPool(self, lambda: self.runner(threads), limit, threads, runs_on)

    def runner(self, threads: int) -> Runner:
        tensor = np.zeros(self.picture.shape, self.picture.dtype)
        extractors, shape = self._backbone.extractors, self.outputs[0].shape
        self._runners += 1
        for extractor in extractors:
            extractor.pool(threads).reserve(self._runners)
        head = self._head.runner() if self._head else None

        def run(fill: Fill) -> list[Array]:
            fill(tensor)
            if head is None:
                return [np.zeros(shape, np.float32)]
            if not tensor.any():  # a pool warms each runner with zeros, and the backbone is warm already
                return [head([extractor.for_zeros(threads) for extractor in extractors])]
            return [head([extractor.run(tensor, threads) for extractor in extractors])]

        return run

    def embedder(self, output: int) -> Model:
        return self._backbone.networks[0].model


def _keep_taught(options: dict[str, Any], labels: tuple[str, ...]) -> list[str]:
    """A class that `allow` or `deny` names may not have been taught yet. It is dropped, with a note."""
    notes = []
    for key in "allow", "deny":
        if isinstance(names := options.get(key), list | tuple | set | frozenset) and "groups" not in options:
            notes += [
                f"{key} names {name!r}, which has no examples yet" for name in names if name not in labels
            ]
            options[key] = [name for name in names if name in labels]
            if key == "allow" and names and not options[key]:
                options["deny"] = list(labels)
    return notes


def _announce(folder: Path) -> Progress:
    """A log line every few seconds, while many new examples are read."""
    due = time.monotonic() + _PATIENCE

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _PATIENCE
            log.info("read %d of the %d files in %s", done, total, folder)

    return progress


@lru_cache(maxsize=256)
def _warned(folder: Path) -> set[str]:
    return set()


def _warn_of_new(folder: Path, notes: list[str]) -> None:
    """Teaching runs at every change, so it repeats nothing that it said the time before."""
    before = _warned(folder.absolute())
    for note in (note for note in notes if note not in before):
        log.warning("%s", note)
    before.clear()
    before.update(notes)
