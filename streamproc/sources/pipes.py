"""Reads stdin or a FIFO as a source. A read never blocks for long, so the source can always stop."""

import io
import math
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from streamproc.errors import SourceError
from streamproc.frames import Descriptor
from streamproc.sources.base import Capture, Item, Offline, SourceOptions
from streamproc.sources.files import Captures, RecordedSource, reading
from streamproc.sources.live import SILENCE
from streamproc.sources.options import retag
from streamproc.sources.recordings import Recording, raw_descriptor, raw_frames
from streamproc.sources.transport import TrackKeeper

_POLL = 0.05  # seconds between checks of whether to give up


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _ready_on_windows(descriptor: int, seconds: float) -> bool:
        """On Windows, `select` takes only sockets, so the pipe is polled."""
        deadline = time.monotonic() + seconds
        with suppress(OSError):  # it has ended, or is a file: either way, a read will not wait
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor), 0)[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.001)
        return True


class Pipe(io.FileIO):
    """A pipe that seems to end once `give_up()` is true, even while its writer is silent."""

    read = io.RawIOBase.read  # type: ignore[assignment]  # FileIO's own would not go through `readinto`

    def __init__(self, path: str, give_up: Callable[[], bool]) -> None:
        if path == "-" and os.isatty(0):
            raise SourceError("stdin is a terminal: pipe video into it, or name another source")
        # Without O_NONBLOCK, opening a FIFO waits for its writer.
        super().__init__(os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        self.received, self.last_heard, self._give_up = 0, time.monotonic(), give_up
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # a frame then crosses in a few reads rather than in dozens
                fcntl.fcntl(self, fcntl.F_SETPIPE_SZ, 1 << 20)

    def ready(self, seconds: float) -> bool:
        """Whether there is something to read, or an end, within that time."""
        if sys.platform == "win32":
            return _ready_on_windows(self.fileno(), seconds)
        else:  # noqa: RET505 (so that mypy passes over one branch)
            return bool(select.select([self], [], [], seconds)[0])

    def seekable(self) -> bool:
        return False  # even where stdin is a file

    def readinto(self, buffer: Any) -> int:
        while not self._give_up():
            if self.ready(_POLL) and (count := super().readinto(buffer)) is not None:
                self.received, self.last_heard = self.received + count, time.monotonic()
                return count
        return 0


class PipeSource(RecordedSource):
    """Reads headerless frames, or any video that can be read without seeking."""

    once = may_stall = True
    _PATIENCE = 2.0  # seconds that `open` waits for the writer to begin
    _GAIN, _STEADY = 0.05, 0.3  # we have caught up once _STEADY seconds of reading gain less than _GAIN

    def __init__(self, options: SourceOptions) -> None:
        super().__init__(options)
        self.name = "stdin" if options.uri == "-" else self.name
        self._pipe: Pipe | None = None
        self._opened = math.inf
        self._thread: threading.Thread | None = None
        self._asked: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def open(self) -> Descriptor | None:
        with reading(self.name):
            self._pipe = Pipe(str(self._options.uri), self._stopped)
        self._opened = time.monotonic()
        if self._options.raw:
            return retag(raw_descriptor(self._options.raw), self._options)
        return super().open() if self._pipe.ready(self._PATIENCE) else None

    def _read(self) -> Captures:
        assert self._pipe
        try:
            with reading(self.name):
                if raw := self._options.raw:
                    recording = Recording(raw_frames(self._pipe, self.name, raw_descriptor(raw), self._pool))
                else:
                    recording = self._video(TrackKeeper(self._pipe), self.name, {"analyzeduration": "200000"})
                yield from self._play(recording, self.name, whole=True)
        except SourceError:
            if self._stopped():  # the stop cut the video short
                return
            if not self._pipe.received:
                raise SourceError(f"cannot read {self.name}: it is empty") from None
            raise

    def _items(self) -> Iterator[Item]:
        return self._with_outages(self._from_now(super()._items())) if self.live else super()._items()

    def _from_now(self, items: Iterator[Item]) -> Iterator[Item]:
        """Skip what has queued up since `open`, for as long as that gains on the clock."""
        least, gained, capture = math.inf, time.monotonic(), None
        for capture in (item for item in items if isinstance(item, Capture)):
            behind = (now := time.monotonic()) - self._opened - capture.time
            if behind < least - self._GAIN:
                least, gained = behind, now
            if behind < self._STEADY or now - gained >= self._STEADY:
                break
        if capture:
            zero = capture.time
            self._packets.shift -= zero
            yield replace(capture, time=0.0)
            yield from (replace(i, time=i.time - zero) if isinstance(i, Capture) else i for i in items)

    def _with_outages(self, items: Iterator[Item]) -> Iterator[Item]:
        """Another thread reads each item, so that this one can tell when the writer has gone silent."""
        answers: queue.SimpleQueue[Item | Exception | None] = queue.SimpleQueue()

        def serve() -> None:
            try:
                while self._asked.get():
                    answers.put(next(items, None))
            except Exception as error:
                answers.put(error)

        assert self._pipe
        self._thread = threading.Thread(target=serve, name="pipe", daemon=True)
        self._thread.start()
        while True:
            self._asked.put(True)
            asked, patience, online = time.monotonic(), max(SILENCE, 3 / (self.fps or math.inf)), True
            while True:
                with suppress(queue.Empty):
                    answer = answers.get(timeout=_POLL)
                    break
                if self._stopped():
                    return
                if online and time.monotonic() - max(asked, self._pipe.last_heard) > patience:
                    online = False
                    yield Offline(f"{self.name} has sent no video for {patience:g} s")
            if isinstance(answer, Exception):
                raise answer
            if answer is None:
                return
            yield answer

    def close(self) -> None:
        if self._thread:
            self._stopped.event.set()
            self._asked.put(False)
            self._thread.join(1)
            if self._thread.is_alive():  # it is stuck, so the pipe goes with the process
                return
        super().close()
        if self._pipe:
            self._pipe.close()
