"""Carries FFmpeg's connection to a pinned camera, because FFmpeg cannot check a fingerprint itself."""

import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from urllib.parse import urlsplit

from streamproc.errors import SourceError
from streamproc.sources.http import PATIENCE, host_of, unreadable
from streamproc.sources.trust import TlsPolicy

_POLL = 0.2  # seconds between checks of whether FFmpeg is done


def connect(url: str, tls: TlsPolicy, patience: float = PATIENCE) -> ssl.SSLSocket:
    """A TLS connection to an rtsps or rtmps server."""
    parts = urlsplit(url)
    place = str(parts.hostname), parts.port or (322 if parts.scheme == "rtsps" else 443)
    return tls.connect(place[0], lambda: socket.create_connection(place, patience))


@contextmanager
def tunnel(url: str, name: str, tls: TlsPolicy, errors: list[SourceError]) -> Iterator[str]:
    """Give FFmpeg a plain URL on loopback, and forward it over TLS. Failed connections go to `errors`."""
    parts, done, listener = urlsplit(url), threading.Event(), socket.create_server(("127.0.0.1", 0))
    scheme, here = parts.scheme.removesuffix("s"), f"127.0.0.1:{listener.getsockname()[1]}"
    login = parts.netloc.removesuffix(host_of(url))
    redirect = f"{parts.scheme}://{host_of(url)}/".encode(), f"{scheme}://{here}/".encode()

    def serve() -> None:
        with listener:
            listener.settimeout(_POLL)
            while not done.is_set():
                with suppress(OSError), listener.accept()[0] as near:
                    try:
                        far = connect(url, tls)
                    except (SourceError, OSError) as error:
                        errors.append(
                            copy(error) if isinstance(error, SourceError) else unreadable(name, error)
                        )
                    else:
                        with far:
                            _carry(near, far, redirect, done)

    threading.Thread(target=serve, name="tunnel", daemon=True).start()
    try:
        yield scheme + url.removeprefix(parts.scheme).replace(parts.netloc, login + here, 1)
    finally:
        done.set()


def _carry(
    near: socket.socket, far: ssl.SSLSocket, redirect: tuple[bytes, bytes], done: threading.Event
) -> None:
    """Forward data until either end hangs up. One thread does both ways: a TLS socket cannot be shared."""
    with selectors.DefaultSelector() as selector:
        selector.register(near, selectors.EVENT_READ, (near, far))
        selector.register(far, selectors.EVENT_READ, (far, near))
        while not done.is_set():
            for key, _ in selector.select(_POLL):
                sender, receiver = key.data
                sender.settimeout(0)
                receiver.settimeout(PATIENCE)
                with suppress(ssl.SSLWantReadError):  # only part of a record has come
                    if not (data := sender.recv(1 << 16)):  # more than a record, so TLS holds nothing back
                        return
                    receiver.sendall(data.replace(*redirect) if data.startswith(b"RTSP/1.0 3") else data)
