"""A spreadsheet of spans: one row for each known state, each visit and each crossing."""

import csv
import io
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from streamproc.alerts.when import RuleKeys
from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Result
from streamproc.history.spans import Span, Spans
from streamproc.settings.values import FileOrStdout
from streamproc.sinks.base import RunContext
from streamproc.sinks.choosing import ChoosingSink
from streamproc.sinks.lines import Append, LineFile
from streamproc.text import as_cell

_HEADINGS = b"stream,region,track,label,start,end,score,display_name,started"
_LINE_HEADINGS = b",line,direction"  # only a pipeline with lines has these
_UTF8_MARK = b"\xef\xbb\xbf"  # without it, Excel reads the file in the system's old code page
_COLUMNS = {b"direction": 11, b"display_name": 9, b"": 7}  # of a file that has this heading. 0.1 wrote seven

_Row = list[str | int | None]


class TimelineKeys(RuleKeys):
    """A CSV file with a row for each span of a known state, each visit and each crossing."""

    lone = "path"

    path: FileOrStdout
    """A file, or "-" for stdout."""
    append: Append = None


class TimelineSink(ChoosingSink):
    keys = TimelineKeys

    def __init__(self, keys: TimelineKeys, run: RunContext) -> None:
        super().__init__(keys, run)
        self.name = f"timeline {keys.path}"
        self._file = LineFile(keys.path, keys.append, run)
        self._mark = b"" if keys.path == "-" else _UTF8_MARK
        self._spans, self._unwritten, self._begun = Spans(), list[_Row](), False
        self._heard = ""  # the id of the latest event
        self._dated: dict[str, bool] = {}  # by stream: whether timestamps tell when its pictures were taken

    def check(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        if not self.cameras:
            more = _LINE_HEADINGS if any(stream.lines for stream in streams.values()) else b""
            self._file.new_heading = self._mark + _HEADINGS + more + b"\r\n"
        return super().check(streams) + self._file.check()

    def open(self) -> None:
        self._file.open()

    def start(self) -> None:
        self._file.start()

    def add_stream(self, stream: StreamInfo) -> None:
        self._file.serve(stream)
        self._dated[stream.name] = stream.recorded or not stream.repeatable
        for event in stream.standing:
            self._spans.hear(event, seen=False)  # the sink that it replaces has written the first part
        super().add_stream(stream)

    def tick(self) -> None:
        super().tick()
        self._file.follow_name()

    def on_event(self, event: Event) -> None:
        if event.id != self._heard:  # after a full disk, the same event comes again
            self._heard = event.id
            self._unwritten += self._span_rows(self._spans.hear(event))
            super().on_event(event)
        self._flush()

    def take(self, event: Event, is_new: bool) -> None:
        self._spans.choose(event)
        if event.kind in ("leave", "cross"):
            end, seconds = event.time or 0.0, event.duration or 0.0
            self._unwritten.append(self._row(event, end - seconds, end, event.timestamp, event.score))

    def write(self, results: Sequence[Result]) -> None:
        for result in results:
            self._spans.advance(result)
        super().write(results)
        if not self._begun:  # a run with results and no span must not leave an earlier run's rows
            self._file.add(b"")
            self._begun = True

    def close(self) -> None:
        try:
            self._unwritten += self._span_rows(self._spans.chosen())
            self._flush()
        finally:
            self._file.close()

    def _flush(self) -> None:
        if self._unwritten:
            # Rows that are added to a file get only the columns that it was begun with.
            heading = self._file.heading()
            width = next(width for name, width in _COLUMNS.items() if name in heading)
            for row in (row for row in self._unwritten if row[-1] and width < len(row)):
                row[1] = f"{row[-2]} {row[-1]}"  # or a crossing would pass for a visit to the whole picture
            csv.writer(text := io.StringIO()).writerows(row[:width] for row in self._unwritten)
            self._file.add(text.getvalue().encode(errors="backslashreplace"))
            self._unwritten = []

    def _span_rows(self, spans: list[Span]) -> list[_Row]:
        return [
            self._row(s.began, s.start, s.time, s.timestamp, s.score)
            for s in spans
            if s.start is not None and s.seconds >= self.when.seconds - 1e-6
        ]

    def _row(self, of: Event, start: float, end: float, ended: float, score: float | None) -> _Row:
        """`start` and `end` are stream times, and `ended` is the end's Unix time."""
        names: _Row = [as_cell(of.stream), as_cell(of.region), of.track, as_cell(of.state)]
        numbers = f"{start:.3f}", f"{end:.3f}", "" if score is None else f"{score:.4f}"
        started = f"{datetime.fromtimestamp(ended - (end - start)):%Y-%m-%d %H:%M:%S}"
        started = started if self._dated[of.stream] else ""
        return [*names, *numbers, as_cell(of.display_name), started, as_cell(of.line), of.direction]
