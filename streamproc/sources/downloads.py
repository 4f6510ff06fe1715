"""A file on a web server."""

import io
import time
from collections.abc import Callable
from typing import Any

from streamproc.errors import SourceError
from streamproc.sources.live import Lost
from streamproc.sources.site import Site
from streamproc.sources.web import CHUNK, Answer

_TRIES = 5  # to take up a download that has dropped, with no progress between them


class Download(io.RawIOBase):
    """A file on a server. It takes up a dropped connection, and can seek even where the server cannot.

    It starts with `answer`. FFmpeg would take an error for the end of the file, so `failed` is given it.
    """

    def __init__(
        self, site: Site, answer: Answer, stopped: Callable[[], bool], failed: Callable[[SourceError], None]
    ) -> None:
        self._site, self._url, self._stopped, self._failed = site, answer.asked, stopped, failed
        self._answer: Answer | None = answer
        self._size, self._position, self._received = answer.length, answer.offset, answer.offset
        self._has_failed = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END and self._size is None:
            while self.read(CHUNK):
                pass
            self._size = self._position
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        for attempt in range(_TRIES):
            if self._has_failed or (self._size is not None and self._position >= self._size):
                return 0
            try:
                count = self._answer_at_position().readinto(buffer)
            except SourceError as error:
                self._hang_up()
                if attempt == _TRIES - 1 or not isinstance(error, Lost) or self._stopped():
                    self._has_failed = True
                    self._failed(type(error)(f"{error}, {self._position:,} bytes into the file"))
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
        if not (self._answer and 0 <= self._position - self._received < 16 * CHUNK):
            self._hang_up()
            self._answer, self._received = self._site.get(self._url, self._position), self._position
        self._answer.skip(self._position - self._received)
        return self._answer

    def _hang_up(self) -> None:
        if self._answer:
            self._answer.close()
        self._answer = None
