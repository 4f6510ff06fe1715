"""What a pipeline tells its sinks and its caller."""

import threading
import uuid
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamproc.frames import Rect
from streamproc.ops import Category
from streamproc.text import UNKNOWN

Rgb = NDArray[np.uint8]  # (height, width, 3)


@dataclass(frozen=True)
class Result:
    """The categories of one frame, one region of it, or one subject. A JSONL line has the same fields."""

    stream: str
    source: str
    region: str | None
    frame: int  # counts captured frames from 0, so drops show as gaps
    time: float  # seconds into the stream
    timestamp: float  # Unix time
    latency_ms: float  # from capture to result
    reused: bool
    state: str | None  # the steady label; None while unknown
    categories: list[Category]
    state_score: float | None = None  # the state's smoothed score
    track: int | None = None  # the number of a followed subject
    box: Rect | None = None  # where that subject is, in the picture that regions are in
    detected: Category | None = None  # what the detector took that subject for
    display_name: str | None = None  # the state's name for people; its label, if the model has no other
    poor_light: bool = False  # whether the state is unknown while the picture is dark or has lost its colour

    def to_dict(self) -> dict[str, Any]:
        """The JSONL line, as plain values."""
        return vars(self) | {
            "categories": [dict(vars(category)) for category in self.categories],
            "box": self.box and list(self.box),
            "detected": self.detected and dict(vars(self.detected)),
        }


def state_name(result: Result) -> str:
    """What a person should read for this result's state."""
    return result.display_name or result.state or UNKNOWN


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened. A field that does not apply to its kind is None."""

    kind: str  # change, enter, leave, cross, offline or online
    stream: str
    source: str | None = None
    region: str | None = None
    track: int | None = None
    box: Rect | None = None
    rect: Rect | None = None  # what it is about, in its picture: that box, its region or the whole picture
    line: str | None = None  # that a subject has crossed
    direction: str | None = None  # of that crossing: in or out
    state: str | None = None  # the label now; None is unknown
    display_name: str | None = None  # of that label
    score: float | None = None
    detected: str | None = None  # the detector's label for a subject
    detected_name: str | None = None  # the display name of that label
    previous: str | None = None
    duration: float | None = None  # seconds that `previous`, the visit or the outage lasted
    frame: int | None = None
    time: float | None = None  # seconds into the stream
    timestamp: float  # Unix time
    reason: str | None = None  # why the stream is offline, or what else ended a state or a visit
    id: str = field(default_factory=new_id)  # the same for every sink, and on every attempt to deliver it
    version: int = 1  # of the JSON

    def jpeg(self) -> bytes | None:
        """The frame that caused it, upright and with no overlay."""
        return picture.jpeg() if (picture := picture_of(self)) else None

    def to_dict(self) -> dict[str, Any]:
        """Its JSON, as plain values."""
        values = {name: value for name, value in vars(self).items() if name != "_picture"}
        return values | {"box": self.box and list(self.box), "rect": self.rect and list(self.rect)}

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)  # a frame cannot be pickled


class EventPicture:
    """The picture of one frame's events. It owns the frame until it is first asked for its JPEG.

    A frame is large, and keeps its model alive. So a sink that keeps an event after `on_event` has returned
    either calls `jpeg` first, or keeps it `without_picture`.
    """

    def __init__(self, source: Callable[[], Rgb] | bytes) -> None:
        self._source, self._lock = source, threading.Lock()

    def jpeg(self) -> bytes:
        """It is encoded once, for all sinks."""
        from streamproc import images

        with self._lock:
            if not isinstance(self._source, bytes):
                self._source = images.still(self._source())
            return self._source

    def on(self, event: Event) -> Event:
        """A copy of the event that has this picture. It is no field, since those are the event's JSON."""
        copy = replace(event)
        vars(copy)["_picture"] = self
        return copy


def picture_of(event: Event) -> EventPicture | None:
    picture: EventPicture | None = vars(event).get("_picture")
    return picture


def without_picture(event: Event) -> Event:
    return replace(event)


def altered(event: Event, **fields: Any) -> Event:
    """A copy with other values in these fields, and the same picture."""
    copy = replace(event, **fields)
    return picture.on(copy) if (picture := picture_of(event)) else copy


def event_from(fields: Mapping[str, Any]) -> Event:
    """The event whose `to_dict` gave these."""
    rects = {name: Rect(*fields[name]) for name in ("box", "rect") if fields.get(name)}
    return Event(**{**fields, **rects})


@dataclass(frozen=True)
class Evidence:
    """The pictures behind a result. Each is made only when called for, and must not be altered."""

    picture: Callable[[], Rgb]  # the whole upright picture after `preprocess`, with no overlay
    crop: Callable[[], Rgb]  # the result's region of it, or the square around its subject
    model_input: Callable[[], Rgb]  # exactly what the model was given, before normalisation


@dataclass(frozen=True)
class Picture:
    """An upright picture with the overlay drawn on it. Sinks share `rgb`: keep it freely, never write it."""

    stream: str
    rgb: Rgb
    frame: int
    time: float  # seconds into the stream
    timestamp: float  # Unix time


@dataclass(frozen=True)
class Latency:
    """Milliseconds from capture to result."""

    p50: float
    p95: float
    p99: float
    mean: float


@dataclass(frozen=True)
class Stats:
    """Figures since the end of warm-up, for a whole pipeline or, under `streams`, for each stream.

    `captured` is always `classified + reused + dropped`: a frame counts once its fate is known.
    """

    seconds: float
    captured: int
    classified: int
    reused: int
    dropped: int
    captured_fps: float
    classified_fps: float  # frames a second that the model ran on
    latency_ms: Latency
    stages_ms: dict[str, float]  # the mean time of one pass through each stage
    reconnects: int
    online: bool  # for a whole pipeline: every stream that has not ended is
    peak_rss_mb: float  # of the process
    sink_errors: dict[str, str] = field(default_factory=dict)  # the sinks that are failing now, and why
    streams: dict[str, "Stats"] = field(default_factory=dict)
    results_fps: float = 0.0  # frames a second that gave a result, reused ones included
    sink_losses: dict[str, int] = field(default_factory=dict)  # the results, events and pictures each missed
    undecoded: int = 0  # those of the dropped frames that were never decoded
    teach_errors: dict[str, str] = field(default_factory=dict)  # the teach folders failing now, and why

    def to_dict(self) -> dict[str, Any]:
        """What `streamproc bench --json` prints."""
        return asdict(self)


@dataclass(frozen=True)
class Pace:
    """How one stream has done over about the last second."""

    captured_fps: float
    results_fps: float  # reused ones included
    latency_ms: float
    cores_short: float = 0.0  # how many more cores would have served it in full, over about ten seconds
