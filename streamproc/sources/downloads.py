"""A file on a web server."""

import io
import time
from collections.abc import Callable
from copy import copy
from typing import Any

from streamproc.errors import SourceError
from streamproc.sources.faults import Lost
from streamproc.sources.http import CHUNK, HttpClient, Response

_TRIES = 5  # attempts in a row to resume a dropped download


class Download(io.RawIOBase):
    """A file on a server. It resumes after a dropped connection, and can seek even where the server cannot.

    It starts with `response`. FFmpeg would take an error for the end of the file, so errors go to `errors`.
    """

    def __init__(
        self, client: HttpClient, response: Response, stopped: Callable[[], bool], errors: list[SourceError]
    ) -> None:
        self._client, self._url, self._stopped, self._errors = client, response.asked, stopped, errors
        self._response: Response | None = response
        self._size, self._position, self._received = response.length, response.offset, response.offset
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
                count = self._response_at_position().readinto(buffer)
            except SourceError as error:
                self._hang_up()
                if attempt == _TRIES - 1 or not isinstance(error, Lost) or self._stopped():
                    self._has_failed = True
                    self._errors.append(kept := copy(error))  # without its traceback
                    kept.args = (f"{error}, {self._position:,} bytes into the file",)
                else:
                    time.sleep(attempt / 2)
            else:
                self._position = self._received = self._position + count
                return count
        return 0

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _response_at_position(self) -> Response:
        if not (self._response and 0 <= self._position - self._received < 16 * CHUNK):
            self._hang_up()
            self._response, self._received = self._client.get(self._url, self._position), self._position
        self._response.skip(self._position - self._received)
        return self._response

    def _hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._response = None
