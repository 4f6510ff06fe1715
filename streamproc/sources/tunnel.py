"""Carries FFmpeg's connection to a pinned camera, because FFmpeg cannot check a fingerprint itself."""

import selectors
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import av

from streamproc.errors import SourceError
from streamproc.sources.trust import Trust
from streamproc.sources.web import PATIENCE, host_of, unreadable

_POLL = 0.2  # seconds between looks at whether FFmpeg is done


def connect(url: str, trust: Trust, patience: float = PATIENCE) -> ssl.SSLSocket:
    """A TLS connection to an rtsps or rtmps server."""
    parts = urlsplit(url)
    place = str(parts.hostname), parts.port or (322 if parts.scheme == "rtsps" else 443)
    return trust.connect(place[0], lambda: socket.create_connection(place, patience))


@contextmanager
def tunnel(url: str, name: str, trust: Trust) -> Iterator[str]:
    """The URL of a port on loopback, at which FFmpeg speaks plainly. What it says goes on over our TLS."""
    parts, done = urlsplit(url), threading.Event()
    listener, failures = socket.create_server(("127.0.0.1", 0)), list[SourceError]()
    scheme, here = parts.scheme.removesuffix("s"), f"127.0.0.1:{listener.getsockname()[1]}"
    login = parts.netloc.removesuffix(host_of(url))
    redirect = f"{parts.scheme}://{host_of(url)}/".encode(), f"{scheme}://{here}/".encode()

    def serve() -> None:
        with listener:
            listener.settimeout(_POLL)
            while not done.is_set():
                with suppress(OSError), listener.accept()[0] as near:
                    try:
                        far = connect(url, trust)
                    except (SourceError, OSError) as error:
                        failures.append(error if isinstance(error, SourceError) else unreadable(name, error))
                    else:
                        with far:
                            _carry(near, far, redirect, done)

    threading.Thread(target=serve, name="tunnel", daemon=True).start()
    try:
        yield scheme + url.removeprefix(parts.scheme).replace(parts.netloc, login + here, 1)
    except av.FFmpegError:
        if failures:  # FFmpeg saw only that we hung up
            raise failures[-1] from None
        raise
    finally:
        done.set()


def _carry(
    near: socket.socket, far: ssl.SSLSocket, redirect: tuple[bytes, bytes], done: threading.Event
) -> None:
    """Until either end hangs up. One thread does both directions, since a TLS socket cannot be shared."""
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
