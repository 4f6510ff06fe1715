"""Fetches an HLS playlist's parts for FFmpeg, which would check no certificate but the first."""

import base64
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urljoin

import av

from streamproc.errors import SourceError
from streamproc.sources.downloads import Download
from streamproc.sources.live import Lost
from streamproc.sources.site import Site

_MOST_BYTES = 256 << 20  # of a part that must be held whole
_LINK = re.compile(r'^[^#\s].*|(?<=URI=")[^"]+', re.MULTILINE)


class PlaylistFetcher:
    """It is PyAV's `io_open`. A part that cannot be fetched is given as empty, and `error` says why."""

    def __init__(self, site: Site, stopped: Callable[[], bool]) -> None:
        self._site, self._stopped = site, stopped
        self.error: SourceError | None = None

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> io.IOBase:
        try:
            return self._fetch(url, options)
        except SourceError as error:
            self.error = error
            return io.BytesIO()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """If the playlist ends or fails after a part was missing, that is the cause."""
        try:
            yield
        except (av.FFmpegError, SourceError):
            if not self.error:
                raise
        if self.error:
            raise self.error from None

    def _fetch(self, url: str, options: dict[str, str]) -> io.IOBase:
        answer = self._site.get(url.removeprefix("crypto+"), int(options.get("offset", 0)))
        if url.startswith("crypto+"):
            with answer:
                size = int(options.get("end_offset", _MOST_BYTES)) - answer.offset
                return self._decrypted(answer.peek(size), options["key"], options["iv"])
        if not answer.peek(4).startswith(b"#EXT"):
            return Download(self._site, answer, self._stopped, partial(setattr, self, "error"))
        with answer:  # FFmpeg cannot see that a playlist was redirected, so its links are made absolute
            text = answer.peek(_MOST_BYTES).decode(errors="replace")
        try:
            return io.BytesIO(_LINK.sub(lambda link: urljoin(answer.url, link[0].strip()), text).encode())
        except ValueError:
            raise Lost(f"cannot read {self._site.name}: its playlist is damaged") from None

    def _decrypted(self, segment: bytes, key: str, iv: str) -> io.BytesIO:
        url = f"crypto:data:video/mp2t;base64,{base64.b64encode(segment).decode()}"
        try:
            with av.open(url, format="data", container_options={"key": key, "iv": iv}) as plain:
                return io.BytesIO(b"".join(map(bytes, plain.demux())))
        except av.FFmpegError:
            raise Lost(f"cannot read {self._site.name}: a segment cannot be decrypted") from None
