"""What a receiver's answer, or a broken connection, means for a message.

No cause quotes a library or a receiver, whose text may hold an address with a token in it.
"""

import errno
import os
import socket
import ssl
import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from http.client import responses

from streamproc.alerts.message import Outcome, Undelivered

PATIENCE = 30.0  # seconds for an answer. Giving up on a slow receiver would send it a second copy
LONGEST_RETRY_AFTER = 3600.0  # so that one wrong header cannot end all alerts


def answered(status: int, retry_after: str | None = None) -> Undelivered:
    """The failure that an HTTP status means. A timeout, a rate limit and a server's own fault may pass."""
    cause = f"the receiver answered {status} {responses.get(status, '')}".strip()
    if status >= 500 or status in (408, 425, 429):
        wait = min(max(_seconds(retry_after or ""), 0.0), LONGEST_RETRY_AFTER)
        return Undelivered(
            f"{cause}, and asked for a wait of {wait:.0f} s" if wait else cause, Outcome.NOT_TAKEN, wait
        )
    return Undelivered(cause, Outcome.TOO_LARGE if status == 413 else Outcome.REFUSED)


def broken(error: BaseException, sent: bool) -> Undelivered:
    """The failure of a connection. Once the request has been `sent`, it may have arrived."""
    causes = list(_causes(error))
    drop_tracebacks(error)

    def has(kind: type[BaseException]) -> bool:
        return any(isinstance(each, kind) for each in causes)

    if sent:
        cause = "no answer came in time" if has(TimeoutError) else "it hung up, or gave an unreadable answer"
        return Undelivered(cause, Outcome.UNCERTAIN)
    if has(ssl.SSLCertVerificationError):
        return Undelivered("its certificate is not trusted")
    if has(socket.gaierror):
        return Undelivered("its host's name cannot be found")
    if has(TimeoutError):
        return Undelivered("the connection timed out")
    if has(ssl.SSLError):
        return Undelivered("it does not answer with TLS: check the scheme and the port")
    numbers = (each.errno for each in causes if isinstance(each, OSError) and each.errno in errno.errorcode)
    return Undelivered(os.strerror(number) if (number := next(numbers, None)) else "the connection failed")


def drop_tracebacks(error: BaseException) -> None:
    """A refused connection's errors form cycles with their tracebacks, which hold the request."""
    for each in _causes(error):
        each.__traceback__ = None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Libraries wrap the system's error in their own. The chain is cut, since it may be a loop."""
    for _ in range(10):
        if error:
            yield error
            error = error.__cause__ or error.__context__


def _seconds(retry_after: str) -> float:
    """The header holds either whole seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return mktime_tz(date) - time.time() if (date := parsedate_tz(retry_after)) else 0.0
    except (OverflowError, ValueError):
        return 0.0
