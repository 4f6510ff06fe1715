"""The video from before an event to after it."""

import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from streamproc.disk import check_folder, claim, writing
from streamproc.errors import SinkError
from streamproc.events import Event, Evidence, Result
from streamproc.settings.values import File, Positive
from streamproc.sinks.album import Album, Origins, name_parts
from streamproc.sinks.alerts.base import ChoosingSink
from streamproc.sinks.alerts.history import HistorySink
from streamproc.sinks.alerts.when import Chosen
from streamproc.sinks.base import PipelineView, StreamInfo
from streamproc.sources.ring import MOST_BYTES, Encoded, PacketRing

if TYPE_CHECKING:
    from streamproc.sinks.alerts.footage import Encoder

log = logging.getLogger(__name__)

LONGEST_SECONDS = 300.0  # beyond this, or MOST_BYTES, the next event starts another clip
_LARGEST_BYTES = 4 * MOST_BYTES  # a clip is held in memory, and is cut short here
VISIT_DELAY = 5.0  # seconds by which an `enter` or a `leave` may come after its own time
_STEP_SECONDS = 0.5  # of stream time, between two looks at the ring
_SUFFIXES = (".mp4", ".mkv", ".webm")
_PART = ".streamproc-{}.part"


class Clips(Chosen):
    """The video around each chosen event, as the camera sent it."""

    lone = "folder"

    folder: File
    before: Annotated[float, Field(ge=0, le=120)] = 3.0
    """Seconds of video to keep before the event. The clip starts at the previous key frame."""
    after: Annotated[float, Field(ge=0, le=600)] = 5.0
    """Seconds of video to keep after the event."""
    quota_mb: Positive = 2000
    """The oldest clips are deleted to stay within this size."""


@dataclass(eq=False)
class _Clip:
    """It takes its packets as they come, so its length does not depend on the ring's."""

    start: float
    end: float
    events: list[Event]
    origin: str  # the file and the place in it, for its name
    packets: list[Encoded] = field(default_factory=list)
    size: int = 0
    _reached: float = -math.inf  # the end that it has all the packets for

    def collect(self, ring: PacketRing) -> None:
        if self._reached >= self.end or self.size > _LARGEST_BYTES:
            return
        latest, last = ring.latest, self.packets[-1] if self.packets else None
        new = ring.between(last.time if last else self.start, self.end)
        if last:  # unless the ring has overflowed, it still has that one
            seen = next((n for n, each in enumerate(new) if each is last), None)
            new = [each for each in new if each.time > last.time] if seen is None else new[seen + 1 :]
        self.packets += new
        self.size += sum(each.size for each in new)
        self._reached = self.end if latest > self.end + 1 else -math.inf  # frames may come out of order


@dataclass(eq=False)
class _Camera:
    info: StreamInfo
    ring: PacketRing | None = None  # None until it is known whether the source's packets can be copied
    encoder: "Encoder | None" = None
    clips: list[_Clip] = field(default_factory=list)
    undecided: dict[str, _Clip] = field(default_factory=dict)  # of events that wait for `for`, by id
    looked_at: float = -math.inf
    encoded_frame: int = -1


class ClipSink(ChoosingSink):
    keys = Clips
    with_ray = "refused"
    takes_stills = True  # for a camera that has no packets

    def __init__(self, keys: Clips) -> None:
        super().__init__(keys, identity=())
        self.name, self._keys = f"clips {keys.folder}", keys
        self._album = Album([keys.folder], _SUFFIXES, keys.quota_mb, "clip")
        self._cameras: dict[str, _Camera] = {}
        self._origins = Origins()
        self._losses: Counter[str] = Counter()
        self._trouble: str | None = None

    def check(self, streams: Mapping[str, StreamInfo]) -> None:
        check_folder(self._keys.folder)

    def open(self, run: PipelineView) -> None:
        with writing(self._keys.folder):
            self._album.count()
        super().open(run)

    def start(self) -> None:
        super().start()
        for part in self._keys.folder.glob(_PART.format("*")):  # left by `kill -9`
            with suppress(OSError):
                if time.time() - part.stat().st_mtime > 60:
                    part.unlink()

    def trouble(self) -> str | None:
        return self._trouble

    def losses(self) -> Mapping[str, int]:
        return dict(self._losses)

    def add_stream(self, stream: StreamInfo) -> None:
        super().add_stream(stream)
        self._origins.add_stream(stream)
        old = self._cameras.get(stream.name)
        if old and old.info.ring is stream.ring:
            old.info = stream
            if stream.ended:
                self._finish(old, list(old.clips))
            return
        self._cameras[stream.name] = _Camera(stream)
        if stream.ring:
            stream.ring.keep_from(self._cameras[stream.name], -math.inf)
        if old:
            self._let_go(old)

    def remove_stream(self, name: str) -> None:
        super().remove_stream(name)
        self._let_go(self._cameras.pop(name))

    def on_event(self, event: Event) -> None:
        super().on_event(replace(event))  # a copy has no picture, which would hold a frame or be encoded
        camera = self._cameras[event.stream]
        camera.undecided = {
            each.id: camera.undecided.get(each.id) or self._around(each)
            for each in self.selectors[event.stream].waiting
        }
        if event.kind == "offline":  # nothing more is coming for now
            self._finish(camera, list(camera.clips))

    def catch_up(self, event: Event) -> None:
        """There is no video of what happened before it was added."""

    def take(self, event: Event, news: bool) -> None:
        if news and event.time is not None and not (event.kind == "change" and event.reason):
            camera = self._cameras[event.stream]
            new = camera.undecided.pop(event.id, None) or self._around(event)
            if clip := next((clip for clip in camera.clips if _may_share(clip, new)), None):
                clip.end = max(clip.end, new.end)
            else:
                camera.clips.append(clip := new)
            clip.events.append(event)
            if event.kind == "offline":
                self._finish(camera, list(camera.clips))

    def write(self, result: Result) -> None:
        super().write(result)
        if self._origins.needs_results:
            self._origins.of(result)
        camera = self._cameras[result.stream]
        if result.time - camera.looked_at >= _STEP_SECONDS and (ring := self._ring_of(camera)):
            camera.looked_at = result.time
            for clip in (*camera.clips, *camera.undecided.values()):
                clip.collect(ring)
            before = self._keys.before + VISIT_DELAY * bool(camera.info.followed)
            ring.keep_from(camera, result.time - before - _STEP_SECONDS)
            if camera.encoder and camera.info.ring:
                camera.info.ring.keep_from(camera, None)
            # A later event could overlap a clip until `before` seconds after its end.
            self._finish(camera, [c for c in camera.clips if result.time > c.end + before])

    def wants_evidence(self, result: Result) -> bool:
        if (camera := self._cameras.get(result.stream)) is None:
            return True
        return (not camera.ring or bool(camera.encoder)) and result.region == camera.info.regions[0]

    def take_evidence(self, result: Result, evidence: Evidence) -> None:
        camera = self._cameras[result.stream]
        if self._ring_of(camera) and camera.encoder and result.frame != camera.encoded_frame:
            camera.encoded_frame = result.frame  # each subject has a result, and all have the same picture
            camera.encoder.add(evidence.picture(), result.time, camera.info.pixel_aspect)

    def close(self) -> None:
        with ExitStack() as closing:  # one clip's failure must not cost the others
            closing.callback(super().close)
            for camera in self._cameras.values():
                closing.callback(self._let_go, camera)

    def _around(self, event: Event) -> _Clip:
        at = event.time or 0.0
        return _Clip(at - self._keys.before, at + self._keys.after, [], self._origins.of(event))

    def _ring_of(self, camera: _Camera) -> PacketRing | None:
        from streamproc.sinks.alerts.footage import Encoder, suffix_for

        if camera.ring is None:
            own = camera.info.ring
            if own and not (latest := own.between(math.inf, math.inf)):
                return None
            if not (own and suffix_for(latest[0].track)):
                camera.encoder = Encoder(camera.info.fps)
                camera.encoder.ring.keep_from(camera, -math.inf)
            camera.ring = camera.encoder.ring if camera.encoder else own
        return camera.ring

    def _let_go(self, camera: _Camera) -> None:
        try:
            self._finish(camera, list(camera.clips))
        finally:
            if camera.info.ring:
                camera.info.ring.keep_from(camera, None)

    def _finish(self, camera: _Camera, clips: list[_Clip]) -> None:
        """A clip that cannot be written is lost. A file's run then ends, and a camera's goes on."""
        for clip in clips:
            camera.clips.remove(clip)
            if ring := self._ring_of(camera):
                clip.collect(ring)
            try:
                self._save(clip)
                self._trouble = None
            except SinkError as error:
                self._losses[camera.info.name] += len(clip.events)
                if not camera.info.live:
                    raise SinkError(str(error)) from None
                if self._trouble != str(error):
                    log.error("%s lost a clip: %s", self.name, error)
                self._trouble = str(error)

    def _save(self, clip: _Clip) -> None:
        """It leaves in `clip.events` those that it has not saved."""
        from streamproc.sinks.alerts.footage import parts

        for packets in reversed(parts(clip.packets)):
            if events := [each for each in clip.events if (each.time or 0.0) >= packets[0].time - 0.05]:
                path = self._write_file(events[0], clip.origin, packets)
                clip.events = [each for each in clip.events if each not in events]
                self._link(events, path)
        if clip.events:
            raise SinkError("the video of an event was no longer in memory")

    def _write_file(self, first: Event, origin: str, packets: list[Encoded]) -> Path:
        """It gets its name only once it is whole."""
        from streamproc.sinks.alerts.footage import suffix_for, write_copy

        folder, suffix = self._keys.folder, suffix_for(packets[0].track) or ""
        part = folder / _PART.format(uuid.uuid4().hex)
        with writing(folder):
            self._album.make_room(sum(each.size + 32 for each in packets) + 2000)  # with its index
            folder.mkdir(parents=True, exist_ok=True)
            try:
                write_copy(part, suffix, packets)
                path = part.replace(claim(folder, "", first.timestamp, origin + name_parts(first) + suffix))
            finally:
                part.unlink(missing_ok=True)
            self._album.add(path)
        return path

    def _link(self, events: list[Event], path: Path) -> None:
        for event in events:
            self.dealt_with(event)
        for sink in self.run.sinks():
            if isinstance(sink, HistorySink) and events[0].stream in sink.selectors:
                try:
                    sink.link(events, path)
                except SinkError as error:
                    log.warning("%s is not linked from the history: %s", path, error)


def _may_share(clip: _Clip, new: _Clip) -> bool:
    fits = new.end - clip.start <= LONGEST_SECONDS and clip.size <= MOST_BYTES
    return fits and clip.start <= new.start <= clip.end
