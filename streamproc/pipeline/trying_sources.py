"""Takes one picture from a source that is not in the pipeline yet, or says in plain words why it cannot."""

import socket
import threading
from collections.abc import Callable
from copy import copy
from typing import Generic, Literal, NamedTuple, TypeVar

from streamproc.errors import SourceError, in_words
from streamproc.frames import Frame, Size
from streamproc.images import shrunk, still, with_square_pixels
from streamproc.kernels import to_rgb
from streamproc.runtime.reader import Reader
from streamproc.sources import SourceOptions, make_source
from streamproc.sources.base import Capture, Item, Offline, Source
from streamproc.sources.faults import LoginNeeded, LoginWrong, NoVideoThere, Untrusted
from streamproc.sources.locations import url_scheme
from streamproc.sources.makes import origin

CONNECTING_SECONDS = 6.0
PICTURE_SECONDS = 30.0  # a camera that saves bandwidth may be long between key frames
_SETTLING_FRAMES = 10  # a webcam's first frames are dark
_LONGEST_SIDE = 960

Cause = Literal["no answer", "login", "path", "certificate", "other"]
Picture = TypeVar("Picture")


class NoPicture(SourceError):
    def __init__(self, cause: Cause, words: str, fingerprint: str | None = None) -> None:
        super().__init__(words)
        self.cause, self.fingerprint = cause, fingerprint


class Sample(NamedTuple):
    jpeg: bytes
    size: Size  # of the upright frame
    live: bool


def sample(options: SourceOptions) -> Sample:
    """Raise NoPicture if there is none. By then, or by its return, a local camera is free again."""
    source, is_remote = make_source(options), bool(url_scheme(options.uri))
    if is_remote:
        _knock(*origin(str(options.uri))[1:])

    def as_sample(frame: Frame) -> Sample:
        rgb = with_square_pixels(to_rgb(frame), frame.descriptor.upright_pixel_aspect)
        return Sample(still(shrunk(rgb, _LONGEST_SIDE)), frame.descriptor.upright_size, source.live)

    try:
        taken = first_picture(source, as_sample, PICTURE_SECONDS)
    except SourceError as error:
        if is_remote:
            raise _explained(error, source.name) from None
        raise NoPicture("other", f"There is no picture: {error}.") from None
    if taken is None:
        raise NoPicture("no answer", f"No picture came from the camera in {PICTURE_SECONDS:g} seconds.")
    return taken


def first_picture(source: Source, convert: Callable[[Frame], Picture], seconds: float) -> Picture | None:
    """Open a source, convert a frame and close it again. Return None if it stays silent for so long."""
    taker = _Taker(convert, _SETTLING_FRAMES if source.exclusive else 1)
    reader = Reader(source)
    reader.go(taker)
    taker.done.wait(seconds)
    reader.stop()
    reader.thread.join(2.0)
    if taker.picture is None and taker.fault:
        raise taker.fault
    return taker.picture


class _Taker(Generic[Picture]):
    def __init__(self, convert: Callable[[Frame], Picture], frames: int) -> None:
        self._convert, self._left, self.done = convert, frames, threading.Event()
        self.picture: Picture | None = None
        self.fault: SourceError | None = None

    def take(self, reader: Reader, item: Item, seconds_reading: float) -> None:
        if isinstance(item, Capture):
            self.picture, self._left = self._convert(item.frame), self._left - 1
        if isinstance(item, Offline):
            self.fault = item.error or SourceError(item.reason)
        if self.fault or self._left <= 0:
            reader.stop()

    def reader_ended(self, reader: Reader) -> None:
        if (error := reader.error) and not self.fault:
            self.fault = copy(error) if isinstance(error, SourceError) else SourceError(in_words(error))
        elif not reader.stopping.is_set():
            self.fault = SourceError("it holds no picture")
        self.done.set()


def _knock(host: str, port: int) -> None:
    """FFmpeg reports most failures to connect as a mere I/O error, so they are found here."""
    try:
        socket.create_connection((host, port), CONNECTING_SECONDS).close()
    except (socket.gaierror, UnicodeError):
        raise NoPicture(
            "no answer", f"Nothing on the network is called {host}. Check the spelling."
        ) from None
    except ConnectionRefusedError:
        advice = "Check the address, and that streaming is turned on in the camera's settings."
        raise NoPicture(
            "no answer", f"{host} is there, but nothing answers on its port {port}. {advice}"
        ) from None
    except OSError:
        advice = "Check the address, and that the camera is on and on the same network as this computer."
        raise NoPicture("no answer", f"There is no answer from {host}. {advice}") from None


def _explained(error: SourceError, name: str) -> NoPicture:
    """The sources word their errors for a terminal, with flags and keys that the page has no use for."""
    if isinstance(error, Untrusted):
        words = f"The camera's certificate is not trusted: {error.why}."
        return NoPicture("certificate", words, error.fingerprint)
    if isinstance(error, LoginNeeded):
        return NoPicture("login", "The camera asks for a user name and password.")
    if isinstance(error, LoginWrong):
        advice = "Some cameras lock for a while after several wrong tries."
        return NoPicture("login", f"The camera says that the user name or password is wrong. {advice}")
    if isinstance(error, NoVideoThere):
        return NoPicture("path", "The camera answers, but it has no video at that path.")
    cause = str(error).removeprefix(f"cannot read {name}: ").removeprefix(f"{name} ")
    return NoPicture("other", f"The camera answers, but gives no picture: {cause}.")
