"""Files that are named after what they show, and a quota that deletes only such files."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamproc.disk import STAMP_PATTERN, claim
from streamproc.errors import SinkError
from streamproc.events import Event, Result
from streamproc.sinks.base import StreamInfo
from streamproc.sinks.text import UNKNOWN, plain

_RECOUNT_SECONDS = 60.0
_POSITION_PATTERN = r"\d+h\d\dm\d\ds\d{3}"


def own_names(suffix: str) -> re.Pattern[str]:
    """What `write_new` could have called a file."""
    return re.compile(rf"{STAMP_PATTERN}(_[\w-]+_{_POSITION_PATTERN})?(\.[\w-]+){{2,3}}{re.escape(suffix)}")


def name_parts(of: Event | Result) -> str:
    """`.STREAM.REGION.LABEL`, with no region for the whole picture. A result's label is its top one.

    The label's display name is used if it has one.
    """
    if isinstance(of, Result):
        label = of.categories[0].display_name or of.categories[0].label
    else:
        label = of.kind if of.kind in ("offline", "online") else of.display_name or of.state or UNKNOWN
    return "".join(f".{plain(word)}" for word in (of.stream, of.region, label) if word is not None)


class Origins:
    """Says which file a frame came from, and where in it. The time of processing would not find it again."""

    def __init__(self) -> None:
        # Of each stream that reads a folder: its last two files, and when they began.
        self._starts: dict[str, deque[tuple[str | None, float]]] = {}
        self._folders: set[str] = set()
        self._recorded: set[str] = set()

    @property
    def needs_results(self) -> bool:
        """Whether `of` must be called for every result, to see where each of a folder's files begins."""
        return bool(self._folders)

    def add_stream(self, stream: StreamInfo) -> None:
        self._recorded.discard(stream.name)
        self._folders.discard(stream.name)
        if not stream.live:
            self._recorded.add(stream.name)
            if os.path.isdir(stream.source):  # noqa: PTH112 (pathlib's raises for a name that is too long)
                self._folders.add(stream.name)

    def of(self, frame: Event | Result) -> str:
        """Such as `_garden_0h01m23s450`, or nothing for a live source. Call it in the order of frames."""
        file, time = Path(frame.source or ""), frame.time
        is_named = file.suffix or file.name.startswith("~")  # a file on a server goes by its URL's tag
        if frame.stream not in self._recorded or time is None or not is_named:
            return ""
        if frame.stream in self._folders:
            starts = self._starts.setdefault(frame.stream, deque(maxlen=2))
            late = isinstance(frame, Event) and frame.kind == "leave"  # its file may be over by now
            if not starts or (starts[-1][0] != frame.source and not late):
                starts.append((frame.source, time))
            time -= dict(starts).get(frame.source, time)
        seconds, milliseconds = divmod(round(max(time, 0) * 1000), 1000)
        position = f"{seconds // 3600}h{seconds // 60 % 60:02}m{seconds % 60:02}s{milliseconds:03}"
        return f"_{_shortened(file.stem)}_{position}"


def _shortened(stem: str) -> str:
    """Its last 24 bytes, where cameras put the number or the time. A file's whole name must fit in 255."""
    return plain(stem.encode(errors="replace")[-24:].decode(errors="ignore"))


def write_new(folder: Path, of: Event | Result, suffix: str, data: bytes, origin: str = "") -> Path:
    """Write all of a new file, or none of it."""
    folder.mkdir(parents=True, exist_ok=True)
    path = claim(folder, "", of.timestamp, origin + name_parts(of) + suffix)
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
