"""Finds the pictures in an MJPEG stream by their own markers. Cameras get boundaries and lengths wrong."""

import re
from collections.abc import Iterable, Iterator

from streamproc.errors import SourceError

MOST_BYTES = 32 << 20

START = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n")
_JPEG_END = re.compile(rb"\xff[\xd8\xd9]")  # the next picture's start ends one that is cut short


def pictures_in(chunks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each picture's codec and bytes, as soon as its last byte has come."""
    data, searched = bytearray(), 0
    for chunk in chunks:
        data += chunk
        while start := START.search(data):
            del data[: start.start()]
            is_png = data[0] == 0x89
            if (end := _png_end(data, searched) if is_png else _jpeg_end(data, searched)) is None:
                break
            yield "png" if is_png else "mjpeg", bytes(data[:end])
            del data[:end]
            searched = 0
        else:
            del data[:-8]
        searched = max(0, len(data) - 8)
        if len(data) > MOST_BYTES:
            raise SourceError(f"it sends a picture of more than {MOST_BYTES >> 20} MiB")
    if data.startswith(b"\xff\xd8\xff"):  # some cameras leave out the end marker
        yield "mjpeg", bytes(data)


def _png_end(data: bytearray, searched: int) -> int | None:
    at = data.find(b"IEND", searched)
    return at + 8 if 0 <= at <= len(data) - 8 else None


def _jpeg_end(data: bytearray, searched: int) -> int | None:
    """Headers are stepped over by their lengths, since one may hold a thumbnail with its own markers."""
    at = 2
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] not in (0xD8, 0xD9, 0xDA):
        at += 1 if data[at + 1] == 0xFF else 2 + (data[at + 2] << 8 | data[at + 3])
    if at + 4 > len(data):
        return None
    if data[at] != 0xFF:  # it is cut short within its headers
        return 2
    marker = _JPEG_END.search(data, max(at, searched))
    return (marker.end() if marker[0] == b"\xff\xd9" else marker.start()) if marker else None
