"""Cameras on macOS and Windows, where OpenCV delivers BGR."""

import sys
import time
from typing import Any

import cv2

from streamproc.errors import SourceError
from streamproc.frames import Frame
from streamproc.sources.base import SourceOptions
from streamproc.sources.faults import Lost
from streamproc.sources.live import Link, LiveSource
from streamproc.sources.v4l2.modes import Camera, CameraMode

_MOST_CAMERAS = 16
# OpenCV shows macOS's prompt only from the main thread, where cameras are listed but not captured.
# Even there it fails without waiting for the answer, so a second run is needed either way.
_PERMISSION = "; run `streamproc cameras` to be asked, or see System Settings > Privacy & Security > Camera"


class OpenCVSource(LiveSource):
    """A camera by its number. Every frame is read into the same array."""

    lends = exclusive = True

    def __init__(self, options: SourceOptions, index: int) -> None:
        super().__init__(options)
        self.name, self._index = f"camera {index}", index

    def _connect(self) -> Link:
        camera = cv2.VideoCapture(self._index)
        if not camera.isOpened():
            raise SourceError(
                f"cannot open {self.name}: it is missing or busy, or this program is not allowed to use it"
                f"{_PERMISSION if sys.platform == 'darwin' else ''} (`streamproc demo` needs no camera)"
            )
        size, fps = self._options.size, self._options.fps
        pixels: Any = None
        try:
            if size:
                camera.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
                camera.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
            if fps:
                camera.set(cv2.CAP_PROP_FPS, fps)
            self.fps = _rate(camera)
            while not self._stop.is_set():
                arrived, pixels = camera.read(pixels)
                if not arrived:
                    raise Lost(f"{self.name} has stopped sending frames")
                frame = Frame.from_array(pixels, "bgr")
                if size not in (None, frame.size):
                    raise SourceError(
                        f"{self.name} does not offer that size; its nearest is {frame.descriptor}"
                    )
                yield frame, time.monotonic()
        except cv2.error as error:
            raise Lost(f"cannot capture from {self.name}: {error.err}") from None
        finally:
            camera.release()


def _rate(camera: cv2.VideoCapture) -> float | None:
    fps = camera.get(cv2.CAP_PROP_FPS)
    return fps if fps > 0 else None


def opencv_cameras() -> list[Camera]:
    """The cameras up to the first that does not open, each with its present mode: OpenCV tells no more."""
    cameras = []
    for index in range(_MOST_CAMERAS):
        camera = cv2.VideoCapture(index)
        if not camera.isOpened():
            break
        size = int(camera.get(cv2.CAP_PROP_FRAME_WIDTH)), int(camera.get(cv2.CAP_PROP_FRAME_HEIGHT))
        mode = CameraMode("BGR3", size, (fps,) if (fps := _rate(camera)) else ())
        cameras.append(Camera(index, str(index), f"camera {index}", (mode,)))
        camera.release()
    return cameras
