"""Files that are named after what they show."""

import os
import re
from collections import deque
from pathlib import Path

from streamproc.analysis.stream_info import StreamInfo
from streamproc.disk import STAMP_PATTERN
from streamproc.events import Event, Result
from streamproc.names import plain
from streamproc.text import UNKNOWN

_POSITION_PATTERN = r"\d+h\d\dm\d\ds\d{3}"


def own_names(suffix: str) -> re.Pattern[str]:
    """The names that we give to files with this suffix."""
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
