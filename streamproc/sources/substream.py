"""A camera with two streams. The small one is watched, and the main one is only received."""

import logging
import math
import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from streamproc.errors import ConfigError, SourceError
from streamproc.frames import Descriptor, Frame
from streamproc.sources.alignment import shrinker
from streamproc.sources.base import Capture, Demand, Item, Offline, Source, SourceOptions, Trouble, Undecoded
from streamproc.sources.live import SILENCE, Link
from streamproc.sources.main_frames import MainFrames
from streamproc.sources.network import NetworkSource
from streamproc.sources.timing import LiveTimeline

log = logging.getLogger(__name__)

_POLL, _CLOSING = 0.1, 0.4  # seconds
_NO_SUBSTREAM = "the substream is missing, so the main stream is watched"
_NO_MAIN = "the main stream is missing, so pictures come from the substream, and nothing is kept for clips"


class _Half(NetworkSource):
    """One of the two streams. Unless it is `watched`, it decodes only each connection's first frame."""

    def __init__(self, options: SourceOptions, demand: Demand, stop: threading.Event, *, thins: bool) -> None:
        self.demand, self._thins = demand, thins
        super().__init__(options)
        self.packets = self._packets
        self._stop, self._described = stop, False
        self.first: Descriptor | None = None
        self.error: Exception | None = None  # what has ended it
        self.missing: str | None = None  # why it gives no frames just now
        self.opened, self.watched = threading.Event(), threading.Event()
        self.taken: queue.SimpleQueue[None] = queue.SimpleQueue()  # as a semaphore, but cheaper
        self.watched.set()

    def run(self, wanted: threading.Event, items: "queue.SimpleQueue[tuple[_Half, Item | None]]") -> None:
        """Its own thread reads on only once an item has been dealt with, so that `demand` is up to date."""
        try:
            with closing(self):
                self.first = self.open()
                self.opened.set()
                wanted.wait()
                for item in self.captures(self._stop):
                    items.put((self, item))
                    self.taken.get()
        except Exception as error:
            self.error = error
            items.put((self, None))
        self.opened.set()

    def _connect(self) -> Link:
        self._described, given, last = False, -math.inf, -math.inf
        with closing(super()._connect()) as link:
            for frame, clock in link:
                self.ring = None  # its packets get the times of whichever stream is watched
                if isinstance(frame, Frame):
                    self._described, next_at, last = True, 2 * clock - last, clock
                    if self._thins and given < next_at <= given + self.demand.step:  # the next will do
                        continue
                    given = clock
                yield frame, clock

    def _paused_until(self) -> threading.Event | None:
        rests = self._described and not self.watched.is_set()
        return super()._paused_until() or (self.watched if rests else None)

    def _open_file(self, found: object) -> Descriptor | None:
        raise ConfigError(f"`substream` is for two live streams, but {self.name} is a file or a picture")


class SubstreamSource(Source):
    """It gives the substream's frames, or the main stream's while that is missing.

    It is offline when both are missing, and until the main stream has once shown its size.
    """

    live = may_stall = True

    def __init__(self, options: SourceOptions) -> None:
        self._stop, self._wanted = threading.Event(), threading.Event()
        main = replace(options, substream=None)
        self._main = _Half(main, self.demand, self._stop, thins=False)
        sub = replace(main, uri=str(options.substream), fps=None, sound=False)
        self._sub = _Half(sub, self.demand, self._stop, thins=True)
        self.name, self._packets = self._main.name, self._main.packets
        self._frames, self._timeline = MainFrames(self._packets, options, self._stop), LiveTimeline()
        self._items: queue.SimpleQueue[tuple[_Half, Item | None]] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._online = True
        self.trouble = self._trouble = Trouble()

    def open(self) -> Descriptor | None:
        main, sub = self._main, self._sub
        for half in main, sub:
            thread = threading.Thread(target=half.run, args=(self._wanted, self._items), daemon=True)
            self._threads.append(thread)
            thread.start()
        main.opened.wait()
        if not (main.error or sub.opened.wait(SILENCE)):
            sub.missing = f"{sub.name} has given no frame yet"
        if error := main.error or sub.error:
            main.error = sub.error = None  # its traceback refers to them
            raise error
        if main.first and sub.first:
            if _area(sub.first) > _area(main.first):
                raise ConfigError(
                    "the `substream` ({}x{}) is larger than the main stream ({}x{}): "
                    "swap the two addresses".format(*sub.first.size, *main.first.size)
                )
            self.substream = sub.first
            for first in main.first, sub.first:
                shrinker(first).sampler.compile()
        self._frames.descriptor, self.fps, self.ring = main.first, main.fps, self._packets
        return main.first

    def captures(self, stop: threading.Event) -> Iterator[Item]:
        self._choose()
        self._wanted.set()
        while not stop.is_set():
            with suppress(queue.Empty):
                half, item = self._items.get(timeout=_POLL)
                yield from self._take(half, item or self._failure_of(half))
                del item  # an idle source holds no frame
                half.taken.put(None)

    def close(self) -> None:
        self._stop.set()
        self._wanted.set()
        for half in self._main, self._sub:
            half.watched.set()  # this ends a pause at once
            for _ in range(2):  # the item that it has given, and one that is on its way
                half.taken.put(None)
        for thread in self._threads:
            thread.join(_CLOSING)
        self._threads = []

    def _failure_of(self, half: _Half) -> Offline:
        """A substream that refuses the login is given up, since cameras lock out those who keep trying."""
        error, half.error = half.error, None
        assert error
        if half is self._main or not isinstance(error, SourceError | ConfigError):
            raise error
        return Offline(f"{error} (it is not tried again)")

    def _choose(self) -> _Half:
        """Decide which of the two is watched."""
        main, sub = self._main, self._sub
        self._frames.is_up = not main.missing
        if sub.missing or not self._frames.descriptor:
            main.watched.set()
            self._frames.realign()
            return main
        main.watched.clear()
        return sub

    def _take(self, half: _Half, item: Item) -> Iterator[Item]:
        if not isinstance(item, Undecoded):
            half.missing = item.reason if isinstance(item, Offline) else None
        if half is self._main and isinstance(item, Capture):
            self._frames.descriptor, self.fps = item.frame.descriptor, half.fps
        watched = self._choose()
        if watched.missing:
            was_online, self._online, self._trouble.text = self._online, False, None
            if was_online:
                yield Offline(watched.missing)
        elif half is watched:
            yield self._placed(item, half) if isinstance(item, Capture) else item

    def _placed(self, capture: Capture, half: _Half) -> Capture:
        frame, clock, self._online = capture.frame, capture.clock, True
        at, moment = self._timeline.place(frame.timestamp, clock), None
        if half is self._sub:
            moment = self._frames.moment(frame, clock, at, for_crops=self.demand.crops)
            self.substream = frame.descriptor
        else:
            self.substream = None
            self._packets.align(frame, at)
        self._frames.advance(at)
        self._note_trouble()
        return Capture(frame, self.name, at, clock, moment)

    def _note_trouble(self) -> None:
        main, sub = self._main.missing, self._sub.missing
        text = f"{_NO_SUBSTREAM}: {sub}" if sub else main and f"{_NO_MAIN}: {main}"
        before, self._trouble.text = self._trouble.text or "", text
        if text and not before.startswith(_NO_SUBSTREAM if sub else _NO_MAIN):
            log.warning("%s: %s", self.name, text)
        elif before and not text:
            log.info("%s has both of its streams again", self.name)


def _area(descriptor: Descriptor) -> int:
    return descriptor.size[0] * descriptor.size[1]
