"""Sources with an end: a file, a folder, a pipe."""

import logging
import math
import threading
import time
from abc import abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path

from streamproc.errors import ArgumentError, SourceError
from streamproc.frames import Descriptor
from streamproc.frames.buffers import packed_length
from streamproc.frames.pool import Pool
from streamproc.sources.base import Capture, Source, SourceOptions
from streamproc.sources.clips import Clip, image_clip, raw_descriptor, raw_frames
from streamproc.sources.locations import IMAGE_SUFFIXES, files_in, media_files
from streamproc.sources.options import retag
from streamproc.sources.pipes import Pipe
from streamproc.sources.timing import DEFAULT_FPS, Pacer, Timeline

log = logging.getLogger(__name__)


class ClipSource(Source):
    """Plays clips one after another, on one timeline. A subclass says which, in `_read`."""

    def __init__(self, options: SourceOptions) -> None:
        self.name, self.live = str(options.uri), options.realtime
        self.fps = options.fps or DEFAULT_FPS
        self._options, self._timeline, self._stop = options, Timeline(), threading.Event()
        self._pool = Pool()  # for headerless frames
        self._unread = self._read()
        self._first: Capture | None = None
        self._warned: set[str] = set()

    @abstractmethod
    def _read(self) -> Generator[Capture, None, None]:
        """Every frame, by way of `_play`. Nothing is opened until the first is asked for."""

    def _play(self, clip: Clip, name: str) -> Generator[Capture, None, None]:
        """A given `fps` replaces the clip's own timing."""
        given = self._options.fps
        self.fps = given or clip.fps or DEFAULT_FPS
        self._timeline.cut(clip.longest_gap)
        with closing(clip.frames):
            while True:
                try:
                    frame = next(clip.frames)
                except StopIteration as end:
                    return self._warn(end.value)
                at = self._timeline.place(None if given else frame.timestamp, self.fps)
                yield Capture(retag(frame, self._options), name, at, time.monotonic())

    def _warn(self, warning: str | None) -> None:
        if warning and warning not in self._warned and not self._stopped():  # once, however many laps
            self._warned.add(warning)
            log.warning("%s", warning)

    def _stopped(self) -> bool:
        return self._stop.is_set()

    def open(self) -> Descriptor | None:
        self._first = next(self._unread, None)
        return self._first.frame.descriptor if self._first else None

    def captures(self, stop: threading.Event) -> Iterator[Capture]:
        self._stop, pacer = stop, Pacer(stop)
        capture = self._start()
        zero = capture.time if capture else 0.0
        while capture:
            if self.live:
                pacer.wait(capture.time)
            if stop.is_set():
                return
            yield Capture(capture.frame, capture.source, capture.time - zero, time.monotonic())
            capture = next(self._unread, None)

    def _start(self) -> Capture | None:
        """The first frame to deliver."""
        first, self._first = self._first, None
        return first or next(self._unread, None)

    def close(self) -> None:
        self._first = None
        self._unread.close()


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except OSError as error:
        raise SourceError(f"cannot read {name}: {error.strerror}") from None
    except ArgumentError as error:
        raise SourceError(f"cannot read {name}: {error}") from None


class FileSource(ClipSource):
    """A video, an image, headerless frames, or a folder of them."""

    def _read(self) -> Generator[Capture, None, None]:
        path = Path(self.name)
        with _reading(path):
            self.files = tuple(self._list(path)) if path.is_dir() else (path,)
        files = list(self.files)
        while files:
            for file in list(files):
                if self._stopped():
                    return
                try:
                    with _reading(file):
                        yield from self._play(self._clip(file), str(file))
                except SourceError as error:
                    if len(self.files) == 1:
                        raise
                    self._warn(f"{error}; skipped it")
                    files.remove(file)
            if files and not self._options.loop:
                return
        raise SourceError(f"none of the {len(self.files)} files in {path} can be read")

    def _list(self, folder: Path) -> list[Path]:
        files = files_in(folder, None) if self._options.raw else media_files(folder)
        if not files:
            raise SourceError(f"the folder {folder} holds no images or videos (subfolders are not searched)")
        if not self._options.loop and all(map(self._is_image, files)):
            self.length = len(files)
        return files

    def _is_image(self, file: Path) -> bool:
        return file.suffix.lower() in IMAGE_SUFFIXES and not self._options.raw

    def _clip(self, file: Path) -> Clip:
        if not (size := file.stat().st_size):
            raise SourceError(f"cannot read {file}: it is empty")
        if raw := self._options.raw:
            descriptor = raw_descriptor(raw)
            frames = raw_frames(lambda: FileIO(file), str(file), descriptor, self._pool)
            clip = Clip(frames, length=size // packed_length(descriptor.format, descriptor.size))
        elif self._is_image(file):
            clip = image_clip(file, upright=self._options.orientation is None)
        else:
            from streamproc.sources.decoding import video_clip

            clip = video_clip(f"file:{file}", str(file))  # a colon in a name is no protocol
        if len(self.files) == 1 and not self._options.loop:
            self.length = clip.length
        return clip


class PipeSource(ClipSource):
    """Stdin or a FIFO, carrying headerless frames or any video that can be read without seeking."""

    once = may_stall = True
    _PATIENCE = 2.0  # seconds that `open` waits for the writer to begin
    _GAIN, _STEADY = 0.05, 0.3  # gaining less than the first in the second, we are level with the writer

    def __init__(self, options: SourceOptions) -> None:
        super().__init__(options)
        self.name = "stdin" if options.uri == "-" else self.name
        self._pipe: Pipe | None = None
        self._opened = math.inf

    def open(self) -> Descriptor | None:
        with _reading(self.name):
            self._pipe = Pipe(str(self._options.uri), self._stopped)
        self._opened = time.monotonic()
        if self._options.raw:
            return retag(raw_descriptor(self._options.raw), self._options)
        return super().open() if self._pipe.ready(self._PATIENCE) else None

    def _read(self) -> Generator[Capture, None, None]:
        assert self._pipe
        pipe = self._pipe
        try:
            with _reading(self.name):
                yield from self._play(self._clip(pipe), self.name)
        except SourceError:
            if self._stopped():  # it was we who cut it short
                return
            if not pipe.received:
                raise SourceError(f"cannot read {self.name}: it is empty") from None
            raise

    def _clip(self, pipe: Pipe) -> Clip:
        if raw := self._options.raw:
            return Clip(raw_frames(lambda: pipe, self.name, raw_descriptor(raw), self._pool))
        from streamproc.sources.decoding import video_clip

        return video_clip(pipe, self.name, {"analyzeduration": "200000"})

    def _start(self) -> Capture | None:
        """If live, skip what has queued up since `open`, for as long as that gains on the clock."""
        capture = super()._start()
        if not self.live or not capture:
            return capture
        least, gained = math.inf, time.monotonic()
        while (now := time.monotonic()) - gained < self._STEADY:
            behind = now - self._opened - capture.time
            if behind < least - self._GAIN:
                least, gained = behind, now
            if behind < self._STEADY or not (following := next(self._unread, None)):
                break
            capture = following
        return capture

    def close(self) -> None:
        super().close()
        if self._pipe:
            self._pipe.close()
