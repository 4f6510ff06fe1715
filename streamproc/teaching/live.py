"""A classifier taught from a folder, for a running pipeline. Such classifiers share their backbones."""

import itertools
import logging
import pickle
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from streamproc.errors import ArgumentError, SourceError
from streamproc.models.classifier import ImageClassifier, model_of
from streamproc.models.function import PythonModel
from streamproc.models.model import Facts, Fill, Model, Runner, Tensor
from streamproc.models.pool import Placement, RunnerPool, cpu_pool
from streamproc.ops import Normalize, Resize
from streamproc.ops.base import Array
from streamproc.ops.image import Bgr
from streamproc.teaching.backbones import Backbone, BackboneName, open_backbone
from streamproc.teaching.examples import Examples, read_examples
from streamproc.teaching.folder import Folder, Listing, as_path, folder_stamp, what_is_missing
from streamproc.teaching.head import TaughtHead, fit_head
from streamproc.teaching.lost import list_unless_lost, remember_examples
from streamproc.teaching.reading import Progress
from streamproc.teaching.ridge import Features

log = logging.getLogger(__name__)

_LOG_EVERY_S = 5.0
_FOR_BACKBONE = {"preset", "mean", "std", "fit", "filter", "size", "channels", "signature", "output"}
_IGNORED = {"device", "optimize"}
_REFUSED = {
    "labels": "its labels are the names of the subfolders",
    "activation": "its scores need none",
    "delegate": "it runs on the CPU",
    "delegate_options": "it runs on the CPU",
}
_warned: dict[Path, list[str]] = {}  # the latest notes on each folder


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a taught classifier was made from, and what it learned."""

    folder: Path
    stamp: Hashable  # of the folder, just before it was read; None if it was not read
    backbone: Backbone  # before cross-validation chose among its networks
    digests: list[bytes]  # of the example files
    head: TaughtHead | None  # None until two classes have examples


def lesson_of(classifier: ImageClassifier) -> Lesson:
    """The classifier must be from `taught_classifier`."""
    return cast(_TaughtModel, model_of(classifier)).lesson


def pack_lesson(classifier: ImageClassifier) -> bytes:
    """What a taught classifier has learned, without its backbone or examples, for a cluster's workers."""
    head, bare = lesson_of(classifier).head, None
    names = [network.name for network in head.choice.backbone.networks] if head else []
    if head:
        bare = replace(head, choice=replace(head.choice, backbone=Backbone((), ())))
    return pickle.dumps((cast(_TaughtModel, model_of(classifier)).taught_labels, names, bare))


def _unpack_lesson(data: bytes, backbone: Backbone) -> tuple[tuple[str, ...], TaughtHead | None]:
    labels, names, head = pickle.loads(data)
    if head:
        chosen = replace(backbone, networks=tuple(each for each in backbone.networks if each.name in names))
        head = replace(head, choice=replace(head.choice, backbone=chosen))
    return labels, head


def taught_classifier(
    folder: Folder,
    backbone: BackboneName = None,
    *,
    read: bool = True,
    packed: Path | None = None,
    **options: Any,
) -> ImageClassifier:
    """A classifier that answers as the file from `train` would. Call it again when `folder_stamp` changes.

    `options` are ImageClassifier's. `device` and `optimize` are ignored, and `labels`, `activation` and
    `delegate` refused. Until the folder has two classes, it logs what is missing and every score is 0.
    It raises SourceError for a folder that is lost or cannot be read. Without `read`, it learns nothing.
    `packed` is a file from `pack_lesson`, which is used in place of the folder.
    """
    options = {name: value for name, value in options.items() if value is not None and name not in _IGNORED}
    if name := min(options.keys() & _REFUSED, default=""):
        raise ArgumentError(f"a taught classifier takes no {name}: {_REFUSED[name]}")
    threads = Placement.checked("cpu", options.pop("threads", None), False).threads
    opened = open_backbone(backbone, **{name: options.pop(name) for name in options.keys() & _FOR_BACKBONE})
    root = as_path(folder)
    if packed:
        labels, head = _unpack_lesson(packed.read_bytes(), opened)
        if not head:
            options.pop("groups", None)
        _keep_taught(options, labels)
        return _classifier(Lesson(root, None, opened, [], head), labels, threads, options)
    if read:
        stamp, (examples, features) = folder_stamp(root), _read(root, opened, threads)
    else:
        stamp, (examples, features) = None, read_examples(Listing(root, {}, []), opened)
    head, notes = None, examples.notes
    if missing := what_is_missing(root, examples.labels):
        options.pop("groups", None)  # they name classes that are still to come
        notes = [f"{missing}. Until then the answer is unknown", *notes]
    else:
        head = fit_head(examples, features, opened)
        notes = notes + head.notes
        counts = ", ".join(map("{} ({})".format, examples.labels, np.bincount(examples.classes)))
        log.info("taught %s from %s on %s, %s", counts, root, head.choice.backbone.name, head.choice.reason)
    labels = examples.labels or ("unknown",)
    notes += _keep_taught(options, labels)
    for note in notes if read else ():  # teaching runs at every change, so it does not repeat its warnings
        if note not in _warned.get(root.absolute(), ()):
            log.warning("%s", note)
    _warned[root.absolute()] = notes if read else []
    digests = [example.digest for example in examples.items]
    return _classifier(Lesson(root, stamp, opened, digests, head), labels, threads, options)


def _classifier(
    lesson: Lesson, labels: tuple[str, ...], threads: int, options: dict[str, Any]
) -> ImageClassifier:
    model = _TaughtModel(lesson, labels)
    return ImageClassifier(model, filter=lesson.backbone.step(Resize).filter, threads=threads, **options)


def _read(folder: Path, backbone: Backbone, threads: int) -> tuple[Examples, Features]:
    """A file that cannot be read is left out, but a failing disk must not make a model with fewer classes."""
    listing = list_unless_lost(folder)
    if any(listing.files.values()):
        remember_examples(folder)
    examples, features = read_examples(listing, backbone, threads, _progress_log(folder))
    left_out = [files[0] for label, files in listing.files.items() if files and label not in examples.labels]
    for file in left_out:
        try:
            with file.open("rb") as opened:
                opened.read(1)
        except OSError as error:
            cause = error.strerror
            raise SourceError(f"cannot read {file}, or any other example of its class: {cause}") from None
    if len(examples.notes) > len(listing.notes):
        list_unless_lost(folder)  # files were left out, perhaps because the disk went meanwhile
    return examples, features


class _TaughtModel(PythonModel):
    def __init__(self, lesson: Lesson, labels: tuple[str, ...]) -> None:
        self.lesson, self.taught_labels, head = lesson, labels, lesson.head
        self._backbone = backbone = head.choice.backbone if head else lesson.backbone
        first, normalize = backbone.networks[0].model, backbone.step(Normalize)
        order = -1 if backbone.step(Bgr) else 1  # settings are always R, G, B
        settings = {
            "mean": normalize.mean[::order],
            "std": normalize.std[::order],
            "fit": backbone.step(Resize).fit,
            "channels": "bgr" if order < 0 else "rgb",
            "size": first.picture.size,
        }
        facts = Facts("teaching", settings, labels=labels)
        super().__init__(lesson.folder.absolute().name, [first.input], [facts], None)
        self.outputs = (Tensor("scores", (1, len(labels)), "float32", made_by="SOFTMAX"),)

    def pool(self, threads: int) -> RunnerPool:
        """The runners need no warming up, since each embedder warms its own."""
        embedders = [extractor.embedder(threads) for extractor in self._backbone.extractors]
        head = self.lesson.head.start() if self.lesson.head else None
        shape, numbers = self.outputs[0].shape, itertools.count(1)

        def run(tensor: Array, fill: Fill) -> list[Array]:
            fill(tensor)
            if head is None:
                return [np.zeros(shape, np.float32)]
            rows = [embedder.embed(partial(np.copyto, src=tensor)) for embedder in embedders]
            return [head.embed(lambda features: np.concatenate(rows, out=features.ravel()))]

        def make() -> Runner:
            count = next(numbers)
            for embedder in filter(None, [*embedders, head]):
                embedder.reserve(count)
            return partial(run, np.zeros(self.picture.shape, self.picture.dtype))

        pool = cpu_pool(self, make, threads, "LiteRT, taught from a folder", shapes=(shape,))
        pool.runs_on += f", with the backbone {self._backbone.name}"
        return pool

    def embedding_model(self, output: int) -> Model:
        return self._backbone.networks[0].model


def _keep_taught(options: dict[str, Any], labels: tuple[str, ...]) -> list[str]:
    """A class that `allow` or `deny` names may not have been taught yet. It is dropped, with a note."""
    notes = []
    for key in "allow", "deny":
        if isinstance(names := options.get(key), list | tuple | set | frozenset) and "groups" not in options:
            notes += [f"{key} names {n!r}, which has no examples yet" for n in names if n not in labels]
            options[key] = [name for name in names if name in labels]
            if key == "allow" and names and not options[key]:
                options["deny"] = list(labels)
    return notes


def _progress_log(folder: Path) -> Progress:
    """A log line every few seconds, while many new examples are read."""
    due = time.monotonic() + _LOG_EVERY_S

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _LOG_EVERY_S
            log.info("read %d of the %d files in %s", done, total, folder)

    return progress
