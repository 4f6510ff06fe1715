"""Answers questions about a running classifier: how good it is, why it answers so, and its file."""

from functools import cached_property

import numpy as np

from streamproc.errors import SourceError
from streamproc.frames import Frame
from streamproc.ops.base import Array
from streamproc.teaching import ridge
from streamproc.teaching.choice import block_shares
from streamproc.teaching.examples import Example, Examples, read_examples
from streamproc.teaching.export import check_exportable, export
from streamproc.teaching.folder import TRAINING, list_examples, what_is_missing
from streamproc.teaching.head import TaughtHead, fit_head
from streamproc.teaching.live import Lesson
from streamproc.teaching.report import Report
from streamproc.teaching.training import held_out_report


class Review:
    """Reads the examples' features from the cache when it is first asked. It is not thread-safe."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson

    @cached_property
    def report(self) -> Report:
        """What `train` would report."""
        examples, features = self._examples
        head = fit_head(examples, features, self.lesson.backbone, judge=True)
        return held_out_report(examples, head)

    @property
    def separate(self) -> dict[str, int]:
        """How many separate examples each class has."""
        examples, _ = self._examples
        return dict(zip(examples.labels, examples.separate.tolist(), strict=True))

    def nearest(self, picture: Array, most: int) -> list[tuple[Example, str]]:
        """The examples most like an RGB picture, with their labels. Near copies of one are left out.

        Distance is measured in the features that the head was fitted on, weighted as the head weights them.
        """
        examples, features = self._examples
        backbone, distances = self._head.choice.backbone, np.zeros(len(examples.items), np.float32)
        tensor = self.lesson.backbone.reader.tensor(Frame.from_array(picture))
        for block, values in zip(backbone.blocks, backbone.features(tensor, 1), strict=True):
            difference = np.subtract(features[block.name], values, dtype=np.float32)
            distances += self._weights.get(block.name, 0) * np.einsum("ij,ij->i", difference, difference)
        order = np.argsort(distances, kind="stable")
        firsts = np.sort(np.unique(examples.groups[order], return_index=True)[1])
        return [(examples.items[at], examples.labels[examples.classes[at]]) for at in order[firsts[:most]]]

    def model_file(self) -> bytes:
        """The running model, as the bytes of a .tflite."""
        check_exportable(self._head.choice.backbone)
        return export(self._head, self.lesson.digests)

    @property
    def _head(self) -> TaughtHead:
        if self.lesson.head is None:
            raise SourceError("there is no model until two classes have examples")
        return self.lesson.head

    @cached_property
    def _examples(self) -> tuple[Examples, ridge.Features]:
        listing = list_examples(self.lesson.folder, TRAINING)
        examples, features = read_examples(listing, self.lesson.backbone)
        if missing := what_is_missing(listing.root, examples.labels):
            raise SourceError(missing)
        return examples, features

    @cached_property
    def _weights(self) -> dict[str, float]:
        """The weight of each block's squared distance."""
        (examples, features), choice = self._examples, self._head.choice
        return {
            name: share * ridge.standardise(features[name], examples.classes)[1] ** 2
            for name, share in block_shares(choice.backbone, choice.emphasis).items()
        }
