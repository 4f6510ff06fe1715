"""Requests to a camera or a web server: redirects, cookies and the login.

They go through urllib, because httpx2 refuses the faulty headers and lengths that cameras send.
"""

import base64
import socket
import string
import urllib.request as request
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, responses
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, unquote, urljoin, urlsplit

from streamproc.errors import SourceError
from streamproc.sources.live import Lost
from streamproc.sources.locations import redact
from streamproc.sources.trust import Trust
from streamproc.sources.web import PATIENCE, Answer, host_of, refusal, unreadable

_MOST_REDIRECTS = 10


class Busy(Lost):
    """The server answers, but says that it cannot serve us just now."""


class Site:
    """A URL with its login, and whatever it leads to."""

    def __init__(self, url: str, trust: Trust) -> None:
        self.name, self.url, self._parts = redact(url), _without_login(url), urlsplit(url)
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPCookieProcessor(),
            request.UnknownHandler(),
            _Handler(trust),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str | None = None, offset: int = 0) -> Answer:
        """It raises Lost for what may pass, and SourceError for a refused login or certificate."""
        asked = url or self.url
        try:
            url, response = self._follow(asked, {"Range": f"bytes={offset}-"} if offset else {})
        except (OSError, HTTPException, ValueError) as error:
            raise unreadable(self.name, error.reason if isinstance(error, URLError) else error) from None
        if (status := response.status) < 300:
            return Answer(response, self.name, asked, url, offset)
        response.close()
        if status in (401, 403) and self._parts.username is not None and not self._may_log_in(url):
            raise SourceError(
                f"{self.name} leads to {redact(url)}, which refused access: "
                "a login is sent only to its own host, and never from https to http"
            )
        if status in (401, 403):
            raise refusal(self.name, self._parts.geturl())
        words = f"{status} {responses.get(status, '')}".strip()  # the server's own words may quote the URL
        raise (Busy if status >= 500 or status == 429 else Lost)(
            f"cannot read {self.name}: it answers {words}"
        )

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
    """Opens http, and https through a Trust."""

    https_request = request.HTTPHandler.http_request

    def __init__(self, trust: Trust) -> None:
        super().__init__()
        self._trust = trust

    def https_open(self, asked: request.Request) -> HTTPResponse:
        host = str(urlsplit(asked.full_url).hostname)
        return self.do_open(partial(_SecureConnection, self._trust, host), asked)


class _SecureConnection(HTTPConnection):
    default_port = 443

    def __init__(self, trust: Trust, server: str, host_or_proxy: str, **keys: Any) -> None:
        super().__init__(host_or_proxy, **keys)
        self._trust, self._server = trust, server

    def connect(self) -> None:
        self.sock = self._trust.connect(self._server, self._dial)

    def _dial(self) -> socket.socket:
        super().connect()
        link: socket.socket = self.sock
        return link


def _without_login(url: str) -> str:
    return quote(urlsplit(url)._replace(netloc=host_of(url)).geturl(), safe=string.punctuation)
