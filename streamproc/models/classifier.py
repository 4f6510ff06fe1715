"""From a frame to categories."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from numbers import Integral
from pathlib import Path

from streamproc.errors import ArgumentError, ModelError, choose
from streamproc.frames import Descriptor, Frame, as_rect
from streamproc.frames.frame import as_frame
from streamproc.models import report
from streamproc.models.heads import ACTIVATIONS, Scorer, Selection
from streamproc.models.hub import find_model, is_model_name
from streamproc.models.labels import read_labels
from streamproc.models.litert.devices import Placement, shared_pool
from streamproc.models.litert.file import open_model
from streamproc.models.preparation import Choice, prepare
from streamproc.models.results import Classification
from streamproc.ops import Operator
from streamproc.ops.base import Array
from streamproc.ops.filling import Filler

log = logging.getLogger(__name__)


class ImageClassifier:
    """Classifies frames with a `.tflite` model. It is safe to call from several threads.

    `model` is a path, `hf://owner/repo/file.tflite` or a built-in name. docs/models.md has the options.
    Classifiers on the same file, device and threads share their interpreters, so more of them cost little.
    """

    name: str
    preprocess: tuple[Operator, ...]  # from any upright picture to the input tensor
    input: Descriptor  # of that tensor
    labels: tuple[str, ...]  # of the first head, by output index
    threads: int  # that one inference uses
    runs_on: str

    def __init__(
        self,
        model: str | os.PathLike[str] = "resnet18",
        *,
        labels: str | os.PathLike[str] | Iterable[str] | None = None,
        max_results: int = 3,
        score_threshold: float | None = None,
        allow: Iterable[str] | None = None,
        deny: Iterable[str] | None = None,
        locale: str = "en",
        preset: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        fit: str | None = None,
        filter: str = "area",
        activation: str = "auto",
        threads: int | None = None,
        device: str = "cpu",
        optimize: bool = False,
        delegate: str | os.PathLike[str] | None = None,
        delegate_options: dict[str, object] | None = None,
    ) -> None:
        selection = Selection.checked(max_results, score_threshold, allow, deny)
        placement = Placement.checked(device, threads, optimize, delegate, delegate_options)
        activation = choose("activation", activation, ACTIVATIONS)
        if not isinstance(locale, str):
            raise ArgumentError(f"locale must be text, such as 'en', not {locale!r}")
        origin = str(labels) if isinstance(labels, str | os.PathLike) else "the list given"
        names = None if labels is None else Choice(read_labels(labels), origin)
        path = find_model(model)
        self.name = str(model).rpartition("/")[2] if is_model_name(model) else path.name
        try:
            file = open_model(path)
            preparation = prepare(file, preset, mean, std, fit, filter)
            self._pool = pool = shared_pool(file, placement)
            self._scorers = [
                Scorer(pool, index, None if index else names, locale, activation, selection)
                for index in range(len(file.outputs))
            ]
        except (ModelError, OSError) as error:
            raise ModelError(f"cannot use the model {path}: {getattr(error, 'strerror', error)}") from None
        selection.check_names(self._scorers)
        self.preprocess, self._choices, self.input = preparation.operators, preparation.choices, file.picture
        self.labels, self.threads, self.runs_on = (
            self._scorers[0].names.labels,
            pool.threads,
            pool.runs_on,
        )
        self._fill = Filler(self.preprocess)
        for sentence in report.assumptions(self._choices, self._scorers):
            _warn_once(path.absolute(), sentence)

    def classify(self, frame: Frame, roi: tuple[int, int, int, int] | None = None) -> Classification:
        """The categories of a frame, or of `roi`, which is (x, y, width, height) in the upright picture."""
        size = as_frame(frame).descriptor.upright_size
        return self.infer(partial(self._fill, frame, None if roi is None else as_rect(roi, size)))

    def infer(self, fill: Callable[[Array], object]) -> Classification:
        """The categories of the tensor that `fill` writes into the array that it is given.

        The array is the model's own input, as `input` describes it, and is `fill`'s only during the call.
        """
        return Classification(tuple(map(Scorer.__call__, self._scorers, self._pool.run(fill))))

    def reserve(self, count: int) -> None:
        """Make and warm interpreters for `count` callers at once, or for as many as can run, now."""
        if not isinstance(count, Integral):
            raise ArgumentError(f"count must be a whole number, not {count!r}")
        self._pool.reserve(count)

    def describe(self) -> dict[str, list[dict[str, str]]]:
        """The model and every choice made for it, as titled tables. A table's rows have the same keys."""
        return report.describe(self.name, self._pool, self._choices, self._scorers)

    def __repr__(self) -> str:
        return f"<ImageClassifier {self.name}: {self.input} to {len(self.labels)} classes, on {self.runs_on}>"


@lru_cache(maxsize=256)
def _warn_once(model: Path, sentence: str) -> None:
    log.warning("%s: %s", model.name, sentence)
