"""Hands freed memory back to the system. That affects the whole process, so only the command does it."""

import ctypes
import sys
import threading
import time

TRIM_SECONDS = 20.0


def trim_regularly() -> None:
    """glibc keeps what each thread has freed, so without this a long run's memory would creep up."""
    if sys.platform == "linux":
        threading.Thread(target=_trim_for_ever, name="streamproc-trim", daemon=True).start()


def _trim_for_ever() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # musl has none, and needs none
    while trim:
        time.sleep(TRIM_SECONDS)
        trim(0)
