"""One attempt at a message. If its picture is refused, a smaller one goes, and then the text alone."""

from collections.abc import Iterator
from dataclasses import replace

from streamproc.alerts.message import Destination, Message, Outcome, Undelivered

# The longer side and the JPEG quality.
_FOR_A_PHONE, _SMALL = (1280, 80), (480, 60)


def deliver(destination: Destination, message: Message) -> Undelivered | None:
    """Returns why it failed, if it did."""
    for picture in _pictures(destination, message.picture):
        try:
            destination.send(replace(message, picture=picture))
        except Undelivered as failure:
            # A refused connection's errors form cycles with their tracebacks, which hold the request.
            error: BaseException | None = failure
            while error:
                error = error.with_traceback(None).__context__
            if failure.outcome is not Outcome.TOO_LARGE:
                return Undelivered(str(failure), failure.outcome, failure.retry_after)
            cause = str(failure)
        except Exception as other:  # a library's own text may quote an address with a token in it
            return Undelivered(f"sending raised {type(other).__name__}", Outcome.REFUSED)
        else:
            return None
    return Undelivered(cause, Outcome.REFUSED)


def _pictures(destination: Destination, jpeg: bytes | None) -> Iterator[bytes | None]:
    """A program gets the whole frame first, since an event's `box` is in its pixels."""
    if jpeg:
        yield _shrunk(jpeg, *_FOR_A_PHONE) if destination.for_people else jpeg
        yield _shrunk(jpeg, *_SMALL)
    yield None


def _shrunk(jpeg: bytes, side: int, quality: int) -> bytes:
    from streamproc import images

    return min(jpeg, images.encoded(images.shrunk(images.decoded(jpeg), side), ".jpg", quality), key=len)
