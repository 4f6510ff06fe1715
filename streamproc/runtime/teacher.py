"""Teaches a running pipeline's classifiers again whenever their folders change, and says when that fails."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from streamproc import teaching
from streamproc.analysis.spec import ModelSpec
from streamproc.errors import SourceError, in_words
from streamproc.runtime.loading import load

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier

log = logging.getLogger(__name__)

POLL_SECONDS = 0.15
POLL_SHARE = 0.05  # of a core, at most: a large folder is looked at, or tried again, less often
RETRY_SECONDS = 2.0  # after a failure, while the folder stays as it is
STUCK_SECONDS = 30.0  # for one look at a folder, as on a network disk whose server has gone


class _Failure(NamedTuple):
    why: str
    examples: Hashable  # the folder's stamp then
    retry_at: float


class Teacher:
    """Watches teach folders. It has no thread until there is one. Streams keep the old model meanwhile."""

    def __init__(self, swap: Callable[[ModelSpec, ModelSpec, "ImageClassifier"], None]) -> None:
        self._swap = swap
        self._taught: Mapping[ModelSpec, ImageClassifier] = {}
        self._failures: dict[ModelSpec, _Failure] = {}  # by `_unstamped`
        self._looking: tuple[ModelSpec, float] | None = None  # whose folder is being read, and since when
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamproc-teacher", daemon=True)

    def load(self, model: ModelSpec, *, can_wait: bool) -> "ImageClassifier":
        """Load any model for the start or an update. A teach folder that has broken need not stop either.

        What was last taught from it stays. With none, a stream that `can_wait` for it runs untaught.
        """
        try:
            return load(model)
        except SourceError as error:
            last = {_unstamped(old): each for old, each in self._taught.items()}.get(_unstamped(model))
            if not (last or (can_wait and model.teach and teaching.has_held_examples(model.teach))):
                raise
            self._fail(model, error, RETRY_SECONDS)
            return last or load(replace(model, arguments={**model.arguments, "read": False}))

    def watch(self, models: Mapping[ModelSpec, "ImageClassifier"]) -> None:
        """From now on, watch the teach folders of these models."""
        self._taught = {model: classifier for model, classifier in models.items() if model.teach}
        if self._taught and self._thread.ident is None:
            self._thread.start()

    def error(self, model: ModelSpec) -> str | None:
        """Why teaching this model from its folder is failing, if it is. It is safe on any thread."""
        looking = self._looking
        if looking and looking[0] == model and time.monotonic() - looking[1] > STUCK_SECONDS:
            return f"the folder {model.teach} is not answering"
        return failure.why if self._failures and (failure := self._failures.get(_unstamped(model))) else None

    def stop(self) -> None:
        self._stop.set()

    def _run(self) -> None:
        looking = 0.0
        while not self._stop.wait(max(POLL_SECONDS, looking / POLL_SHARE)):
            began = time.thread_time()
            stamps = [
                (model, teaching.lesson_of(each).stamp, self._look(model))
                for model, each in self._taught.items()
            ]
            looking = time.thread_time() - began
            for model, taught, now in stamps:
                failure = self._failures.get(_unstamped(model))
                if now == taught:
                    self._succeed(model)
                elif not failure or now != failure.examples or time.monotonic() > failure.retry_at:
                    self._teach(model, replace(model, examples=now))

    def _look(self, model: ModelSpec) -> Hashable:
        self._looking = model, time.monotonic()
        stamp = teaching.folder_stamp(model.teach) if model.teach else None
        self._looking = None
        return stamp

    def _teach(self, old: ModelSpec, new: ModelSpec) -> None:
        began = time.monotonic()
        try:
            self._swap(old, new, load(new))
        except Exception as error:
            # A folder that changed while it was read is no failure yet: the next look tries it again.
            if not self._stop.is_set() and self._look(old) == new.examples:
                self._fail(new, error, max(RETRY_SECONDS, (time.monotonic() - began) / POLL_SHARE))
        else:
            self._succeed(new)

    def _fail(self, model: ModelSpec, error: Exception, pause: float) -> None:
        why, before = in_words(error), self._failures.get(key := _unstamped(model))
        self._failures[key] = _Failure(why, model.examples, time.monotonic() + pause)
        if not before or before.why != why:
            log.error("%s\nWhatever this run last taught from %s stays in force", why, model.teach)

    def _succeed(self, model: ModelSpec) -> None:
        if self._failures.pop(_unstamped(model), None):
            log.info("Teaching from %s works again", model.teach)


def _unstamped(model: ModelSpec) -> ModelSpec:
    """The model's spec without its examples' stamp, so that it stays the same while they change."""
    return replace(model, examples=None)
