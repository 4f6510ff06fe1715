"""Turns an example's file into model inputs, with the same sources and kernels that live frames use."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from streamproc import host
from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame
from streamproc.ops import Normalize, Operator, Resize, Rgb
from streamproc.ops.base import Array
from streamproc.ops.filling import Filler
from streamproc.sources import Capture, SourceOptions, make_source
from streamproc.teaching.copies import near

log = logging.getLogger(__name__)

MAX_SECONDS, MAX_FRAMES = 300, 24  # of one video: how much is read, and how many examples it gives
THUMBNAIL = 14  # pixels a side

_CANDIDATES = 4 * MAX_FRAMES  # frames held while a video is read

Progress = Callable[[int, int], object]
"""A function that is called with the number of files done, and their total."""

Value = TypeVar("Value")


class Sample(NamedTuple):
    time: float  # seconds into its file
    thumbnail: Array
    tensor: Array


class ExampleReader:
    """Decodes and preprocesses examples. Several threads may call it at once."""

    def __init__(self, preprocess: tuple[Operator, ...], input: Descriptor) -> None:
        self._input, self._fill = input, Filler(preprocess)
        self._shrink = Filler((Resize((THUMBNAIL, THUMBNAIL), "stretch", "area"), Rgb(), Normalize(0, 1)))

    def samples(self, file: Path) -> list[Sample]:
        """A picture gives one sample. A video gives frames from all through it, with no near copies."""
        candidates: list[Sample] = []
        stride = 1
        with closing(captures(SourceOptions(file.absolute()))) as frames:
            for number, capture in enumerate(frames):
                if capture.time > MAX_SECONDS:
                    log.warning("only the first %d seconds of %s are used", MAX_SECONDS, file)
                    break
                if number % stride == 0:
                    candidates.append(self._sample(capture))
                if len(candidates) > _CANDIDATES:  # a video's stated length cannot be trusted
                    candidates, stride = candidates[::2], 2 * stride
        kept = candidates[:1]
        for sample in candidates[1:]:
            if not near(np.stack([each.thumbnail for each in kept]), sample.thumbnail).any():
                kept.append(sample)
        return [kept[round(at)] for at in np.linspace(0, len(kept) - 1, min(MAX_FRAMES, len(kept)))]

    def tensor(self, frame: Frame) -> Array:
        self._fill(frame, None, tensor := np.empty(self._input.shape, self._input.dtype))
        return tensor

    def _sample(self, capture: Capture) -> Sample:
        thumbnail = np.empty((1, THUMBNAIL, THUMBNAIL, 3), np.float32)
        self._shrink(capture.frame, None, thumbnail[0])
        return Sample(capture.time, thumbnail.ravel(), self.tensor(capture.frame))


def captures(options: SourceOptions) -> Generator[Capture, None, None]:
    with closing(make_source(options)) as source:
        source.open()
        yield from (each for each in source.captures(threading.Event()) if isinstance(each, Capture))


def frame_at(file: Path, time: float) -> Frame:
    """A picture, or a video's frame at so many seconds."""
    with closing(captures(SourceOptions(file.absolute()))) as frames:
        for capture in frames:
            if capture.time > time - 1e-3:
                return capture.frame
    raise SourceError(f"{file} has no frame at {time:g} s")


def each_file(
    work: Callable[[Path], Value], files: Sequence[Path], progress: Progress | None
) -> Iterator[Value | SourceError]:
    """What `work` gives for each file, in order, using every core. An unreadable file gives its error."""

    def attempt(file: Path) -> Value | SourceError:
        try:
            return work(file)
        except OSError as error:
            return SourceError(f"cannot read {file}: {error.strerror}")
        except SourceError as error:
            return SourceError(str(error))  # without the traceback, which holds the picture

    workers = ThreadPoolExecutor(min(host.usable_cores(), 8), "teaching")
    try:
        for done, result in enumerate(workers.map(attempt, files), 1):
            if progress:
                progress(done, len(files))
            yield result
    finally:
        workers.shutdown(cancel_futures=True)
