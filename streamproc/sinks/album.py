"""Files that are named after what they show, and a quota that deletes only such files."""

import math
import re
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamproc.errors import SinkError
from streamproc.events import Event, Result
from streamproc.sinks.files import STAMP_PATTERN, claim
from streamproc.sinks.text import UNKNOWN, plain

_RECOUNT_SECONDS = 60.0


def own_names(suffix: str) -> re.Pattern[str]:
    """What `write_new` could have called a file."""
    return re.compile(rf"{STAMP_PATTERN}(\.[\w-]+){{2,3}}{re.escape(suffix)}")


def name_parts(of: Event | Result) -> str:
    """`.STREAM.REGION.LABEL`, with no region for the whole picture. A result's label is its top one."""
    if isinstance(of, Result):
        label = of.categories[0].label
    else:
        label = of.kind if of.kind in ("offline", "online") else UNKNOWN if of.state is None else of.state
    return "".join(f".{plain(word)}" for word in (of.stream, of.region, label) if word is not None)


def write_new(folder: Path, of: Event | Result, suffix: str, data: bytes) -> Path:
    """Write all of a new file, or none of it."""
    folder.mkdir(parents=True, exist_ok=True)
    path = claim(folder, "", of.timestamp, name_parts(of) + suffix)
    try:
        path.write_bytes(data)
    except OSError:
        path.unlink()
        raise
    return path


class Album:
    """The files that count against a quota: those directly in its folders, with names that we give."""

    def __init__(self, folders: Sequence[Path], suffixes: Sequence[str], quota_mb: float, what: str) -> None:
        self._folders, self._names = folders, [own_names(suffix) for suffix in suffixes]
        self._quota, self._what = quota_mb * 1e6, what
        self._files: deque[tuple[Path, int]] = deque()  # oldest first
        self._bytes = 0
        self._counted_at = -math.inf

    def count(self) -> None:
        files = []
        for path in (path for folder in self._folders for path in folder.glob("*")):
            with suppress(FileNotFoundError):
                if any(names.fullmatch(path.name) for names in self._names) and path.is_file():
                    files.append((path, path.lstat().st_size))
        self._files = deque(sorted(files, key=lambda file: file[0].name))
        self._bytes, self._counted_at = sum(size for _, size in files), time.monotonic()

    def make_room(self, size: int) -> None:
        """Delete the oldest files until so many more bytes fit."""
        if size > self._quota:
            raise SinkError(f"a {self._what} of {size / 1e6:.2g} MB is larger than the whole of quota_mb")
        if self._bytes + size > self._quota and time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self.count()  # the user may have taken files away
        while self._bytes + size > self._quota:
            path, freed = self._files.popleft()
            self._bytes -= freed
            path.unlink(missing_ok=True)

    def add(self, path: Path) -> None:
        """Count a file that has just been written."""
        self._files.append((path, size := path.stat().st_size))
        self._bytes += size
