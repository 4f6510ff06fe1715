"""What cameras and streams share: staying current until they are wanted, and coming back when lost."""

import logging
import math
import threading
from abc import abstractmethod
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import closing

from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame
from streamproc.sources.base import Capture, Item, Offline, Source, SourceOptions, Undecoded
from streamproc.sources.locations import redact
from streamproc.sources.options import retag
from streamproc.sources.timing import LiveTimeline

log = logging.getLogger(__name__)

# One connection's frames, each with the time.monotonic() of its capture. Closing it hangs up.
Link = Generator[tuple[Frame | Undecoded, float], None, None]

SILENCE = 3.0  # seconds without a frame that mean a source is frozen
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0  # seconds between attempts


class Lost(SourceError):
    """A fault that may pass, so it is retried even at the start."""


class LiveSource(Source):
    """Reconnects for ever. Any other SourceError than Lost is fatal, but only before the first frame."""

    live = may_stall = True

    def __init__(self, options: SourceOptions) -> None:
        self.name, self._options = redact(options.uri), options
        self.demand.decode = options.decode
        self._link: Link | None = None
        self._fault: SourceError | None = None  # why the link that `open` made has ended
        self._has_worked = False
        self._idled: list[tuple[Frame, float]] = []
        self._idler: threading.Thread | None = None
        self._wanted, self._stop = threading.Event(), threading.Event()

    @abstractmethod
    def _connect(self) -> Link:
        """A new link. It raises SourceError when it fails, and may just end once `_stop` is set."""

    @property
    def _patience(self) -> float:
        """The seconds of silence after which a link is given up."""
        return max(SILENCE, 3 / (self._options.fps or self.fps or math.inf))

    def _is_fatal(self, error: Exception) -> bool:
        return not (self._has_worked or isinstance(error, SourceError if self.patient else Lost))

    def open(self) -> Descriptor | None:
        self._link = self._connect()
        first: Future[Descriptor | None] = Future()
        self._idler = threading.Thread(target=self._idle, args=(self._link, first), name="idle", daemon=True)
        self._idler.start()
        return first.result()  # unlike a wait inside a driver or FFmpeg, this one yields to Ctrl-C

    def _idle(self, link: Link, first: Future[Descriptor | None]) -> None:
        """Describe the first frame, then discard frames until they are wanted, so that none queue up.

        Hanging up instead would end a sender that serves only one connection.
        """
        try:
            for frame, clock in link:
                if not self._has_worked and isinstance(frame, Frame):
                    self._has_worked = True
                    first.set_result(retag(frame.descriptor, self._options))
                if self._wanted.is_set() and isinstance(frame, Frame):
                    if not self._stop.is_set():  # a closed source must not keep a driver's buffer mapped
                        self._idled.append((frame, clock))  # the next may be a whole key-frame interval away
                    break
        except Exception as error:
            if self._is_fatal(error):
                first.set_exception(error)
            self._fault = Lost(str(error))  # a traceback would keep the driver's buffers mapped
        if not first.done():
            first.set_result(None)

    def captures(self, stop: threading.Event) -> Iterator[Item]:
        self._stop = stop
        self._wanted.set()
        if self._idler:
            self._idler.join()
        if self._link and self._idled:
            self._link = _starting_with(self._idled.pop(), self._link)
        timeline, online, pause = LiveTimeline(), True, _FIRST_PAUSE
        while not stop.is_set():
            if self._fault:
                if online:
                    yield Offline(str(self._fault))
                log.debug("%s; trying again in %.1f s", self._fault, pause)
                if stop.wait(pause):
                    return
                self._fault, self._link = None, None
                online, pause = False, min(2 * pause, _LONGEST_PAUSE)
            try:
                self._link = self._link or self._connect()
                for frame, clock in self._link:
                    if stop.is_set():
                        return
                    if isinstance(frame, Undecoded):
                        yield frame
                        continue
                    self._has_worked, online, pause = True, True, _FIRST_PAUSE
                    frame, at = retag(frame, self._options), timeline.place(frame.timestamp, clock)
                    if self.ring:
                        self.ring.align(frame, at)
                    yield Capture(frame, self.name, at, clock)
                    del frame  # an unplugged camera keeps its number until its buffers are let go
                raise Lost(f"{self.name} has ended")
            except SourceError as error:
                if self._is_fatal(error):
                    raise
                self._fault = Lost(str(error))

    def close(self) -> None:
        if not self._wanted.is_set():  # `_stop` is still our own
            self._stop.set()
            self._wanted.set()
        link, self._link = self._link, None
        self._idled.clear()
        if self._idler:
            self._idler.join(0.3)
        if link and not (self._idler and self._idler.is_alive()):  # otherwise it goes when the idler ends
            link.close()


def _starting_with(first: tuple[Frame, float], link: Link) -> Link:
    with closing(link):
        yield first
        del first
        yield from link
