"""Runs one source on a thread of its own. Only that thread opens, reads and closes it."""

import threading
import time
from typing import Protocol

from streamproc.frames import Descriptor
from streamproc.sources.base import Item, Source


class Receiver(Protocol):
    """Where a reader's frames go."""

    def take(self, reader: "Reader", item: Item, seconds_reading: float) -> None: ...

    def reader_ended(self, reader: "Reader") -> None: ...


class Reader:
    """A reader opens its source at once, but reads it only after `go`."""

    def __init__(self, source: Source, *, after: "Reader | None" = None, pause: float = 0.0) -> None:
        """With `after`, it waits for that reader to let go of the camera, and then for `pause` seconds."""
        self.source = source
        self.first: Descriptor | None = None  # of its first frame, once that is known
        self.latest: Descriptor | None = None
        self.error: BaseException | None = None
        self.opened, self.stopping, self._go = threading.Event(), threading.Event(), threading.Event()
        self._receiver: Receiver | None = None
        self.thread: threading.Thread = threading.Thread(
            target=self._run, args=(after and after.thread, pause), name="streamproc-reader", daemon=True
        )
        self.thread.start()

    def go(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._go.set()

    def stop(self) -> None:
        """Read no more. It returns at once."""
        self.stopping.set()
        self._go.set()

    def _run(self, previous: threading.Thread | None, pause: float) -> None:
        try:
            if previous and self._go.wait() and not self.stopping.is_set():
                previous.join()
            try:
                if not self.stopping.wait(pause):
                    self.latest = self.source.open()
                    self.first = self.first or self.latest
                self.opened.set()
                self._go.wait()
                if self._receiver and not self.stopping.is_set():
                    self._read(self._receiver)
            finally:
                self.source.close()
        except BaseException as error:  # a user's generator may raise anything
            self.error = error
        self.opened.set()
        self._go.wait()
        receiver, self._receiver = self._receiver, None
        if receiver:
            receiver.reader_ended(self)
        self.error = None  # its traceback refers to this reader

    def _read(self, receiver: Receiver) -> None:
        asked = time.perf_counter()
        for item in self.source.captures(self.stopping):
            receiver.take(self, item, time.perf_counter() - asked)
            if self.stopping.is_set():
                return
            asked = time.perf_counter()
