"""Keeps a transport stream's video on one track, however its tracks come, go or are renumbered.

PyAV passes over every track that appears after the start, so a renumbered video would just vanish.
"""

import io
from typing import Any

import numpy as np

_PACKET, _SYNC, _NO_TRACK = 188, 0x47, 0x1FFF
_VIDEO_TYPES = {0x01, 0x02, 0x10, 0x1B, 0x24, 0x33}  # MPEG-1, 2 and 4, H.264, H.265, H.266


class TrackKeeper(io.RawIOBase):
    """Wraps a file. If MPEG-TS tables renumber the video, it undoes that. Other formats pass unchanged."""

    def __init__(self, file: io.RawIOBase) -> None:
        self._file, self._position = file, 0
        self._ready = bytearray()
        self._is_transport, self._phase = True, 0
        self._first: dict[int, int] = {}  # the video's track in each program: at the start, and now
        self._now: dict[int, int] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset -= len(self._ready)
        self._position, self._now = self._file.seek(offset, whence), dict(self._first)
        self._ready.clear()
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not self._ready:
            if not self._is_transport:
                return self._file.readinto(buffer) or 0
            self._fill(len(buffer))
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        del self._ready[:count]
        return count

    def close(self) -> None:
        self._file.close()
        super().close()

    def _fill(self, most: int) -> None:
        """Read up to the end of a packet."""
        data = bytearray(self._file.read(most) or b"")
        if self._position == 0:  # a capture may begin in the middle of a packet
            while len(data) < 4 * _PACKET and (more := self._file.read(4 * _PACKET)):
                data += more
            phases = [n for n in range(_PACKET) if data[n : 4 * _PACKET : _PACKET] == bytes([_SYNC] * 4)]
            self._is_transport, self._phase = bool(phases), min(phases, default=0)
        start = (self._phase - self._position) % _PACKET
        while self._is_transport and (short := (start - len(data)) % _PACKET):
            if not (more := self._file.read(short)):
                break
            data += more
        self._position += len(data)
        if self._is_transport and (count := (len(data) - start) // _PACKET) > 0:
            self._steady(np.frombuffer(data, np.uint8, count * _PACKET, start).reshape(count, _PACKET))
        self._ready += data

    def _steady(self, packets: np.ndarray) -> None:
        done, whole = 0, packets[:, 0] == _SYNC
        tracks = (packets[:, 1].astype(np.int32) & 0x1F) << 8 | packets[:, 2]
        for row in np.flatnonzero(whole & (packets[:, 1] & 0x40 > 0)):  # those that begin a table or a frame
            if found := _video_track(packets[row].tobytes()):
                self._move(packets[done:row], tracks[done:row])
                self._first.setdefault(found[0], found[1])
                self._now[found[0]], done = found[1], int(row) + 1
                if self._now != self._first:
                    packets[row, 1:3] = divmod(_NO_TRACK, 256)
        self._move(packets[done:], tracks[done:])

    def _move(self, packets: np.ndarray, tracks: np.ndarray) -> None:
        for program, now in self._now.items():
            if now != (first := self._first[program]):
                for old, new in (first, _NO_TRACK), (now, first):
                    packets[tracks == old, 1] = packets[tracks == old, 1] & 0xE0 | new >> 8
                    packets[tracks == old, 2] = new & 0xFF


def _video_track(packet: bytes) -> tuple[int, int] | None:
    """The program's number and its video's track, if the packet begins a program map table."""
    body = packet[5 + packet[4] :] if packet[3] & 0x20 else packet[4:]
    table = body[1 + body[0] :] if body else b""
    if len(table) < 12 or table[0] != 2 or table[1] & 0xC0 != 0x80:
        return None
    at = 12 + ((table[10] & 0x0F) << 8 | table[11])
    end = min(len(table), ((table[1] & 0x0F) << 8 | table[2]) - 1)
    while at + 5 <= end:
        if table[at] in _VIDEO_TYPES:
            return table[3] << 8 | table[4], (table[at + 1] & 0x1F) << 8 | table[at + 2]
        at += 5 + ((table[at + 3] & 0x0F) << 8 | table[at + 4])
    return None
