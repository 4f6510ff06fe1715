"""Video before it is decoded: packets, and a bounded ring of the latest ones."""

import math
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from streamproc.frames import Descriptor, Frame
from streamproc.sources.timing import SPLICE

if TYPE_CHECKING:
    import av

MOST_BYTES = 64 << 20  # that any one store of packets holds: two minutes at 4 Mbit/s


@dataclass(eq=False)
class VideoTrack:
    """Packets that belong together. A reconnection, the next file or a jump in time starts another."""

    codec: str  # FFmpeg's name for it
    extradata: bytes | None = None
    timed: bool = False  # whether its packets have true timestamps of their own
    context: "av.VideoCodecContext | None" = None  # the container's decoder, for the reader's thread alone
    descriptor: Descriptor | None = None  # of its latest frame, with the orientation
    offset: float | None = None  # from a packet's stamp to stream time, once a frame has shown it

    @property
    def all_keys(self) -> bool:
        """Whether each packet is a picture by itself."""
        return self.codec in ("mjpeg", "png", "webp", "bmp")


@dataclass(slots=True)
class Encoded:
    """One frame, as it was sent. Its container may be closed, so never follow `packet.stream`."""

    packet: "av.Packet[Any]"
    track: VideoTrack
    stamp: float  # seconds: when it is shown, by its own timestamp, or else by its count or its arrival
    key: bool
    size: int
    clock: float = 0.0  # of a live source: time.monotonic() at which the stream had got this far
    reached: float = 0.0  # of a live source: the latest stamp so far

    @property
    def time(self) -> float:
        """Seconds into the stream."""
        return self.stamp + (self.track.offset or 0.0)


class PacketRing:
    """The packets since the last key frame, and earlier ones while a holder asks. Any thread may call it."""

    def __init__(self) -> None:
        self.shift = 0.0  # from the source's time to its stream's, where it has replaced another source
        self._groups: deque[list[Encoded]] = deque()  # each begins with a key frame
        self._bytes = 0
        self._holds: dict[Hashable, float] = {}
        self._newest: Encoded | None = None
        self._given: VideoTrack | None = None  # the track that the newest packet came with
        self._lock = threading.Lock()

    def add(self, packet: Encoded) -> None:
        """After a jump in time, the packet's track is replaced by a new one."""
        with self._lock:
            last, self._newest = self._newest, packet
            if last and packet.track is self._given:
                packet.track = replace(last.track, offset=None) if _jumps(last, packet) else last.track
            else:
                self._given = packet.track
            if packet.key:
                self._groups.append([])
            if self._groups:
                self._groups[-1].append(packet)
                self._bytes += packet.size
            if packet.key or self._bytes > MOST_BYTES:
                self._trim()

    def align(self, frame: Frame, time: float) -> None:
        """The source has given this frame this time."""
        if newest := self._newest:
            stamp = frame.timestamp if newest.track.timed and frame.timestamp is not None else newest.stamp
            newest.track.descriptor, newest.track.offset = frame.descriptor, time + self.shift - stamp

    def keep_from(self, holder: Hashable, time: float | None) -> None:
        """Keep all that is needed to show the stream from `time` on, within MOST_BYTES. None lets go."""
        with self._lock:
            self._holds.pop(holder, None)
            self._holds |= {} if time is None else {holder: time}

    def between(self, start: float, end: float) -> list[Encoded]:
        """From the key frame at or before `start`, or else the oldest, to `end`; in the order of decoding."""
        with self._lock:
            groups = [group for group in self._groups if group[0].track.offset is not None]
            first = max((n for n, group in enumerate(groups) if group[0].time <= start), default=0)
            packets = [each for group in groups[first:] for each in group if each.track.offset is not None]
        return packets[: max((n + 1 for n, each in enumerate(packets) if each.time <= end), default=0)]

    @property
    def latest(self) -> float:
        """The stream time of the newest packet."""
        newest = self._newest
        return newest.time if newest and newest.track.offset is not None else -math.inf

    def _trim(self) -> None:
        groups, held = self._groups, min(self._holds.values(), default=math.inf)

        def second_will_do() -> bool:
            placed = len(groups) > 1 and (groups[1][0].track.offset is not None or len(groups) > 99)
            return len(groups) > 1 and (not self._holds or (placed and groups[1][0].time <= held))

        while self._bytes > MOST_BYTES or second_will_do():
            self._bytes -= sum(packet.size for packet in groups.popleft())


def _jumps(last: Encoded, packet: Encoded) -> bool:
    """B frames are sent out of order, but their decoding times still rise."""
    before, now, unit = last.packet.dts, packet.packet.dts, packet.packet.time_base
    if packet.track.timed and before is not None and now is not None and unit:
        return not -0.5 < (now - before) * unit.numerator / unit.denominator < SPLICE
    return packet.key and not 0 <= packet.stamp - last.stamp < SPLICE
