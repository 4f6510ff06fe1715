"""Keeps LiteRT's native logging off the terminal. It reappears at DEBUG level, as `streamproc.litert`."""

import logging
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

log = logging.getLogger("streamproc.litert")

_NATIVE = re.compile(rb"^(?:VERBOSE|INFO|WARNING|ERROR): .*\n?", re.MULTILINE)
_redirecting = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """LiteRT has no log level to set, so the process's stderr is held back for the length of the block.

    Whatever other threads wrote meanwhile is passed on afterwards.
    """
    with _redirecting, ExitStack() as stack:
        try:
            stack.callback(os.close, terminal := os.dup(2))
            held = stack.enter_context(tempfile.TemporaryFile())
        except OSError:  # no stderr, or nowhere to hold it
            held = None
        if held is None:
            yield
            return
        try:
            os.dup2(held.fileno(), 2)
            yield
        finally:
            os.dup2(terminal, 2)
            held.seek(0)
            written = held.read()
            if others := _NATIVE.sub(b"", written):
                os.write(2, others)
            relay(b"".join(_NATIVE.findall(written)).decode(errors="replace"))


def relay(text: str) -> None:
    for line in text.splitlines():
        log.debug("%s", line)
