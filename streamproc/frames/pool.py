"""Image-sized buffers that are used again and again."""

import weakref

import numpy as np
from numpy.typing import NDArray

from streamproc.frames.buffers import packed_length
from streamproc.frames.frame import Frame, frame_over


class Pool:
    """A buffer comes back when the last view of it is gone, so whoever holds one may keep it."""

    def __init__(self) -> None:
        self._length = 0
        self._free: list[bytearray] = []

    def take(self, length: int) -> NDArray[np.uint8]:
        """Only one thread may take buffers. They may come back on any."""
        if length != self._length:
            self._length, self._free = length, []
        memory = self._free.pop() if self._free else bytearray(length)
        lease = np.frombuffer(memory, np.uint8)  # every view of it has it as its base
        weakref.finalize(lease, self._free.append, memory).atexit = False
        return lease

    def copy(self, frame: Frame) -> Frame:
        owned = frame_over(
            self.take(packed_length(frame.format, frame.size)), frame.descriptor, frame.timestamp
        )
        for target, plane in zip(owned.planes, frame.planes, strict=True):
            np.copyto(target, plane)
        return owned
