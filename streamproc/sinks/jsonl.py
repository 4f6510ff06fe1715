"""One line of JSON for each result, or for each event."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Result
from streamproc.settings.section import Section
from streamproc.settings.values import FileOrStdout
from streamproc.sinks.base import Output, PipelineView
from streamproc.sinks.lines import Append, LineFile
from streamproc.text import to_json

log = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx", ".ods")


class Jsonl(Section):
    """One JSON line for each result."""

    lone = "path"

    path: FileOrStdout
    """A file, or "-" for stdout."""
    append: Append = None


class Events(Jsonl):
    """One JSON line for each event: a change of state, or a camera lost or back."""


class _LineSink(Output):
    lossless = True

    def __init__(self, path: Path | str, append: bool | None = None) -> None:
        self.name, self.uses_stdout = f"{self.keys.__name__.lower()} {path}", str(path) == "-"
        self._file = LineFile(path, append)

    def files(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        return self._file.paths

    def check(self, streams: Mapping[str, StreamInfo]) -> None:
        self._file.check()

    def open(self, run: PipelineView) -> None:
        self._file.open(run)

    def start(self) -> None:
        self._file.start()
        self.ticks = True
        for path in self._file.paths:
            if path.suffix.lower() in _TABLE_SUFFIXES:
                log.warning("%s will hold JSON lines, not a table. For CSV, use --timeline", path)

    def add_stream(self, stream: StreamInfo) -> None:
        self._file.serve(stream)

    def tick(self) -> None:
        self._file.follow_name()

    def close(self) -> None:
        self._file.close()

    def _add(self, items: Sequence[Result | Event]) -> None:
        self._file.add(b"".join(to_json(item.to_dict()) + b"\n" for item in items))


class JsonlSink(_LineSink):
    keys = Jsonl

    def write(self, result: Result) -> None:
        self._add([result])

    def write_frame(self, results: Sequence[Result]) -> None:
        self._add(results)


class EventSink(_LineSink):
    keys = Events

    def on_event(self, event: Event) -> None:
        self._add([event])

    def write(self, result: Result) -> None:
        """A run that has results and no events must not leave an earlier run's in the file."""
        self._add([])
        self.takes_results = False
