"""Teaches a running pipeline's classifiers again whenever their folders change."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from streamproc.analysis.spec import ModelSpec
from streamproc.errors import in_words
from streamproc.runtime.loading import examples_stamp, load

if TYPE_CHECKING:
    from streamproc.models import ImageClassifier

log = logging.getLogger(__name__)

POLL_SECONDS = 0.15
POLL_SHARE = 0.05  # of a core, at most: a large folder is looked at less often


class Teacher:
    """It has no thread until a classifier has `teach`. The streams run on the old model while it works."""

    def __init__(self, swap: Callable[[ModelSpec, ModelSpec, "ImageClassifier"], None]) -> None:
        self._swap = swap
        self._taught: list[ModelSpec] = []
        self._failed: list[ModelSpec] = []  # these are not tried again until their folders change
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="streamproc-teacher", daemon=True)

    def follow(self, models: Iterable[ModelSpec]) -> None:
        """These are the models in force."""
        self._taught = [model for model in models if model.teach]
        if self._taught and self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def _watch(self) -> None:
        looking = 0.0
        while not self._stop.wait(max(POLL_SECONDS, looking / POLL_SHARE)):
            began = time.thread_time()
            pairs = [(model, replace(model, examples=examples_stamp(model.teach))) for model in self._taught]
            looking = time.thread_time() - began
            self._failed = [new for _, new in pairs if new in self._failed]
            for old, new in pairs:
                if new != old and new not in self._failed:
                    self._teach(old, new)

    def _teach(self, old: ModelSpec, new: ModelSpec) -> None:
        try:
            self._swap(old, new, load(new))
        except Exception as error:
            self._failed.append(new)
            if not self._stop.is_set():
                log.error("%s\nWhat was last taught from %s stays in force", in_words(error), new.teach)
