"""What the view knows in words: each stream's status, its latest results, and recent changes of state."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from streamproc.events import Event, Picture, Result
from streamproc.frames import Size
from streamproc.sinks.base import PipelineView, StreamInfo
from streamproc.sinks.text import UNKNOWN, StateNames
from streamproc.sinks.web.panel import Panel

_RECENT_CHANGES = 20  # of each stream, in the state
_QUEUED_CHANGES = 1000  # of all streams, for an event stream's reader to fall behind by

Json = dict[str, Any]


@dataclass
class _Stream:
    info: StreamInfo
    status: str = "starting"  # then online, offline or ended
    reason: str | None = None
    size: Size | None = None
    results: dict[str | None, Result] = field(default_factory=dict)
    names: StateNames = field(default_factory=StateNames)
    changes: deque[Json] = field(default_factory=lambda: deque(maxlen=_RECENT_CHANGES))


class Board:
    """Written by the sink's thread and read by the server's."""

    def __init__(self, run: PipelineView, panels: Sequence[Panel]) -> None:
        self._run, self._panels = run, panels
        self._streams: dict[str, _Stream] = {}
        self._changes: deque[Json] = deque(maxlen=_QUEUED_CHANGES)
        self._lock = threading.Lock()
        self.last_change = 0  # its id

    def add_stream(self, info: StreamInfo) -> None:
        with self._lock:
            stream = self._streams.setdefault(info.name, _Stream(info))
            if info.ended != stream.info.ended:
                stream.status = "ended" if info.ended else "starting"
            stream.info = info
            stream.results = {name: last for name, last in stream.results.items() if name in info.regions}

    def remove_stream(self, name: str) -> None:
        with self._lock:
            del self._streams[name]

    def take(self, result: Result) -> None:
        with self._lock:
            stream = self._streams[result.stream]
            stream.status, stream.reason, stream.results[result.region] = "online", None, result
            stream.names.of(result)

    def see(self, picture: Picture) -> None:
        with self._lock:
            stream = self._streams[picture.stream]
            stream.size = picture.rgb.shape[1], picture.rgb.shape[0]
            if stream.status == "starting":
                stream.status = "online"

    def hear(self, event: Event) -> None:
        """An outage, and the return from one, are listed once for each region."""
        with self._lock:
            stream = self._streams[event.stream]
            if event.kind in ("offline", "online"):
                stream.status, stream.reason, stream.results = event.kind, event.reason, {}
                for region in stream.info.regions:
                    self._list(stream, event, region, event.kind)
            elif event.kind == "change" and not event.reason:
                self._list(stream, event, event.region, "online")

    def _list(self, stream: _Stream, event: Event, region: str | None, status: str) -> None:
        self.last_change += 1
        change = {
            "id": self.last_change,
            "stream": event.stream,
            "region": region,
            "status": status,
            "state": event.state,
            "display_name": event.display_name or UNKNOWN,
            "score": event.score,
            "timestamp": event.timestamp,
        }
        self._changes.append(change)
        stream.changes.appendleft(change)

    def changes_after(self, id: int) -> list[Json]:
        with self._lock:
            return [change for change in self._changes if change["id"] > id] if self.last_change > id else []

    def statuses(self) -> dict[str, str]:
        with self._lock:
            return {name: stream.status for name, stream in self._streams.items()}

    def state(self) -> Json:
        """What `/state` answers."""
        with self._lock:
            streams = [self._describe(name, stream) for name, stream in self._streams.items()]
        for stream in streams:
            stream |= asdict(self._run.pace(stream["name"]))
            stream["classified_fps"] = stream["results_fps"]  # its older name, which programs still read
        stats = self._run.stats()
        return {
            "streams": streams,
            "sink_errors": stats.sink_errors,
            "sink_losses": stats.sink_losses,
            "panels": {panel.name: panel.summary() for panel in self._panels},
        }

    def _describe(self, name: str, stream: _Stream) -> Json:
        regions = []
        for region in stream.info.regions:
            result = stream.results.get(region)
            fields = result.to_dict() if result else {"region": region, "state": None, "categories": []}
            regions.append(fields | {"display_name": stream.names.of(result) if result else UNKNOWN})
        return {
            "name": name,
            "source": stream.info.source,
            "status": stream.status,
            "reason": stream.reason,
            "size": stream.size,
            "drawn_on": stream.info.drawn_on,
            "regions": regions,
            "changes": list(stream.changes),
        }
