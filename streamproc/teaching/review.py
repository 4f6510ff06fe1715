"""Questions about a classifier that is running: how good it is, why it answers so, and its file."""

from functools import cached_property

import numpy as np

from streamproc.errors import SourceError
from streamproc.frames import Frame
from streamproc.ops.base import Array
from streamproc.teaching import ridge
from streamproc.teaching.choice import mix
from streamproc.teaching.examples import Example, Examples, Outputs, input_for, read_examples
from streamproc.teaching.export import check_exportable, export
from streamproc.teaching.folder import TRAINING, list_examples, what_is_missing
from streamproc.teaching.head import Head, fit_head
from streamproc.teaching.live import Lesson
from streamproc.teaching.report import Report
from streamproc.teaching.training import judge


class Review:
    """It reads the examples' features from the cache when first asked. One caller at a time."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson

    @cached_property
    def report(self) -> Report:
        """What `train` would report."""
        examples, outputs = self._examples
        return judge(
            examples, fit_head(examples, outputs, self.lesson.backbone, self.lesson.named, judge=True)
        )

    @property
    def separate(self) -> dict[str, int]:
        """How many separate examples each class has."""
        examples, _ = self._examples
        return dict(zip(examples.labels, examples.separate.tolist(), strict=True))

    def nearest(self, picture: Array, most: int) -> list[tuple[Example, str]]:
        """The examples most like an RGB picture, with their labels. Near copies of one are left out.

        Distance is measured in the features that the head was fitted on, weighted as the head weights them.
        """
        examples, outputs = self._examples
        tensor, weights = input_for(self.lesson.backbone, Frame.from_array(picture)), self._weights
        distances = np.zeros(len(examples.items), np.float32)
        for extractor in self._head.choice.backbone.extractors:
            features = extractor.features(tensor, 1)
            for block, at in extractor.columns():
                difference = np.subtract(outputs[extractor.name][:, at], features[at], dtype=np.float32)
                distances += weights.get(block.name, 0) * np.einsum("ij,ij->i", difference, difference)
        order = np.argsort(distances, kind="stable")
        firsts = np.sort(np.unique(examples.groups[order], return_index=True)[1])
        return [(examples.items[at], examples.labels[examples.classes[at]]) for at in order[firsts[:most]]]

    def model_file(self) -> bytes:
        """The very model that is running, as a .tflite."""
        check_exportable(self._head.choice.backbone)
        return export(self._head, self.lesson.digests)

    @property
    def _head(self) -> Head:
        if self.lesson.head is None:
            raise SourceError("there is no model until two classes have examples")
        return self.lesson.head

    @cached_property
    def _examples(self) -> tuple[Examples, Outputs]:
        listing = list_examples(self.lesson.folder, TRAINING)
        examples, outputs = read_examples(listing, self.lesson.backbone)
        if missing := what_is_missing(listing.root, examples.labels):
            raise SourceError(missing)
        return examples, outputs

    @cached_property
    def _weights(self) -> dict[str, float]:
        """Of each block's squared distance."""
        (examples, outputs), choice = self._examples, self._head.choice
        shares = mix(choice.backbone, choice.emphasis)
        return {
            block.name: shares[block.name]
            * ridge.standardise(outputs[each.name][:, at], examples.classes)[1] ** 2
            for each in choice.backbone.extractors
            for block, at in each.columns()
            if block.name in shares
        }
