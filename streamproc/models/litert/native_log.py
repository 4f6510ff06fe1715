"""LiteRT's native logging, which goes straight to stderr and has no level to set.

It writes one line, its greeting, when a process's first interpreter starts. Only redirecting stderr can hide
that. The stderr of a program that imports streamproc is not ours to redirect, so only the command does it.
"""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_GREETING = re.compile(rb"INFO: Created TensorFlow Lite XNNPACK delegate.*\n")
_may_redirect = threading.Semaphore(0)


def hide_greeting() -> None:
    """Allow one redirection of this process's stderr."""
    _may_redirect.release()


@contextmanager
def without_greeting() -> Iterator[None]:
    """After `hide_greeting`, the first such block holds stderr back, and then passes on all but that line."""
    with ExitStack() as stack:
        held = None
        if _may_redirect.acquire(blocking=False):
            with suppress(OSError):  # there is no stderr, or nowhere to hold it
                stack.callback(os.close, terminal := os.dup(2))
                held = stack.enter_context(tempfile.TemporaryFile())
        if held is None:
            yield
            return
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(terminal, 2)
            held.seek(0)
            if others := _GREETING.sub(b"", held.read()):
                os.write(2, others)
