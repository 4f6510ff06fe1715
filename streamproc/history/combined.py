"""One history of all the streams, wherever each stream's events are stored."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from streamproc.errors import SinkError
from streamproc.history.database import version_of
from streamproc.history.memory import MemoryHistory
from streamproc.history.store import HistoryReader, HistoryStore, Json, Query, Stretch
from streamproc.history.writer import HistoryWriter


class CombinedHistory:
    """Reads each stream from the first folder that keeps it, or else from `memory`, which its owner fills.

    Every query must name its streams.
    """

    def __init__(self, histories: Mapping[Path, HistoryWriter]) -> None:
        self._histories, self.memory, self.started = histories, MemoryHistory(), time.time()

    def page(self, query: Query, before: tuple[float, str], limit: int) -> list[Json]:
        events = [event for store, part in self._stores(query) for event in store.page(part, before, limit)]
        return sorted(events, key=lambda event: (event["timestamp"], event["id"]), reverse=True)[:limit]

    def stretches(self, query: Query) -> list[Stretch]:
        return [stretch for store, part in self._stores(query) for stretch in store.stretches(part)]

    def event(self, query: Query, id: str) -> Json | None:
        return next(filter(None, (store.event(part, id) for store, part in self._stores(query))), None)

    def has_folder(self, stream: str) -> bool:
        return any(stream in writer.streams for writer in self._writers())

    def trouble(self) -> str | None:
        """Say why new events are not being stored, if they are not."""
        return next(filter(None, (writer.trouble for writer in self._writers())), None)

    def _writers(self) -> list[HistoryWriter]:
        return [writer for writer in list(self._histories.values()) if writer.closed_at == math.inf]

    def _stores(self, query: Query) -> Iterator[tuple[HistoryStore, Query]]:
        left = list(query.stream)
        for writer in self._writers():
            if kept := [name for name in left if name in writer.streams]:
                left = [name for name in left if name not in kept]
                if version_of(writer.path):
                    yield HistoryReader(writer.folder), replace(query, stream=kept)
                elif trouble := writer.trouble:
                    raise SinkError(trouble)
        if left:
            yield self.memory, replace(query, stream=left)
