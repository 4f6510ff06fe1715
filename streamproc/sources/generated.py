"""Cameras with no hardware. Their frames are all made in `open`, so giving one costs nothing."""

import threading
import time
from abc import abstractmethod
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame, Orientation, PixelFormat, usual_matrix
from streamproc.frames.formats import layouts
from streamproc.frames.frame import blank_frame
from streamproc.sources.base import Capture, Source, SourceOptions
from streamproc.sources.options import retag
from streamproc.sources.timing import DEFAULT_FPS, Pacer


class GeneratedSource(Source):
    """An endless cycle of frames, at a camera's pace."""

    live = True
    fps: float

    def __init__(self, options: SourceOptions) -> None:
        self.name, self.fps, self._options = str(options.uri), options.fps or DEFAULT_FPS, options
        self._frames: list[Frame] = []

    @abstractmethod
    def _make(self) -> Iterator[Frame]:
        """Yield the frames of one cycle."""

    def open(self) -> Descriptor:
        self._frames = [retag(frame, self._options) for frame in self._make()]
        return self._frames[0].descriptor

    def captures(self, stop: threading.Event) -> Iterator[Capture]:
        pacer = Pacer(stop)
        for count, frame in enumerate(cycle(self._frames)):
            pacer.wait(count / self.fps)
            if stop.is_set():
                return
            yield Capture(frame, self.name, count / self.fps, time.monotonic())

    def close(self) -> None:
        self._frames = []


class SyntheticSource(GeneratedSource):
    """Ramps of brightness and colour that move on with each frame."""

    _COUNT = 5  # a prime, so that a model which takes every nth frame still sees them change

    def _make(self) -> Iterator[Frame]:
        size, format = self._options.size or (1920, 1080), self._options.format or PixelFormat.NV21
        descriptor = Descriptor(size, format, matrix=usual_matrix(size))
        for step in range(self._COUNT):
            frame = blank_frame(descriptor)
            for plane, layout in zip(frame.planes, layouts(frame.format), strict=True):
                for at, letter in enumerate(layout.letters):
                    _paint(np.atleast_3d(plane)[..., at], letter, step / self._COUNT)
            yield frame


def _paint(samples: NDArray[np.uint8], channel: str, phase: float) -> None:
    """Fill one channel with a ramp: across for Y and G, down for the others."""
    if channel == "a":
        samples[:] = 255
        return
    across = channel in "yg"
    ramp = np.linspace(0, -1 if channel in "vb" else 1, samples.shape[across], endpoint=False)
    ramp = ((ramp + phase) % 1 * 160 + 48).astype(np.uint8)
    samples[:] = ramp if across else ramp[:, None]


class DemoSource(GeneratedSource):
    """Pans over three photos, as a phone's sideways NV21 camera would see them."""

    _STORED = (720, 960)  # so the upright picture is 960x720
    _CANVAS = (760, 1140)  # 3:2 like the photos, with room to pan by two pixels a frame
    _STEPS = 90  # three seconds a photo, at 30 fps

    def _make(self) -> Iterator[Frame]:
        import cv2

        (width, height), left = self._STORED, (self._CANVAS[0] - self._STORED[0]) // 2
        for photo in _photos():
            sideways = cv2.resize(np.rot90(photo), self._CANVAS, interpolation=cv2.INTER_CUBIC)
            y, v, u = Frame.from_array(cv2.cvtColor(sideways, cv2.COLOR_RGB2YUV_YV12), "yv12").planes
            vu = np.dstack((v, u))
            for step in range(self._STEPS):
                top = 2 * step  # even, to keep chroma in place
                planes = (
                    y[top : top + height, left : left + width],
                    vu[top // 2 : (top + height) // 2, left // 2 : (left + width) // 2],
                )
                yield Frame(planes, width, height, PixelFormat.NV21, Orientation.RIGHT_TOP)


def _photos() -> list[NDArray[np.uint8]]:
    try:
        from skimage import data
    except ImportError:
        raise SourceError(
            "the demo shows scikit-image's photos: run `pip install scikit-image`, as the `demo` extra does"
        ) from None
    return [data.chelsea(), data.coffee(), data.stereo_motorcycle()[0]]
