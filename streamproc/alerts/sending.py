"""One attempt at a message. If its picture is refused, a smaller one goes, and then the text alone."""

import logging
import time
from dataclasses import replace

from streamproc.alerts.failures import drop_tracebacks
from streamproc.alerts.message import Destination, Message, Outcome, Undelivered

log = logging.getLogger(__name__)

PROBE_SECONDS = 3600.0  # after a picture is refused, until the next larger size is tried again
_FULL, _SMALL, _NONE = range(3)  # the sizes of a picture, in the order in which they are tried
_FOR_A_PHONE, _THUMBNAIL = (1280, 80), (480, 60)  # the longer side and the JPEG quality


def deliver(destination: Destination, message: Message) -> Undelivered | None:
    """Returns why it failed, if it did. It begins with the size of picture that the destination last took."""
    if not (jpeg := message.picture):
        return _as_final(_attempt(destination, message))
    before, refusal = destination.sizes_refused, None
    may_probe = before > _FULL and time.monotonic() - destination.refused_at >= PROBE_SECONDS
    for size in range(before - may_probe, _NONE + 1):
        failure = _attempt(destination, replace(message, picture=_sized(jpeg, size, destination.for_people)))
        if not failure or failure.outcome is not Outcome.TOO_LARGE or size == _NONE:
            break
        refusal, destination.refused_at = failure, time.monotonic()
    failure = _as_final(failure)
    if not failure or (refusal and failure.outcome is not Outcome.REFUSED):  # else the picture is not why
        destination.sizes_refused = size
    if destination.sizes_refused > before:
        gets = "smaller pictures" if size == _SMALL else "the text alone"
        log.warning("%s refused a picture, so it now gets %s: %s", destination.name, gets, refusal)
    return failure


def _attempt(destination: Destination, message: Message) -> Undelivered | None:
    try:
        destination.send(message)
    except Undelivered as failure:
        drop_tracebacks(failure)
        return Undelivered(str(failure), failure.outcome, failure.retry_after)
    except Exception as error:  # a library's own text may quote an address with a token in it
        return Undelivered(f"sending raised {type(error).__name__}", Outcome.REFUSED)
    return None


def _as_final(failure: Undelivered | None) -> Undelivered | None:
    """Text that is too large cannot be made any smaller."""
    if failure and failure.outcome is Outcome.TOO_LARGE:
        return Undelivered(str(failure), Outcome.REFUSED)
    return failure


def _sized(jpeg: bytes, size: int, for_people: bool) -> bytes | None:
    """A program gets the whole frame first, since an event's `box` is in its pixels."""
    from streamproc import images

    if size == _NONE:
        return None
    if size == _FULL and not for_people:
        return jpeg
    side, quality = _FOR_A_PHONE if size == _FULL else _THUMBNAIL
    return min(jpeg, images.encoded(images.shrunk(images.decoded(jpeg), side), ".jpg", quality), key=len)
