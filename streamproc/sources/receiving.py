"""A live source's packets to frames, each with the time at which it was taken."""

import time
from collections.abc import Iterator

import av

from streamproc.frames import Frame
from streamproc.sources.base import Demand, Undecoded
from streamproc.sources.decoding import Decoder, JpegDecoder, new_context
from streamproc.sources.ring import Encoded, PacketRing, VideoTrack
from streamproc.sources.selecting import PacketSelector

TimedItems = Iterator[tuple[Frame | Undecoded, float]]


class PacketReceiver:
    """For one connection."""

    def __init__(self, demand: Demand, name: str) -> None:
        self._demand, self._name = demand, name
        self._selector: PacketSelector | None = None
        self._codec = ""

    @property
    def awaits_key(self) -> bool:
        return self._selector is not None and self._selector.awaits_key

    def items(self, packet: Encoded, skipped: int = 0) -> TimedItems:
        track = packet.track
        if not self._selector or track.codec != self._codec:
            decoder = (
                JpegDecoder(self._demand)
                if track.codec == "mjpeg"
                else Decoder(track.context or new_context(track.codec), track.timed)
            )
            self._selector = PacketSelector(
                decoder, self._demand, self._name, live=True, by_stamps=track.all_keys
            )
            self._codec = track.codec
        selector = self._selector
        if skipped:
            passed = [Undecoded(skipped)] if track.all_keys else selector.jump(skipped)
            yield from ((item, packet.clock) for item in passed)
        yield from _timed(selector, selector.feed(packet))

    def finish(self) -> TimedItems:
        """The connection is lost. Its last frames may still show a change."""
        if self._selector:
            yield from _timed(self._selector, self._selector.finish())


def _timed(selector: PacketSelector, items: Iterator[Frame | Undecoded]) -> TimedItems:
    for item in items:
        source = selector.source
        earlier = source.reached - selector.shown if source and source.track.timed else 0.0  # if reordered
        yield item, (source.clock if source else 0.0) - (earlier if 0 < earlier < 2 else 0.0)


class JpegCamera:
    """A USB camera's MJPEG, in which each buffer is one picture."""

    def __init__(self, demand: Demand, name: str) -> None:
        self.ring, self._receiver, self._track = (
            PacketRing(),
            PacketReceiver(demand, name),
            VideoTrack("mjpeg"),
        )

    def items(self, jpeg: bytes, clock: float) -> TimedItems:
        packet = picture_packet(jpeg, self._track, clock)
        self.ring.add(packet)
        return self._receiver.items(packet)


def picture_packet(data: bytes, track: VideoTrack, clock: float | None = None) -> Encoded:
    now = time.monotonic() if clock is None else clock
    packet = av.Packet(len(data))  # FFmpeg's own buffer has the padding that its decoders read into
    if data:
        packet.update(data)
    return Encoded(packet, track, now, True, len(data), now, now)
