"""Keeps a long run's memory flat."""

import ctypes
import gc
import sys
import time

TRIM_SECONDS, COLLECT_SECONDS = 20.0, 240.0


class Tidying:
    """Two things would make memory creep for days.

    Python looks for cycles among old objects only once these have grown by a quarter, and Numba's alone are
    so many that this hardly ever happens: old plans and failed requests pile up. And glibc keeps what each
    thread has freed, in case that thread wants it again.
    """

    def __init__(self) -> None:
        self._trimmed = self._collected = time.monotonic()

    def run_if_due(self) -> None:
        now = time.monotonic()
        if now - self._collected >= COLLECT_SECONDS and gc.isenabled():
            self._collected = now
            gc.collect()  # every thread pauses for about a tenth of a second
        if now - self._trimmed >= TRIM_SECONDS and sys.platform == "linux":
            self._trimmed = now
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # musl has none, and needs none
                trim(0)
