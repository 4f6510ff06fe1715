"""The base of cameras and streams. They discard frames until they are read, and reconnect when lost."""

import logging
import math
import threading
from abc import abstractmethod
from collections.abc import Generator, Iterator

from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame
from streamproc.sources.base import Capture, Item, Offline, Source, SourceOptions, Undecoded
from streamproc.sources.faults import Lost
from streamproc.sources.locations import redact
from streamproc.sources.options import retag
from streamproc.sources.timing import LiveTimeline

log = logging.getLogger(__name__)

# One connection's frames, each with the time.monotonic() of its capture. Closing it hangs up.
Link = Generator[tuple[Frame | Undecoded, float], None, None]

SILENCE = 3.0  # seconds without a frame that mean a source is frozen
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0  # seconds between attempts


class LiveSource(Source):
    """A source that reconnects for ever. Before its first frame, any SourceError but Lost is fatal."""

    live = may_stall = True

    def __init__(self, options: SourceOptions) -> None:
        self.name, self._options = redact(options.uri), options
        self.demand.decode = options.decode
        self._link: Link | None = None
        self._fault: Offline | None = None  # why the last link has ended
        self._fatal: list[Exception] = []  # removed when `open` raises it, since its traceback refers to us
        self._first: Descriptor | None = None
        self._has_worked = False
        self._kept: list[tuple[Frame, float]] = []  # the last frame that `_discard_frames` read
        self._discarder: threading.Thread | None = None
        self._answered, self._wanted, self._stop = threading.Event(), threading.Event(), threading.Event()

    @abstractmethod
    def _connect(self) -> Link:
        """Connect, and yield frames. Raise SourceError on failure. It may just end once `_stop` is set."""

    @property
    def _patience(self) -> float:
        """The seconds of silence after which a link is given up."""
        return max(SILENCE, 3 / (self._options.fps or self.fps or math.inf))

    def _is_fatal(self, error: Exception) -> bool:
        return not (self._has_worked or isinstance(error, SourceError if self.patient else Lost))

    def open(self) -> Descriptor | None:
        self._link = self._connect()
        self._discarder = threading.Thread(target=self._discard_frames, args=[self._link], daemon=True)
        self._discarder.start()
        self._answered.wait()  # unlike a wait inside a driver or FFmpeg, this one yields to Ctrl-C
        if self._fatal:
            raise self._fatal.pop()
        return self._first

    def _discard_frames(self, link: Link) -> None:
        """Describe the first frame, then discard frames until they are wanted, so that none queue up.

        Hanging up instead would end a sender that serves only one connection.
        """
        try:
            for frame, clock in link:
                if not self._has_worked and isinstance(frame, Frame):
                    self._has_worked, self._first = True, retag(frame.descriptor, self._options)
                    self._answered.set()
                if self._wanted.is_set() and isinstance(frame, Frame):
                    if not self._stop.is_set():  # a closed source must not keep a driver's buffer mapped
                        self._kept.append((frame, clock))  # the next may be a whole key-frame interval away
                    break
        except Exception as error:
            if self._is_fatal(error):
                self._fatal.append(error)
            self._fault = Offline.after(error)
        self._answered.set()

    def captures(self, stop: threading.Event) -> Iterator[Item]:
        self._stop = stop
        self._wanted.set()
        if self._discarder:
            self._discarder.join()
        timeline, online, pause = LiveTimeline(), True, _FIRST_PAUSE
        while not stop.is_set():
            if self._fault is not None:
                if online:
                    yield self._fault
                log.debug("%s; trying again in %.1f s", self._fault.reason, pause)
                if stop.wait(pause):
                    return
                self._fault, self._link = None, None
                online, pause = False, min(2 * pause, _LONGEST_PAUSE)
            try:
                for frame, clock in self._frames():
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
                self._fault = Offline.after(error)

    def _frames(self) -> Link:
        self._link = self._link or self._connect()
        if self._kept:
            yield self._kept.pop()
        yield from self._link

    def close(self) -> None:
        if not self._wanted.is_set():  # `_stop` is still our own
            self._stop.set()
            self._wanted.set()
        link, self._link = self._link, None
        self._kept.clear()
        if self._discarder:
            self._discarder.join(0.3)
        is_being_read = self._discarder and self._discarder.is_alive()
        if link and not is_being_read:  # or else it closes with that thread
            link.close()
