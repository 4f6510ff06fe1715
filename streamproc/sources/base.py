"""What the runtime asks of a source."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame, Orientation, PixelFormat, Size

if TYPE_CHECKING:
    from streamproc.sources.ring import PacketRing

LONGEST_INTERVAL = 10.0  # seconds between key frames, beyond which they are too rare to wait for


@dataclass(frozen=True)
class SourceOptions:
    """The `source` key. An option that is None is left to the source."""

    uri: int | str | Path = field(repr=False)  # it may hold a password
    substream: str | None = field(default=None, repr=False)  # and so may this
    size: Size | None = None
    format: PixelFormat | None = None
    fps: float | None = None
    orientation: Orientation | None = None
    matrix: str | None = None
    full_range: bool | None = None
    raw: tuple[Size, PixelFormat] | None = None
    realtime: bool = False
    loop: bool = False
    decode: str = "all"
    start: float | None = None
    end: float | None = None
    recorded: float | None = None  # the Unix time of a recording's beginning
    recursive: bool = False
    verify: bool = True
    ca: Path | None = None
    fingerprint: str | None = None
    sound: bool = False  # whether its packets carry its sound. It is no key: a sink asks for it
    # The options that came from the top level. One that does not suit this kind of source is no error.
    inherited: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def endless(self) -> bool:
        """Whether it is a camera, a stream or a loop."""
        with suppress(OSError):
            if isinstance(self.uri, Path):
                return self.loop or self.uri.is_char_device()
            return self.uri != "-"
        return False  # the source will say why it cannot be read


class Purpose(Enum):
    """Why a main stream's frame is wanted, which says how much work and waiting it is worth."""

    PICTURE = auto()  # as much as decoding every frame
    REGION = auto()  # whatever does not hold results up
    SUBJECT = auto()  # a small share of the stream's frames


class MainMoment(Protocol):
    """A camera's main stream at the time of one frame of its substream."""

    descriptor: Descriptor

    def frame(self, purpose: Purpose) -> Frame | None:
        """Decode it, unless it is missing or would cost too much. Any thread may call this."""


@dataclass(frozen=True)
class Capture:
    """One frame, with where and when it was taken."""

    frame: Frame
    source: str  # the file (each one, in a folder), device, or URL as `redact` shows it
    time: float  # seconds into the stream, from 0; keeps rising across loops and reconnections
    clock: float  # time.monotonic() at capture: latency is measured from here
    main: MainMoment | None = None  # if the frame is a substream's


@dataclass(frozen=True)
class Offline:
    """A live source is lost, and is being retried. The next Capture ends that."""

    reason: str
    error: SourceError | None = None

    @classmethod
    def after(cls, error: Exception) -> "Offline":
        """It keeps a copy, since the error's traceback would keep a driver's buffers mapped."""
        return cls(str(error), copy(error) if isinstance(error, SourceError) else None)


@dataclass(frozen=True)
class Undecoded:
    """This many frames were skipped before the next Capture. They still use up frame numbers."""

    count: int


Item = Capture | Offline | Undecoded


class Priority(IntEnum):
    """Which packets are decoded first when cores are short."""

    FIRST = 0  # a key frame, or a frame that a sink shows: these never wait for the model
    CHANGED = 1
    STILL = 2


class Turns:
    """How a decoder shares the machine with others. This one has it to itself."""

    @property
    def crowded(self) -> bool:
        """Whether so many changed scenes are waiting that there is no time for frames of the past."""
        return False

    def turn(self, priority: Priority) -> AbstractContextManager[None]:
        """Wait until one packet may be decoded."""
        return nullcontext()

    def count(self, skipped: int) -> None:
        """Note a packet, and how many before it were skipped for lack of time."""


@dataclass
class Demand:
    """What a stream needs of its source, so that a decoder can skip the rest. The default is every frame.

    The stream keeps it up to date, on the reader's thread, as each frame arrives.
    """

    decode: str = "all"  # the source's option
    retimed: bool = False  # whether `fps` replaces a file's timestamps
    skip: float = 0.0  # seconds from the last frame to the file's `start`
    rest: float = 0.0  # seconds after the last frame in which none will be classified
    step: float = 0.0  # seconds that may lie between a substream's frames, while only states are needed
    still: bool = False  # whether the scene has not changed for a while
    lossless: bool = False  # whether it would rather be late than miss a frame
    smallest: Size | None = None  # the size that frames may be shrunk to, if any
    crops: bool = True  # whether a model may ask for the main stream's frame, beside a substream's
    watched: Callable[[], bool] = lambda: False  # whether a sink shows or records every frame just now
    busy: Callable[[], bool] = lambda: False  # whether a fresh frame is already waiting for the model
    differs: Callable[[Frame], bool] = lambda frame: True  # from the frame last classified
    changed: bool = True  # whether the next frame counts as a change of scene
    catching_up: bool = False  # set by the source, while it gives frames from the recent past
    turns: Turns = field(default_factory=Turns)

    def turn(self, *, key: bool) -> AbstractContextManager[None]:
        """Wait for a turn at decoding one packet."""
        other = Priority.STILL if self.still else Priority.CHANGED
        return self.turns.turn(Priority.FIRST if key or self.watched() else other)

    def shows_change(self, frame: Frame) -> bool:
        """Ask `differs` about a key frame, and note the answer."""
        self.changed = self.differs(frame)
        self.still = not self.changed
        return self.changed


@dataclass(eq=False)
class Trouble:
    """What a source lacks just now, although it is online. Any thread may read it."""

    text: str | None = None


class Source(ABC):
    """A source of frames. Its constructor does no I/O, and its attributes are valid after `open`."""

    name: str  # for messages and results. It holds no secret, and differs between cameras
    live: bool = False  # it keeps its own pace, so it must never be made to wait
    lends: bool = False  # a frame is valid only until the next is asked for
    once: bool = False  # what it has read cannot be read again, as from a pipe
    exclusive: bool = False  # it cannot be opened a second time until it is closed, as a USB camera
    may_stall: bool = False  # `open` waits for a sender, so other streams start without it
    patient: bool = False  # set before `open`: a camera that cannot be opened is retried, not an error
    fps: float | None = None  # nominal
    length: int | None = None  # the frames that it expects to give
    recorded: float | None = None  # the Unix time at which its stream time is 0, if the user has said
    files: tuple[Path, ...] = ()  # what it reads, and no output may overwrite
    ring: "PacketRing | None" = None  # its latest packets, once it has given a frame of encoded video
    substream: Descriptor | None = None  # of its frames, while it gives a substream's
    trouble: Trouble | None = None  # if it is a kind of source that can have any

    @cached_property
    def demand(self) -> Demand:
        return Demand()

    @abstractmethod
    def open(self) -> Descriptor | None:
        """Describe the first frame, or raise SourceError. None means a stream that is not up yet."""

    @abstractmethod
    def captures(self, stop: threading.Event) -> Iterator[Item]:
        """Yield frames until the end or until `stop` is set. Their size and format may change.

        This is called once, on the capture thread, possibly many seconds after `open`.
        """

    def close(self) -> None:  # noqa: B027
        """Release everything. This is never called during a read, and may be called twice."""
