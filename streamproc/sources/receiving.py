"""Turns a live source's packets into frames, each with the time at which it was taken."""

from collections.abc import Iterator

import av

from streamproc.frames import Frame
from streamproc.sources.base import Demand, Undecoded
from streamproc.sources.decoding import Decoder, JpegDecoder, new_context
from streamproc.sources.ring import Encoded, VideoTrack
from streamproc.sources.selecting import PacketSelector

TimedItems = Iterator[tuple[Frame | Undecoded, float]]


class PacketReceiver:
    """Decodes the packets of one connection."""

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
            self._codec, all_keys = track.codec, track.all_keys
            self._selector = PacketSelector(decoder, self._demand, self._name, live=True, by_stamps=all_keys)
        selector = self._selector
        if skipped:
            passed = [Undecoded(skipped)] if track.all_keys else selector.jump(skipped)
            yield from ((item, packet.clock) for item in passed)
        yield from _timed(selector, selector.feed(packet))

    def finish(self) -> TimedItems:
        """Decode what is left after the connection is lost, since it may still show a change."""
        if self._selector:
            yield from _timed(self._selector, self._selector.finish())


def _timed(selector: PacketSelector, items: Iterator[Frame | Undecoded]) -> TimedItems:
    for item in items:
        source = selector.source
        earlier = source.reached - selector.shown if source and source.track.timed else 0.0  # if reordered
        yield item, (source.clock if source else 0.0) - (earlier if 0 < earlier < 2 else 0.0)


def picture_packet(data: bytes, track: VideoTrack, clock: float) -> Encoded:
    packet = av.Packet(len(data))  # FFmpeg's own buffer has the padding that its decoders read into
    if data:
        packet.update(data)
    return Encoded(packet, track, stamp=clock, key=True, size=len(data), clock=clock, reached=clock)
