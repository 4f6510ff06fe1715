"""Running sources as the runtime does, and reading their pixels without the kernels."""

import queue
import shutil
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from streamproc.frames.formats import layouts
from streamproc.sources import Capture, Offline, SourceOptions, make_source
from tests.support import need


def ffmpeg(*arguments):
    """Its stdout. A string with spaces is several arguments."""
    need(shutil.which("ffmpeg"), "needs ffmpeg")
    words = [word for part in arguments for word in (part.split() if isinstance(part, str) else [part])]
    return subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *words], check=True, stdout=-1).stdout


def pattern(frames=10, size="64x48", fps=10):
    """ffmpeg's arguments for a moving test picture."""
    return f"-f lavfi -i testsrc2=s={size}:r={fps} -frames:v {frames}"


def source(uri, **options):
    return make_source(SourceOptions(uri, **options))


def owned(item):
    if not isinstance(item, Capture):
        return item
    return replace(item, frame=replace(item.frame, planes=[plane.copy() for plane in item.frame.planes]))


def read(uri, limit=None, **options):
    """The captures of a source, as copies."""
    with closing(source(uri, **options)) as opened:
        descriptor = opened.open()
        captures = [owned(item) for item in islice(opened.captures(threading.Event()), limit)]
    assert descriptor == captures[0].frame.descriptor
    return captures


def centre(frame):
    """The RGB colour in the middle of a frame, by the textbook formula and the frame's own tags."""
    value = {}
    for plane, (letters, _, _) in zip(frame.planes, layouts(frame.format), strict=True):
        samples = np.atleast_1d(plane[plane.shape[0] // 2, plane.shape[1] // 2])
        value |= dict(zip(letters, map(float, samples), strict=True))
    if "u" not in value:
        return np.array([value.get(letter, value.get("y")) for letter in "rgb"])
    kr, kb = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}[frame.matrix]
    y, scale = (value["y"], 1) if frame.full_range else ((value["y"] - 16) * 255 / 219, 255 / 224)
    r, b = y + 2 * (1 - kr) * (value["v"] - 128) * scale, y + 2 * (1 - kb) * (value["u"] - 128) * scale
    return np.array([r, (y - kr * r - kb * b) / (1 - kr - kb), b])


def rising(captures):
    times = [capture.time for capture in captures if isinstance(capture, Capture)]
    return times[0] == 0 and bool(np.all(np.diff(times) > 0))


class Watcher:
    """A capture thread, and everything that it has been given."""

    def __init__(self, opened):
        self.seen, self.stop, self._items = [], threading.Event(), queue.Queue()
        self.thread = threading.Thread(target=self._run, args=(opened,), daemon=True)
        self.thread.start()

    def _run(self, opened):
        try:
            for item in opened.captures(self.stop):
                self._items.put(owned(item))
        except Exception as error:
            self._items.put(error)

    def until(self, kind, seconds=60):
        """The next item of that kind."""
        deadline = time.monotonic() + seconds
        while True:
            self.seen.append(item := self._items.get(timeout=max(0, deadline - time.monotonic())))
            if isinstance(item, kind):
                return item
            if isinstance(item, Exception):
                raise item

    def leftovers(self):
        """What came after the last `until`."""
        return list(self._items.queue)

    @property
    def outages(self):
        return [item.reason for item in self.seen if isinstance(item, Offline)]


@contextmanager
def watching(opened):
    """Capture from an open source, and at the end check that it stops."""
    watcher = Watcher(opened)
    try:
        yield watcher
    finally:
        watcher.stop.set()
        watcher.thread.join(30)
    assert not watcher.thread.is_alive()
    opened.close()
