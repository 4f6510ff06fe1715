"""What a decoder must be told before a key frame: for H.264 and HEVC, the parameter sets in force.

Those in a container or a camera's SDP may be missing or out of date. The stream's own replace them, and a
stream may send its own only once.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import av

_START = b"\0\0\0\1"
_START_CODE = re.compile(b"\0\0\1")
# For each codec: how a unit's first byte gives its type, and the types of slices and of parameter sets.
_UNITS = {"h264": (0, 31, range(1, 6), (7, 8)), "hevc": (1, 63, range(32), (32, 33, 34))}
_H264_SPS = 7


class Header(NamedTuple):
    extradata: bytes | None
    overrides: bytes = b""  # units to put before the key frame, where `extradata` is MP4's and out of date
    sequence: bytes | None = None  # what must stay the same within one copied file


class ParameterSets:
    """Keeps the parameter sets of one track up to date, from its key frames."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._codec = codec
        self._begin(extradata)

    def at(self, key: "av.Packet[Any]") -> Header:
        """The header in force at this key frame."""
        if key.has_sidedata("new_extradata"):  # as RTMP and MP4 announce a change
            self._begin(bytes(key.get_sidedata("new_extradata")))
        if self._codec not in _UNITS:
            return Header(self._extradata, sequence=self._extradata)
        self._sets |= self._sets_in(memoryview(key))
        units = [unit for _, units in sorted(self._sets.items()) for unit in units]
        if size := self._length_size:
            assert self._extradata
            stale = any(unit not in self._extradata for unit in units)
            overrides = b"".join(len(unit).to_bytes(size) + unit for unit in units) if stale else b""
            return Header(self._extradata, overrides, self._extradata + overrides)
        extradata = b"".join(_START + unit for unit in units) or None
        # Some cameras vary H.264's picture parameter sets, and players take those from the packets.
        sequence = b"".join(self._sets.get(_H264_SPS, [])) if self._codec == "h264" else extradata
        return Header(extradata, sequence=sequence)

    def _begin(self, extradata: bytes | None) -> None:
        self._extradata, self._length_size, self._sets = extradata, 0, dict[int, list[bytes]]()
        if extradata and self._codec in _UNITS:
            place = 4 if self._codec == "h264" else 21  # of lengthSizeMinusOne, in avcC and in hvcC
            if extradata[0] == 1 and len(extradata) > place:
                self._length_size = (extradata[place] & 3) + 1
            else:
                self._sets = self._sets_in(memoryview(extradata))

    def _sets_in(self, data: memoryview) -> dict[int, list[bytes]]:
        """The parameter sets in `data`, by type. Only what lies before the first slice is read."""
        (shift, mask, slices, wanted), sets = _UNITS[self._codec], dict[int, list[bytes]]()
        for start in self._starts(data):
            if (kind := data[start] >> shift & mask) in slices:
                break
            if kind in wanted:
                sets.setdefault(kind, []).append(bytes(data[start : self._end(data, start)]).rstrip(b"\0"))
        return sets

    def _starts(self, data: memoryview) -> Iterator[int]:
        if not (start := self._length_size):
            yield from (code.end() for code in _START_CODE.finditer(data) if code.end() < len(data))
        while 0 < start < len(data):
            yield start
            start = self._end(data, start) + self._length_size

    def _end(self, data: memoryview, start: int) -> int:
        if self._length_size:
            return start + int.from_bytes(data[start - self._length_size : start])
        return code.start() if (code := _START_CODE.search(data, start)) else len(data)
