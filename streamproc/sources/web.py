"""HTTP, read here rather than by FFmpeg, so that an answer can be looked at before deciding what it is."""

import io
import re
import socket
import ssl
import string
import threading
import time
import urllib.request as request
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit

from streamproc.errors import SourceError
from streamproc.sources.live import Lost
from streamproc.sources.locations import redact
from streamproc.sources.logins import authorization

PATIENCE = 15.0  # seconds to wait for an answer: a battery camera has to wake up first
# An escape that no password needs, so the user may have meant it as typed.
_NEEDLESS_ESCAPE = re.compile("%(?!2[035F]|3[AF]|40)[0-9A-F]{2}", re.IGNORECASE)
_CHUNK = 1 << 16
_TRIES = 5  # to take up a download that has dropped, with no progress between them
_LONGEST_DOWNLOAD = (
    600.0  # seconds. A stated length that would take longer is a camera's way to say "for ever"
)


class Site:
    """A URL with its login. `trust` checks certificates; with None, any is taken."""

    def __init__(self, url: str, trust: ssl.SSLContext | None) -> None:
        self.name, self._parts = redact(url), urlsplit(url)
        self.url = _without_login(url)
        if not trust:
            trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
        self._opener = request.build_opener(
            request.HTTPSHandler(context=trust), request.HTTPCookieProcessor()
        )

    def get(self, url: str | None = None, offset: int = 0) -> "Answer":
        """It raises Lost for what may pass, and SourceError for a refused login or certificate."""
        if url and not url.startswith(("http://", "https://")):
            raise Lost(f"cannot read {self.name}: its playlist names something that is not on the web")
        try:
            return Answer(self._open(_without_login(url or self.url), offset), self.name)
        except HTTPError as error:
            if error.fp:
                error.close()
            if error.code in (401, 403):
                raise refusal(self.name, self._parts.geturl()) from None
            raise Lost(f"cannot read {self.name}: it answers {error.code} {error.reason}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise SourceError(
                    f"{self.name} has a certificate that is not trusted: {cause.verify_message}"
                ) from None
            raise Lost(f"cannot read {self.name}: {_in_words(cause)}") from None

    def _open(self, url: str, offset: int) -> HTTPResponse:
        """The login is tried once, since a camera may lock out after a few failures, and on its own host."""
        headers, parts = {"Range": f"bytes={offset}-"} if offset else {}, self._parts
        try:
            response: HTTPResponse = self._opener.open(
                request.Request(url, headers=headers), timeout=PATIENCE
            )
        except HTTPError as error:
            again = request.Request(error.url, headers=headers)
            if error.code != 401 or parts.username is None or urlsplit(error.url).hostname != parts.hostname:
                raise
            offers = error.headers.get_all("WWW-Authenticate", [])
            login = authorization(
                offers, unquote(parts.username), unquote(parts.password or ""), again.selector
            )
            error.close()
            if not login:
                raise SourceError(f"{self.name} asks for a login that is neither Basic nor Digest") from None
            again.add_unredirected_header("Authorization", login)
            response = self._opener.open(again, timeout=PATIENCE)
        return response


class Answer(io.RawIOBase):
    """A response's body, whose beginning can be looked at without using it up."""

    def __init__(self, response: HTTPResponse, name: str) -> None:
        self._response, self._name = response, name
        self._ahead = bytearray()
        self.kind, self.length = response.headers.get_content_type(), response.length
        self.partial = response.status == 206
        if self.kind.startswith("multipart/"):
            response.length = None  # a camera that states one does not mean it

    def readable(self) -> bool:
        return True

    def peek(self, count: int) -> bytes:
        while len(self._ahead) < count and (more := self._receive(_CHUNK)):
            self._ahead += more
        return bytes(self._ahead[:count])

    def readinto(self, buffer: Any) -> int:
        self._ahead += b"" if self._ahead else self._receive(len(buffer))
        count = min(len(buffer), len(self._ahead))
        buffer[:count] = self._ahead[:count]
        del self._ahead[:count]
        return count

    def chunks(self, stop: threading.Event) -> Iterator[bytes]:
        while not stop.is_set() and (chunk := self.read(_CHUNK)):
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
            except Lost:  # a download that has dropped
                break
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
            raise Lost(f"cannot read {self._name}: {_in_words(error)}") from None
        if not data and self._response.length:
            raise Lost(f"cannot read {self._name}: the connection was lost")
        return data


class Download(io.RawIOBase):
    """A file on a server. It takes up a dropped connection, and can seek even where the server cannot."""

    def __init__(self, site: Site, stopped: Callable[[], bool]) -> None:
        self._site, self._stopped = site, stopped
        self._answer: Answer | None = site.get()
        self._size, self._position, self._received = self._answer.length, 0, 0
        self.error: SourceError | None = None  # FFmpeg would take it for the end of the file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END and self._size is None:
            while self.read(_CHUNK):
                pass
            self._size = self._position
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        for attempt in range(_TRIES):
            if self.error or (self._size is not None and self._position >= self._size):
                return 0
            try:
                count = self._answer_at_position().readinto(buffer)
            except SourceError as error:
                self._hang_up()
                if attempt == _TRIES - 1 or not isinstance(error, Lost) or self._stopped():
                    self.error = SourceError(f"{error}, {self._position:,} bytes into the file")
                else:
                    time.sleep(attempt / 2)
            else:
                self._position = self._received = self._position + count
                return count
        return 0

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _answer_at_position(self) -> Answer:
        if not (self._answer and 0 <= self._position - self._received < 16 * _CHUNK):
            self._hang_up()
            self._answer = self._site.get(offset=self._position)
            self._received = self._position if self._answer.partial else 0
        while (short := self._position - self._received) and (
            passed := self._answer.read(min(short, _CHUNK))
        ):
            self._received += len(passed)
        return self._answer

    def _hang_up(self) -> None:
        if self._answer:
            self._answer.close()
        self._answer = None


def refusal(name: str, url: str) -> SourceError:
    password = urlsplit(url).password or ""
    hint = "; a % in a password is written %25" if _NEEDLESS_ESCAPE.search(password) else ""
    problem = f"the user name or password is wrong{hint}" if "@" in url else "it needs a login"
    return SourceError(f"{name} refused access: {problem}")


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return quote(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), safe=string.punctuation)


def _in_words(error: object) -> str:
    """Never the error's own text, unless it is the system's: that may quote the URL."""
    if isinstance(error, TimeoutError):
        return f"it has not answered for {PATIENCE:g} s"
    if isinstance(error, OSError):
        return error.strerror or "the connection was lost"
    return "the connection was lost" if "Incomplete" in type(error).__name__ else "it does not answer in HTTP"
