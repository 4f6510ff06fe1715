"""An HTTP answer, read here rather than by FFmpeg, so that it can be looked at before deciding what it is."""

import io
import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import urlsplit

from streamproc.errors import SourceError
from streamproc.sources.live import Lost

PATIENCE = 15.0  # seconds to wait for an answer: a battery camera has to wake up first
# An escape that no password needs, so the user may have meant it as typed.
_NEEDLESS_ESCAPE = re.compile("%(?!2[035F]|3[AF]|40)[0-9A-F]{2}", re.IGNORECASE)
CHUNK = 1 << 16
# A camera says "for ever" with the largest length that it can write, or one that would take too long.
_ENDLESS = {2**bits - less for bits in (31, 32, 63, 64) for less in (0, 1)}
_LONGEST_DOWNLOAD = 600.0  # seconds
_FLV_DURATION = re.compile(rb"duration\0(?!\0{8})")  # a number that is not 0


class Answer(io.RawIOBase):
    """A response's body from `offset` on, whose beginning can be looked at without using it up.

    `url` is where any redirects from `asked` have led.
    """

    def __init__(self, response: HTTPResponse, name: str, asked: str, url: str, offset: int) -> None:
        self._response, self._name, self._ahead = response, name, bytearray()
        self.asked, self.url, self.offset = asked, url, offset
        self.kind = response.headers.get_content_type()
        if self.kind.startswith("multipart/") or response.length in _ENDLESS:
            response.length = None  # a camera that states one does not mean it
        start = offset if response.status == 206 else 0
        self.length = None if response.length is None else start + response.length  # of the whole
        self.skip(offset - start)

    def readable(self) -> bool:
        return True

    def peek(self, count: int) -> bytes:
        while len(self._ahead) < count and (more := self._receive(CHUNK)):
            self._ahead += more
        return bytes(self._ahead[:count])

    def readinto(self, buffer: Any) -> int:
        self._ahead += b"" if self._ahead else self._receive(len(buffer))
        count = min(len(buffer), len(self._ahead))
        buffer[:count] = self._ahead[:count]
        del self._ahead[:count]
        return count

    def skip(self, count: int) -> None:
        while count and (passed := self.read(min(count, CHUNK))):
            count -= len(passed)

    def chunks(self, stop: threading.Event) -> Iterator[bytes]:
        while not stop.is_set() and (chunk := self.read(CHUNK)):
            yield chunk

    def is_stored(self) -> bool:
        """Whether it is a file on the server. Some cameras state a length too, so that is not enough."""
        headers = self._response.headers
        # Only a fragmented MP4 can be live.
        if self.peek(8)[4:] == b"ftyp" and b"mvex" not in self.peek(2048):
            return True
        if (
            not self.length
            or "ETag" in headers
            or "Last-Modified" in headers
            or headers["Accept-Ranges"] == "bytes"
        ):
            return bool(self.length)
        began = time.monotonic()
        while time.monotonic() - began < 1 and len(self._ahead) < min(self.length, 32 << 20):
            before = len(self._ahead)
            try:
                if len(self.peek(before + 1)) == before:
                    return True
            except Lost:  # a download that has dropped, or a stream
                break
        if self._ahead.startswith(b"FLV") and len(self._ahead) < self.length:
            return bool(_FLV_DURATION.search(self._ahead[:2048]))
        return (time.monotonic() - began) * self.length <= _LONGEST_DOWNLOAD * len(self._ahead)

    def hang_up(self) -> None:
        """From another thread, during a read. A camera that serves one client is then free at once."""
        with (
            suppress(OSError, AttributeError, ValueError),  # it is closed already
            socket.fromfd(self._response.fileno(), socket.AF_INET, socket.SOCK_STREAM) as link,
        ):
            link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._response.close()
        super().close()

    def _receive(self, most: int) -> bytes:
        try:
            data = self._response.read1(most)
        except (OSError, HTTPException, ValueError) as error:
            raise unreadable(self._name, error) from None
        if not data and self._response.length:
            raise Lost(f"cannot read {self._name}: the connection was lost")
        return data


def refusal(name: str, url: str) -> SourceError:
    password = urlsplit(url).password or ""
    hint = "; a % in a password is written %25" if _NEEDLESS_ESCAPE.search(password) else ""
    problem = f"the user name or password is wrong{hint}" if "@" in url else "it needs a login"
    return SourceError(f"{name} refused access: {problem}")


def host_of(url: str) -> str:
    """The host and port, as they are written."""
    return urlsplit(url).netloc.rpartition("@")[2]


def unreadable(name: str, error: object) -> Lost:
    """It never has the error's own text, unless that is the system's, because the text may quote the URL."""
    if isinstance(error, TimeoutError):
        cause = f"it has not answered for {PATIENCE:g} s"
    elif isinstance(error, ssl.SSLError) and error.reason:
        cause = f"TLS failed: {error.reason.lower().replace('_', ' ')}"
    elif isinstance(error, OSError):
        cause = error.strerror or "the connection was lost"
    else:
        cause = (
            "the connection was lost"
            if "Incomplete" in type(error).__name__
            else "it does not answer in HTTP"
        )
    return Lost(f"cannot read {name}: {cause}")
