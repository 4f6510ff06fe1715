"""Finds the reference cycles that some code leaves behind."""

import gc
from collections import Counter
from contextlib import contextmanager


@contextmanager
def collector_off():
    """Yields a function that returns whatever has become unreachable since, but was not freed."""

    def garbage():
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        gc.set_debug(0)
        return list(gc.garbage)

    gc.disable()
    gc.collect()
    gc.freeze()  # so that a search passes over all of Numba, and takes no time
    try:
        yield garbage
    finally:
        gc.garbage.clear()
        gc.unfreeze()
        gc.enable()


def kinds(garbage):
    return Counter(type(each).__qualname__ for each in garbage())
