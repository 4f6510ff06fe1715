"""Who may look, and who may write."""

import hashlib
import hmac
import ipaddress

from aiohttp import web

_COOKIE_SECONDS = 365 * 86400


def is_loopback(host: str) -> bool:
    """Whether this name or address can only mean this machine.

    >>> [is_loopback(host) for host in ("LocalHost", "::1", "127.0.0.2", "0.0.0.0", "127.0.0.1.example")]
    [True, True, True, False, False]
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_same_origin(request: web.Request) -> bool:
    """Whether it comes from this server's own page, or from a program that is no browser.

    Browsers send Sec-Fetch-Site over HTTPS and on loopback, and it holds behind a proxy that changes Host.
    Elsewhere they send Origin with every POST.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    origin = request.headers.get("Origin")
    return origin is None or origin.partition("://")[2].lower() == request.host.lower()


class Access:
    """The rules of one server. A token comes as a bearer token, as `?token=`, or as a sign-in's cookie."""

    def __init__(self, host: str, port: int, token: str | None) -> None:
        self._local = is_loopback(host)
        self._digest = _digest(token) if token else None
        self._cookie = f"streamproc-{port}"  # cookies are shared between a host's ports

    @property
    def has_token(self) -> bool:
        return self._digest is not None

    def knows_host(self, request: web.Request) -> bool:
        """On loopback, another Host means a web site that has pointed its own name at this machine."""
        host = request.headers.get("Host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return not self._local or is_loopback(name)

    def admits(self, request: web.Request) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        return (
            self.accepts(bearer if scheme.lower() == "bearer" else "")
            or self.accepts(request.query.get("token", ""))
            or self._matches(request.cookies.get(self._cookie, ""))
        )

    def accepts(self, token: str) -> bool:
        return self._matches(_digest(token))

    def remember(self, response: web.StreamResponse) -> None:
        """Let this browser in from now on, with no token in its address bar."""
        if self._digest:
            response.set_cookie(
                self._cookie, self._digest, max_age=_COOKIE_SECONDS, httponly=True, samesite="Lax"
            )

    def forget(self, response: web.StreamResponse) -> None:
        response.del_cookie(self._cookie)

    def _matches(self, digest: str) -> bool:
        return self._digest is None or (digest.isascii() and hmac.compare_digest(digest, self._digest))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()
