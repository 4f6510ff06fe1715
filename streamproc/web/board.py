"""What the view knows in words: each stream's status, its latest results, and recent changes of state."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Picture, Result, Stats, state_name
from streamproc.frames import Size
from streamproc.sinks.base import RunContext
from streamproc.text import UNKNOWN
from streamproc.web.panel import Panel

_RECENT_CHANGES = 20  # of each stream, in the state
_QUEUED_CHANGES = 1000  # of all streams, for an event stream's reader to fall behind by

Json = dict[str, Any]


@dataclass
class _Stream:
    id: int  # short, and never reused, for the page to ask for its pictures by
    info: StreamInfo
    status: str = "starting"  # then online, offline or ended
    since: float = field(default_factory=time.monotonic)  # when it last had a result, or else got its status
    reason: str | None = None
    size: Size | None = None
    results: Sequence[Result] = ()  # of its latest frame
    interval: float = 0.0  # seconds between its last two results
    changes: deque[Json] = field(default_factory=lambda: deque(maxlen=_RECENT_CHANGES))


class Board:
    """Written by the sink's thread and read by the server's."""

    def __init__(self, run: RunContext, panels: Sequence[Panel], has_token: bool) -> None:
        self._run, self._panels, self._has_token = run, panels, has_token
        self._streams: dict[str, _Stream] = {}
        self._ids = itertools.count()
        self._changes: deque[Json] = deque(maxlen=_QUEUED_CHANGES)
        self._lock = threading.Lock()
        self.last_change = 0  # its id

    def add_stream(self, info: StreamInfo) -> None:
        with self._lock:
            stream = self._streams[info.name] = self._streams.get(info.name) or _Stream(next(self._ids), info)
            if info.ended != stream.info.ended:
                stream.status = "ended" if info.ended else "starting"
            stream.info = info

    def remove_stream(self, name: str) -> None:
        with self._lock:
            del self._streams[name]

    def take(self, results: Sequence[Result]) -> None:
        """One frame's results. They take the place of the last frame's, in which subjects may have left."""
        with self._lock:
            stream, now = self._streams[results[0].stream], time.monotonic()
            stream.interval = now - stream.since if stream.results else 0.0
            regions = {result.region for result in results}
            others = [
                r for r in stream.results if r.region not in regions and r.region in stream.info.regions
            ]
            stream.status, stream.since, stream.reason = "online", now, None
            stream.results = [*results, *others]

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
                stream.status, stream.reason, stream.results = event.kind, event.reason, ()
                stream.since = time.monotonic()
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

    def names(self) -> dict[int, str]:
        with self._lock:
            return {stream.id: name for name, stream in self._streams.items()}

    def interval(self, name: str) -> float:
        with self._lock:
            return stream.interval if (stream := self._streams.get(name)) else 0.0

    def state(self, *, brief: bool = False) -> Json:
        """What `/state` answers. The brief one leaves out the recent changes."""
        with self._lock:
            streams = [_described(stream, brief) for stream in self._streams.values()]
        stats = self._run.stats()
        for stream in streams:
            stream |= asdict(self._run.pace(stream["name"]))
            own = stats.streams.get(stream["name"])
            stream["failing"] = list(own.sink_errors) if own else []
            stream["teach_errors"] = own.teach_errors if own else {}
        return {
            "streams": streams,
            "sink_errors": stats.sink_errors,
            "sink_losses": stats.sink_losses,
            "teach_errors": teach_errors(stats, [stream["name"] for stream in streams]),
            "has_token": self._has_token,
            "panels": {panel.name: panel.summary() for panel in self._panels},
        }


def teach_errors(stats: Stats, served: Iterable[str]) -> dict[str, str]:
    """Why teaching is failing, for each such folder of the streams that a view serves."""
    streams = [stats.streams[name] for name in served if name in stats.streams]
    return {folder: why for each in streams for folder, why in each.teach_errors.items()}


def _described(stream: _Stream, brief: bool) -> Json:
    info = stream.info
    results: dict[str | None, list[Result]] = {region: [] for region in info.regions}
    for result in stream.results:
        results.get(result.region, []).append(result)
    return {
        "name": info.name,
        "id": stream.id,
        "source": info.source,
        "status": stream.status,
        "reason": stream.reason,
        "age": round(time.monotonic() - stream.since, 3),
        "interval": round(stream.interval, 3),
        "size": stream.size or info.size,
        "pixel_aspect": info.pixel_aspect,
        "drawn_on": info.drawn_on,
        "has_states": info.has_states,
        "regions": [_region(stream, region, each) for region, each in results.items()],
    } | ({} if brief else {"changes": list(stream.changes)})


def _region(stream: _Stream, name: str | None, results: list[Result]) -> Json:
    blank: Json = {"region": name, "state": None, "categories": [], "display_name": UNKNOWN}
    fields = _named(stream, results[0]) if results else blank
    if name not in stream.info.followed:
        return fields
    subjects = [_named(stream, result) for result in results if result.track is not None]
    names = ", ".join(subject["display_name"] for subject in subjects) or "nothing in view"
    return fields | {"subjects": subjects, "display_name": names if results else UNKNOWN}


def _named(stream: _Stream, result: Result) -> Json:
    """With `state: false`, a person reads the top label."""
    name = state_name(result)
    if result.categories and not stream.info.has_states:
        name = result.categories[0].display_name or result.categories[0].label
    return result.to_dict() | {"display_name": name}
