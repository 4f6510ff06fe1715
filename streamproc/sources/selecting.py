"""Decides which of a video's packets are decoded.

A frame needs every frame since the last key frame. So packets that are not wanted yet wait in a backlog,
which is either decoded after all, or dropped at the next key frame.
"""

import heapq
import logging
import math
from collections.abc import Iterable, Iterator

from streamproc.frames import Frame
from streamproc.sources.base import LONGEST_INTERVAL, Demand, Undecoded
from streamproc.sources.decoding import Decoder
from streamproc.sources.ring import MOST_BYTES, Encoded

log = logging.getLogger(__name__)

JPEG_INTERVAL = 0.5  # where every frame is a key frame, `auto` looks at a still scene this often
_EARLY = 1e-3  # seconds by which a timestamp may be rounded down

Items = Iterator[Frame | Undecoded]


class PacketSelector:
    """Gives frames in the order that they are shown, with a count of those passed over before each.

    It is *asleep* while it decodes only key frames. While awake, it still puts off the frames that the stream
    does not want, provided that the packets' timestamps can be trusted (`by_stamps`).
    """

    def __init__(self, decoder: Decoder, demand: Demand, name: str, *, live: bool, by_stamps: bool) -> None:
        self._decoder, self._demand, self._name = decoder, demand, name
        self._live, self._by_stamps, self._mode = live, by_stamps, demand.decode
        self.shown = math.nan  # the stamp of the last frame given
        self.source: Encoded | None = None  # the packet whose decoding gave that frame
        self._furthest = -math.inf  # the latest stamp fed
        self._asleep_at: Encoded | None = None  # the key frame that the backlog follows
        self._backlog: list[Encoded] = []
        self._backlog_bytes = 0
        self._group: list[Encoded] = []  # a key frame, and the packets after it that are shown before it
        self._last_key = math.nan
        self._keys_stand_alone = False
        self._repeats = 0  # frames to come that have been given already
        self._optional: list[float] = []  # a heap of the stamps that are decoded only if others refer to them

    @property
    def awaits_key(self) -> bool:
        """Whether any other packet would only join the backlog."""
        return bool(self._asleep_at and not self._asleep_at.track.all_keys and not self._group)

    def feed(self, packet: Encoded) -> Items:
        if self._group:
            if not packet.key and packet.stamp < self._group[0].stamp and len(self._group) < 16:
                self._group.append(packet)
                return
            yield from self._at_key()
        self._furthest = packet.stamp if packet.key else max(self._furthest, packet.stamp)
        if self._is_boundary(packet):
            self._group = [packet]
            if not self._decoder.reorders:
                yield from self._at_key()
        elif self._asleep_at is None and self._is_wanted(packet):
            yield from self._decode([*self._take_backlog(), packet])
        else:
            yield from self._put_off(packet)

    def jump(self, missing: int) -> Items:
        """Note that `missing` packets will never come, and that the next is a key frame."""
        missing += len(self._take_backlog()) + len(self._group) + len(self._optional)
        missing += len(self._decoder.restart()) - self._repeats
        self._asleep_at, self._group, self._optional, self._repeats = None, [], [], 0
        yield from _passed_over(missing)

    def finish(self) -> Items:
        if self._group:
            yield from self._at_key()
        if self._asleep_at and self._mode == "auto":  # no key frame is left to show a change
            yield from self._catch_up()
        yield from self._restart()
        yield from _passed_over(len(self._take_backlog()))

    def _is_boundary(self, packet: Encoded) -> bool:
        """Whether it is a key frame at which something may be decided."""
        if not packet.key or (self._backlog and not self._asleep_at):
            return packet.key
        if packet.track.all_keys:
            return self._mode == "auto" and not 0 <= packet.stamp - self._last_key < JPEG_INTERVAL - _EARLY
        return self._mode != "all"

    def _is_wanted(self, packet: Encoded, stamp: float | None = None) -> bool:
        """Whether the stream would look at a frame of this stamp, or else at any that has been fed."""
        demand, may_drop = self._demand, self._live and packet.track.all_keys
        if not self._by_stamps or not (demand.rest or demand.skip or may_drop):
            return True
        since = (self._furthest if stamp is None else stamp) - self.shown
        if -2 < since < demand.skip - _EARLY:
            return False
        return not (-2 < since < demand.rest - _EARLY or (may_drop and demand.busy())) or demand.watched()

    def _put_off(self, packet: Encoded) -> Items:
        if packet.track.all_keys and not self._asleep_at and self._live:  # nothing will need it
            yield Undecoded(1)
            return
        self._backlog.append(packet)
        self._backlog_bytes += packet.size
        overdue = self._asleep_at and self._is_rare(packet.stamp - self._asleep_at.stamp)
        changed = self._asleep_at and self._mode == "auto" and not self._demand.still
        if overdue or changed or self._backlog_bytes > MOST_BYTES:
            yield from self._catch_up()

    def _is_rare(self, interval: float) -> bool:
        """Whether key frames are too rare to wait for. A file with `keyframes` gives only those anyway."""
        return interval > LONGEST_INTERVAL and (self._live or self._mode == "auto")

    def _at_key(self) -> Items:
        (key, *leading), self._group = self._group, []
        interval, self._last_key = key.stamp - self._last_key, key.stamp
        if self._asleep_at:
            wanted = self._is_wanted(key)
            frame = self._decode_alone(key) if wanted else None
            stays = not wanted or (frame and not (self._mode == "auto" and self._demand.shows_change(frame)))
            if not stays:
                yield from self._catch_up(may_give_up=bool(frame))
            if stays or self._backlog:
                self._asleep_at, self._keys_stand_alone = key, self._keys_stand_alone or wanted
                yield from _passed_over(len(self._take_backlog()) + len(leading) + (not wanted))
                yield from self._give([frame] if frame else [], key)
                return
        elif self._backlog and not any(self._is_wanted(each, each.stamp) for each in leading):
            yield from self._restart()
            yield from _passed_over(len(self._take_backlog()) + len(leading))
            leading = []
        yield from self._decode([*self._take_backlog(), key, *leading])
        may_sleep = self._mode == "keyframes" or (self._mode == "auto" and self._demand.still)
        if may_sleep and not self._is_rare(interval) and self._can_sleep_at(key, first=math.isnan(interval)):
            self._asleep_at = key
            yield from self._restart()

    def _can_sleep_at(self, key: Encoded, *, first: bool) -> bool:
        if key.track.all_keys:
            return self._mode == "auto"
        if key.packet.is_discard:  # it lies before the start of a trimmed file
            return False
        if not (self._keys_stand_alone or self._decoder.stands_alone(key.packet)):
            log.warning(
                "%s has no whole key frames, as with intra refresh, so every frame is decoded", self._name
            )
            self._mode = "all"
            return False
        self._keys_stand_alone |= not first  # such a stream may still begin with a whole one
        return True

    def _catch_up(self, *, may_give_up: bool = False) -> Items:
        """Decode the backlog after all. If asleep, start again from its key frame, but do not repeat that.

        With `may_give_up`, it stops once the machine is crowded, and leaves the rest in the backlog.
        """
        packets = self._take_backlog()
        key = self._asleep_at if self._asleep_at and not self._asleep_at.track.all_keys else None
        self._asleep_at, self._demand.catching_up = None, True
        try:
            for number, packet in enumerate([key, *packets], -1):
                if may_give_up and packets and self._demand.turns.crowded:
                    self._backlog = packets[max(0, number) :]
                    yield from self._restart()
                    return
                if packet:
                    self._repeats += packet is key
                    yield from self._decode([packet])
        finally:
            self._demand.catching_up = False

    def _decode_alone(self, key: Encoded) -> Frame | None:
        with self._demand.turn(key=True):
            return self._decoder.decode_alone(key.packet)

    def _decode(self, packets: Iterable[Encoded]) -> Items:
        for packet in packets:
            if packet.track.all_keys and self._live and not self._is_wanted(packet, packet.stamp):
                yield Undecoded(1)
                continue
            optional = self._decoder.reorders and not packet.key and not self._is_wanted(packet, packet.stamp)
            optional = optional and packet.track.codec in ("h264", "hevc") and not packet.packet.is_discard
            if optional:
                heapq.heappush(self._optional, packet.stamp)
            with self._demand.turn(key=packet.key and not self._demand.catching_up):
                frames = self._decoder.decode(packet.packet, only_if_referenced=optional)
            yield from self._give(frames, packet)

    def _restart(self) -> Items:
        yield from self._give(self._decoder.restart(), self.source)
        yield from _passed_over(len(self._optional))
        self._optional, self._repeats = [], 0

    def _give(self, frames: list[Frame], source: Encoded | None) -> Items:
        self.source = source
        for frame in frames:
            if self._repeats:
                self._repeats -= 1
                continue
            stamp = frame.timestamp if frame.timestamp is not None else source.stamp if source else math.nan
            missed = 0
            while self._optional and self._optional[0] < stamp + 1e-6:
                missed += heapq.heappop(self._optional) < stamp - 1e-6
            self.shown = stamp
            yield from _passed_over(missed)
            yield frame

    def _take_backlog(self) -> list[Encoded]:
        backlog, self._backlog, self._backlog_bytes = self._backlog, [], 0
        return backlog


def _passed_over(count: int) -> list[Undecoded]:
    return [Undecoded(count)] if count > 0 else []
