"""The list of the history folders that a pipeline writes to."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamproc.history.writer import HistoryWriter  # SQLite is loaded only if it is used


class Histories(dict[Path, "HistoryWriter"]):
    """Maps each folder to its writer. One that has closed stays, so that a last clip is still linked."""

    def running(self) -> list["HistoryWriter"]:
        return [writer for writer in list(self.values()) if writer.closed_at == math.inf]

    def keeping(self, stream: str, since: float) -> list["HistoryWriter"]:
        """Return the writers that have stored this stream's events at any `time.monotonic()` since then."""
        return [each for each in list(self.values()) if stream in each.streams and each.closed_at >= since]
