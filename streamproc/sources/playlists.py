"""Fetches an HLS playlist's parts for FFmpeg, which would check no certificate but the first."""

import base64
import io
import re
from collections.abc import Callable
from copy import copy
from urllib.parse import urljoin

import av

from streamproc.errors import SourceError
from streamproc.sources.downloads import Download
from streamproc.sources.faults import Lost
from streamproc.sources.http import HttpClient

_MOST_BYTES = 256 << 20  # the limit for a part that must be held in memory
_LINK = re.compile(r'^[^#\s].*|(?<=URI=")[^"]+', re.MULTILINE)


class PlaylistFetcher:
    """Serves as PyAV's `io_open`. A part that cannot be fetched is given as empty, and `errors` says why."""

    def __init__(self, client: HttpClient, stopped: Callable[[], bool]) -> None:
        self._client, self._stopped = client, stopped
        self.errors: list[SourceError] = []

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> io.IOBase:
        try:
            return self._fetch(url, options)
        except SourceError as error:
            self.errors.append(copy(error))  # without its traceback, which refers to this fetcher
            return io.BytesIO()

    def _fetch(self, url: str, options: dict[str, str]) -> io.IOBase:
        response = self._client.get(url.removeprefix("crypto+"), int(options.get("offset", 0)))
        if url.startswith("crypto+"):
            with response:
                size = int(options.get("end_offset", _MOST_BYTES)) - response.offset
                return self._decrypted(response.peek(size), options["key"], options["iv"])
        if not response.peek(4).startswith(b"#EXT"):
            return Download(self._client, response, self._stopped, self.errors)
        with response:  # FFmpeg cannot see that a playlist was redirected, so its links are made absolute
            text = response.peek(_MOST_BYTES).decode(errors="replace")
        try:
            return io.BytesIO(_LINK.sub(lambda link: urljoin(response.url, link[0].strip()), text).encode())
        except ValueError:
            raise Lost(f"cannot read {self._client.name}: its playlist is damaged") from None

    def _decrypted(self, segment: bytes, key: str, iv: str) -> io.BytesIO:
        url = f"crypto:data:video/mp2t;base64,{base64.b64encode(segment).decode()}"
        try:
            with av.open(url, format="data", container_options={"key": key, "iv": iv}) as plain:
                return io.BytesIO(b"".join(map(bytes, plain.demux())))
        except av.FFmpegError:
            raise Lost(f"cannot read {self._client.name}: a segment cannot be decrypted") from None
