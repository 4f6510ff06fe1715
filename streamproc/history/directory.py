"""Which history keeps each stream's events."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from streamproc.events import Event


class KeptHistory(Protocol):
    folder: Path
    closed: bool

    def trouble(self) -> str | None: ...

    def link(self, events: Sequence[Event], clip: Path) -> None: ...


class Histories:
    """The histories of one pipeline. It is safe on any thread."""

    def __init__(self) -> None:
        self._streams: dict[KeptHistory, frozenset[str]] = {}

    def keep(self, history: KeptHistory, streams: frozenset[str]) -> None:
        """This history now keeps these streams. One that has closed stays until then, for a last clip."""
        for old in [old for old in list(self._streams) if old.closed]:
            self._streams.pop(old, None)
        self._streams[history] = streams

    def all(self) -> Mapping[KeptHistory, frozenset[str]]:
        return dict(self._streams)
