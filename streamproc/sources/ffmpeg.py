"""FFmpeg's options for a URL, and clear messages for its errors."""

import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import av

from streamproc.errors import ArgumentError, SourceError
from streamproc.sources.base import SourceOptions
from streamproc.sources.faults import Lost, NoVideoThere
from streamproc.sources.http import PATIENCE, host_of, refusal
from streamproc.sources.trust import TlsPolicy
from streamproc.sources.tunnel import connect


def ffmpeg_options(url: str, options: SourceOptions, tls: TlsPolicy) -> dict[str, str]:
    """Timeouts are the sockets' own. PyAV's would take the GIL for every packet, even during exit."""
    # FFmpeg holds a timeout in 31 bits.
    microseconds = str(round(min(max(PATIENCE, 3 / (options.fps or 1)), 2000) * 1e6))
    chosen = {"rw_timeout": microseconds, "analyzeduration": "200000", "merge_pmt_versions": "1"}
    if not url.startswith("rtmp"):  # where `timeout` means "listen"
        chosen["timeout"] = microseconds
    if url.startswith("rtsp"):  # the session describes the video, so there is nothing to probe for
        media = "video+audio" if options.sound else "video"
        chosen |= {"rtsp_flags": "prefer_tcp", "allowed_media_types": media, "probesize": "32"}
    if url.startswith("rtsps"):  # a tunnel must carry the video too
        chosen["rtsp_transport"] = "tcp"
    if url.startswith("rtmps") and tls.pin:  # the server is told its own address, and not the tunnel's
        chosen["rtmp_tcurl"] = f"rtmps://{host_of(url)}{urlsplit(url).path.rpartition('/')[0]}"
    # PyAV's FFmpeg looks for authorities only in /etc/pki/tls/cert.pem, which Debian lacks.
    if tls.checks and (authorities := options.ca or ssl.get_default_verify_paths().cafile):
        chosen["ca_file"] = str(authorities)
    chosen["tls_verify"] = str(int(tls.checks))
    chosen |= {"http_persistent": "0", "http_multiple": "0"}  # HLS is fetched through `HttpClient`
    return chosen | {"live_start_index": "-1", "m3u8_hold_counters": "10"}  # HLS: join late, notice stalls


@contextmanager
def root_cause(errors: list[SourceError], unless: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Raise the last of `errors`, if there is one. FFmpeg sees a failed read only as an early end."""
    try:
        yield
    except (av.FFmpegError, SourceError):
        if not errors:
            raise
    if errors and not unless():
        raise errors.pop() from None


@contextmanager
def explained(url: str, name: str, tls: TlsPolicy) -> Iterator[None]:
    """Reword FFmpeg's errors, since its own text has the whole URL. Only a refused login is not retried."""
    try:
        yield
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        if "@" in url and _asks_for_sha256(url):
            raise SourceError(
                f"{name} asks for a Digest login with SHA-256, which FFmpeg cannot do: "
                "set the camera's RTSP digest algorithm to MD5"
            ) from None
        raise refusal(name, url) from None
    except av.ProtocolNotFoundError:
        raise SourceError(f"cannot read {name}: this build of PyAV lacks the protocol") from None
    except av.InvalidDataError:
        raise NoVideoThere(f"cannot read {name}: it answers, but not with video") from None
    except (av.HTTPBadRequestError, av.HTTPNotFoundError, av.HTTPOtherClientError) as error:
        raise NoVideoThere(f"cannot read {name}: {error.strerror}") from None
    except av.FFmpegError as error:
        if url.startswith(("rtsps", "rtmps")) and tls.checks and not tls.pin:
            with suppress(OSError):  # FFmpeg reports a bad certificate as a mere I/O error. This says why
                connect(url, tls, 3).close()
        raise Lost(f"cannot read {name}: {error.strerror}") from None
    except ArgumentError as error:
        raise Lost(f"cannot read {name}: {error}") from None


def _asks_for_sha256(url: str) -> bool:
    parts = urlsplit(url)
    bare = parts._replace(netloc=host_of(url)).geturl()
    if parts.scheme == "rtsp":
        with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 554), 3) as link:
            link.sendall(f"DESCRIBE {bare} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            offers = re.findall(rb"(?im)^WWW-Authenticate:.*", link.recv(8192))
            return bool(offers) and b"SHA-256" in offers[-1].upper()  # FFmpeg answers the last
    return False
