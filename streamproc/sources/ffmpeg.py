"""What FFmpeg is told of a URL, and why it cannot read one."""

import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import av

from streamproc.errors import ArgumentError, ConfigError, SourceError
from streamproc.sources.base import SourceOptions
from streamproc.sources.live import Lost
from streamproc.sources.web import PATIENCE, refusal


def trust_for(options: SourceOptions) -> ssl.SSLContext | None:
    """What checks the server's certificate, if the user has asked for that."""
    try:
        return ssl.create_default_context(cafile=options.ca) if options.verify or options.ca else None
    except OSError as error:
        cause = "expected a PEM file" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"cannot use the ca {options.ca}: {cause}") from None


def ffmpeg_options(url: str, options: SourceOptions) -> dict[str, str]:
    """Timeouts are the sockets' own. PyAV's would take the GIL for every packet, even during exit."""
    # It must fit in 31 bits.
    microseconds = str(round(min(max(PATIENCE, 3 / (options.fps or 1)), 2000) * 1e6))
    chosen = {"rw_timeout": microseconds, "analyzeduration": "200000", "merge_pmt_versions": "1"}
    if not url.startswith("rtmp"):  # where `timeout` means "listen"
        chosen["timeout"] = microseconds
    if url.startswith("rtsp"):  # the session describes the video, so there is nothing to probe for
        chosen |= {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "probesize": "32"}
    if options.verify or options.ca:  # PyAV's FFmpeg does not know where the system keeps its authorities
        trusted = options.ca or ssl.get_default_verify_paths().cafile
        chosen |= {"tls_verify": "1"} | ({"ca_file": str(trusted)} if trusted else {})
        chosen |= {"http_persistent": "0", "http_multiple": "0"}  # HLS is then fetched through `Site`
    return chosen | {"live_start_index": "-1", "m3u8_hold_counters": "10"}  # HLS: join late, notice stalls


@contextmanager
def explained(url: str, name: str, trust: ssl.SSLContext | None) -> Iterator[None]:
    """FFmpeg's errors in our words. Its own text has the whole URL. Only a refusal is not worth retrying."""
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
        raise Lost(f"cannot read {name}: it answers, but not with video") from None
    except av.FFmpegError as error:
        if trust and (why := _distrust(url, trust)):
            raise SourceError(f"{name} has a certificate that is not trusted: {why}") from None
        raise Lost(f"cannot read {name}: {error.strerror}") from None
    except ArgumentError as error:
        raise Lost(f"cannot read {name}: {error}") from None


def _asks_for_sha256(url: str) -> bool:
    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    if parts.scheme == "rtsp":
        with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 554), 3) as link:
            link.sendall(f"DESCRIBE {bare} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
            offers = re.findall(rb"(?im)^WWW-Authenticate:.*", link.recv(8192))
            return bool(offers) and b"SHA-256" in offers[-1].upper()  # FFmpeg answers the last
    return False


def _distrust(url: str, trust: ssl.SSLContext) -> str | None:
    """FFmpeg reports a bad certificate as a mere I/O error."""
    parts = urlsplit(url)
    try:
        with socket.create_connection(
            (parts.hostname, parts.port or (322 if "rtsp" in parts.scheme else 443)), 3
        ) as link:
            trust.wrap_socket(link, server_hostname=parts.hostname).close()
    except OSError as error:
        return getattr(error, "verify_message", None)
    return None
