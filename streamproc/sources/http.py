"""Requests to a camera or a web server, with redirects, cookies and the login, and their responses.

They go through urllib, because httpx2 refuses the faulty headers and lengths that cameras send. FFmpeg
does not fetch them, because a response must be inspected before we know what it is.
"""

import base64
import io
import re
import socket
import ssl
import string
import threading
import time
import urllib.request as request
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, IncompleteRead, responses
from typing import Any, cast
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

from streamproc.errors import SourceError
from streamproc.sources.faults import LoginNeeded, LoginWrong, Lost, NoVideoThere, ServerBusy
from streamproc.sources.locations import redact
from streamproc.sources.trust import TlsPolicy

PATIENCE = 15.0  # seconds to wait for an answer: a battery camera has to wake up first
# An escape that no password needs, so the user may have meant it as typed.
_NEEDLESS_ESCAPE = re.compile("%(?!2[035F]|3[AF]|40)[0-9A-F]{2}", re.IGNORECASE)
CHUNK = 1 << 16
# A camera says "for ever" with the largest length that it can write, or one that would take too long.
_ENDLESS = {2**bits - less for bits in (31, 32, 63, 64) for less in (0, 1)}
_LONGEST_DOWNLOAD = 600.0  # seconds
_FLV_DURATION = re.compile(rb"duration\0(?!\0{8})")  # a number that is not 0
_MOST_REDIRECTS = 10


class Response(io.RawIOBase):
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
        """Interrupt another thread's read, so that a camera which serves one client is free at once."""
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


class HttpClient:
    """Fetches a URL with its login, and any URL that it leads to."""

    def __init__(self, url: str, tls: TlsPolicy) -> None:
        self.name, self.url, self._parts = redact(url), _without_login(url), urlsplit(url)
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPCookieProcessor(),
            request.UnknownHandler(),
            _Handler(tls),
        ):
            self._opener.add_handler(handler)
            handler.parent = weakref.proxy(self._opener)  # or each would form a cycle with the opener

    def get(self, url: str | None = None, offset: int = 0) -> Response:
        """This raises Lost for a temporary fault, and SourceError for a refused login or certificate."""
        asked = url or self.url
        try:
            url, response = self._follow(asked, {"Range": f"bytes={offset}-"} if offset else {})
        except (OSError, HTTPException, ValueError) as error:
            raise unreadable(self.name, error.reason if isinstance(error, URLError) else error) from None
        if (status := response.status) < 300:
            return Response(response, self.name, asked, url, offset)
        response.close()
        if status in (401, 403) and self._parts.username is not None and not self._may_log_in(url):
            raise SourceError(
                f"{self.name} leads to {redact(url)}, which refused access: "
                "a login is sent only to its own host, and never from https to http"
            )
        if status in (401, 403):
            raise refusal(self.name, self._parts.geturl())
        words = f"{status} {responses.get(status, '')}".strip()  # the server's own words may quote the URL
        is_busy = status >= 500 or status == 429
        kind = ServerBusy if is_busy else NoVideoThere if status in (400, 404) else Lost
        raise kind(f"cannot read {self.name}: it answers {words}")

    def _follow(self, url: str, headers: dict[str, str]) -> tuple[str, HTTPResponse]:
        """Each address gets the login once, since a camera may lock out after a few failures."""
        for _ in range(_MOST_REDIRECTS):
            if not (url := _without_login(url)).startswith(("http://", "https://")):
                raise Lost(f"cannot read {self.name}: it leads to something that is not on the web")
            response = self._opener.open(request.Request(url, headers=headers), timeout=PATIENCE)
            if response.status == 401 and self._parts.username is not None and self._may_log_in(url):
                response.close()
                url, login = self._login(url, response.headers.get_all("WWW-Authenticate", []))
                again = request.Request(url, headers=headers | {"Authorization": login})
                response = self._opener.open(again, timeout=PATIENCE)
            if response.status // 100 != 3 or not (location := response.headers["Location"]):
                return url, response
            response.close()
            url = urljoin(url, quote(location, safe=string.punctuation, encoding="latin-1"))
        raise Lost(f"cannot read {self.name}: it redirects in a circle")

    def _may_log_in(self, url: str) -> bool:
        there = urlsplit(url)
        return there.hostname == self._parts.hostname and there.scheme in ("https", self._parts.scheme)

    def _login(self, url: str, offers: list[str]) -> tuple[str, str]:
        """The URL as it is signed, and the header for a Digest challenge we can meet, or else for Basic."""
        user, password = unquote(self._parts.username or ""), unquote(self._parts.password or "")
        for offer in (offer for offer in offers if offer.lower().startswith("digest ")):
            import httpx2

            with suppress(httpx2.ProtocolError, httpx2.InvalidURL, NotImplementedError, ValueError):
                flow = httpx2.DigestAuth(user, password).auth_flow(httpx2.Request("GET", url))
                challenge = httpx2.Response(401, headers={"WWW-Authenticate": offer}, request=next(flow))
                signed = flow.send(challenge)
                return str(signed.url), signed.headers["Authorization"]
        if any("basic" in offer.lower() for offer in offers):
            return url, f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
        raise SourceError(
            f"{self.name} asks for a login that is neither Basic nor Digest with MD5 or SHA-256"
        )


class _Handler(request.HTTPHandler):
    """Opens http, and https through a TlsPolicy."""

    https_request = request.HTTPHandler.http_request

    def __init__(self, tls: TlsPolicy) -> None:
        super().__init__()
        self._tls = tls

    def https_open(self, asked: request.Request) -> HTTPResponse:
        host = str(urlsplit(asked.full_url).hostname)
        return self.do_open(partial(_SecureConnection, self._tls, host), asked)


class _SecureConnection(HTTPConnection):
    default_port = 443

    def __init__(self, tls: TlsPolicy, server: str, host_or_proxy: str, **keys: Any) -> None:
        super().__init__(host_or_proxy, **keys)
        self._tls, self._server = tls, server

    def connect(self) -> None:
        self.sock = self._tls.connect(self._server, self._dial)

    def _dial(self) -> socket.socket:
        super().connect()
        return cast(socket.socket, self.sock)


def _without_login(url: str) -> str:
    return quote(urlsplit(url)._replace(netloc=host_of(url)).geturl(), safe=string.punctuation)


def refusal(name: str, url: str) -> SourceError:
    if "@" not in url:
        return LoginNeeded(f"{name} refused access: it needs a login")
    password = urlsplit(url).password or ""
    hint = "; a % in a password is written %25" if _NEEDLESS_ESCAPE.search(password) else ""
    return LoginWrong(f"{name} refused access: the user name or password is wrong{hint}")


def host_of(url: str) -> str:
    """The host and port, as they are written."""
    return urlsplit(url).netloc.rpartition("@")[2]


def unreadable(name: str, error: object) -> Lost:
    """The error for a failed request. It quotes only the system's text, since any other may hold the URL."""
    if isinstance(error, TimeoutError):
        cause = f"it has not answered for {PATIENCE:g} s"
    elif isinstance(error, ssl.SSLError) and error.reason:
        cause = f"TLS failed: {error.reason.lower().replace('_', ' ')}"
    elif isinstance(error, OSError):
        cause = error.strerror or "the connection was lost"
    else:
        cause = (
            "the connection was lost" if isinstance(error, IncompleteRead) else "it does not answer in HTTP"
        )
    return Lost(f"cannot read {name}: {cause}")
