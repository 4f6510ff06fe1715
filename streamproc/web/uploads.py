"""Turns an uploaded picture or video into what a region's model would have been shown."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePath

import numpy as np

from streamproc.analysis.stream_info import StreamInfo
from streamproc.disk import writing
from streamproc.errors import SourceError
from streamproc.events import Rgb
from streamproc.frames import Size
from streamproc.frames.pictures import read_picture
from streamproc.images import shrunk, still
from streamproc.kernels import to_rgb
from streamproc.sources import SourceOptions
from streamproc.sources.locations import VIDEO_SUFFIXES
from streamproc.sources.videos import is_self_contained_video
from streamproc.teaching.copies import near
from streamproc.teaching.reading import MAX_FRAMES, MAX_SECONDS, captures
from streamproc.teaching.unlabelled import look_of
from streamproc.web.region_crops import blanked, scaled_rect

MOST_PIXELS = 60_000_000  # of an upload
LONGEST_SIDE = 1280  # of a stored example


class Upload:
    """Its pictures are upright, and lose their tags, which may say where they were taken."""

    def __init__(self, name: str, data: bytes, stream: StreamInfo, region: str | None) -> None:
        self._stream, self._region = stream, region
        self.is_video = PurePath(name).suffix.lower() in VIDEO_SUFFIXES
        self.was_cropped = False
        if self.is_video:
            self.jpegs = self._varied(_frames(name, data))
        else:
            self.jpegs = [still(self._seen(to_rgb(read_picture(data, name=name, most_pixels=MOST_PIXELS))))]

    def _seen(self, rgb: Rgb) -> Rgb:
        stream, size = self._stream, (rgb.shape[1], rgb.shape[0])
        if self._region not in stream.followed and self._is_whole_frame(size):
            x, y, width, height = scaled_rect(stream, self._region, size)
            rgb = rgb[y : y + height, x : x + width]
            self.was_cropped = (width, height) != size
        return blanked(shrunk(rgb, LONGEST_SIDE), stream, self._region)

    def _is_whole_frame(self, size: Size) -> bool:
        """It is if it has the camera's shape. Where the region has that too, it must be the camera's size."""
        whole, rect = self._stream.size, self._stream.rects.get(self._region or "")
        if not (whole and rect):
            return False
        shapes = whole[0] / whole[1], self._stream.pixel_aspect * whole[0] / whole[1]
        if not any(math.isclose(size[0] / size[1], shape, rel_tol=0.01) for shape in shapes):
            return False
        return size[0] >= whole[0] or not math.isclose(rect.width / rect.height, shapes[0], rel_tol=0.02)

    def _varied(self, frames: Iterator[Rgb]) -> list[bytes]:
        """Choose frames from all through a video, with no near copies."""
        jpegs: list[bytes] = []
        looks: list[np.ndarray] = []
        for seen in map(self._seen, frames):
            look = look_of(seen)
            if not (looks and near(np.stack(looks), look).any()):
                jpegs.append(still(seen))
                looks.append(look)
        return [jpegs[round(at)] for at in np.linspace(0, len(jpegs) - 1, min(MAX_FRAMES, len(jpegs)))]


def _frames(name: str, data: bytes) -> Iterator[Rgb]:
    """Yield a video's frames: ten a second at first, and fewer as it goes on, about a hundred at most."""
    with writing("a temporary file"), tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, f"video{PurePath(name).suffix}")).write_bytes(data)
        if not is_self_contained_video(file):
            raise SourceError(f"{name} is damaged, or not a video")
        due = 0.0
        try:
            with closing(captures(SourceOptions(file))) as found:
                for capture in found:
                    if capture.time > MAX_SECONDS:
                        break
                    if capture.time >= due:
                        due = capture.time + max(0.09, capture.time / 16)
                        yield to_rgb(capture.frame)
        except SourceError as error:
            raise SourceError(str(error).replace(str(file), name)) from None
