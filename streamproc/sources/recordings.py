"""A recording that is being read, and how to read headerless frames."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from io import RawIOBase

from streamproc.errors import SourceError
from streamproc.frames import Descriptor, Frame, PixelFormat, Size, usual_matrix
from streamproc.frames.buffers import packed_length
from streamproc.frames.frame import frame_over
from streamproc.frames.pool import Pool
from streamproc.sources.base import Undecoded

# Frames, and at their end a warning if something was wrong with them.
Frames = Generator[Frame | Undecoded, None, str | None]


@dataclass
class Recording:
    """A recording's frames, and what its header says. Closing a started `frames` releases its file."""

    frames: Frames
    fps: float | None = None
    length: int | None = None
    longest_gap: float = math.inf  # a longer jump in its timestamps is not a pause
    encoded: bool = False  # whether its packets pass through the ring


def raw_descriptor(raw: tuple[Size, PixelFormat]) -> Descriptor:
    """Headerless frames state no colour matrix, so they get the usual one for their size."""
    return Descriptor(*raw, matrix=usual_matrix(raw[0]))


def raw_frames(file: RawIOBase, name: str, descriptor: Descriptor, pool: Pool) -> Frames:
    """Tightly packed frames, each read straight into a pooled buffer, so that none is copied."""
    length, count = packed_length(descriptor.format, descriptor.size), 0
    with file:
        while (filled := _fill(file, (memory := pool.take(length)).data)) == length:
            count += 1
            yield frame_over(memory, descriptor)
    needs = "a frame of {}x{} {} takes {:,}".format(*descriptor.size, descriptor.format, length)
    if not count:
        raise SourceError(f"{name} is too short: it has {filled:,} bytes, and {needs}")
    if filled:
        return f"{name} ends with {filled:,} spare bytes, and {needs}: it is cut off, padded or another size"
    return None


def _fill(file: RawIOBase, memory: memoryview) -> int:
    filled = 0
    while filled < len(memory) and (count := file.readinto(memory[filled:])):
        filled += count
    return filled
