"""A bounded queue of messages, delivered in order on a thread of its own, with retries."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from streamproc.events import Event

log = logging.getLogger(__name__)

MOST_MESSAGES, MOST_BYTES = 1000, 64_000_000  # beyond either, the oldest are lost
FILE_MESSAGES, FILE_BYTES = 100, 16_000_000  # at either, a file waits for a receiver that works
PAUSES = (0.25, 15.0)  # between attempts, doubling from the first to the second
GRACE_SECONDS = 3.0  # at a stop
_REPEAT_SECONDS = 60.0  # between two warnings


class Undelivered(Exception):
    """Its message names the cause, and holds no secret. If it is `final`, trying again would not help."""

    def __init__(self, cause: str, *, final: bool = False) -> None:
        super().__init__(cause)
        self.final = final

    @classmethod
    def answered(cls, status: int) -> "Undelivered":
        """For an HTTP status. A timeout, a rate limit and a server's own fault may pass."""
        return cls(f"the receiver answered {status}", final=status < 500 and status not in (408, 425, 429))


class _Message(NamedTuple):
    event: Event
    size: int
    expires: float


class RetryQueue:
    """`send` raises if it fails, and is tried until the message is `patience` seconds old."""

    def __init__(self, name: str, send: Callable[[Event], None], patience: float) -> None:
        self._name, self._send, self._patience = name, send, patience
        self.trouble: str | None = None  # why the last attempt failed
        self.losses: Counter[str] = Counter()  # by stream
        self._queue: deque[_Message] = deque()
        self._sending: _Message | None = None  # the oldest, which has left the queue
        self._bytes = 0
        self._changed = threading.Condition()
        self._closing = self._closed = False
        self._delivered_at = self._warned_at = -math.inf
        self._failing_since = math.inf
        self._thread: threading.Thread | None = None

    def post(self, event: Event) -> None:
        """It never waits for the receiver."""
        size = len(event.jpeg() or b"")  # encoded now, so that the queue holds no frame
        with self._changed:
            self._queue.append(_Message(event, size, time.monotonic() + self._patience))
            self._bytes += size
            while len(self._queue) > MOST_MESSAGES or self._bytes > MOST_BYTES:
                self.losses[self._take().event.stream] += 1
                self._warn("has too many messages waiting, and is losing the oldest")
            self._changed.notify_all()
        if self._thread is None:
            self._thread = threading.Thread(target=self._deliver_all, name="streamproc-sender", daemon=True)
            self._thread.start()

    def wait_for_room(self, stopping: Callable[[], bool]) -> None:
        """Hold a file back while the queue is long. A receiver that has failed for a while holds nothing."""
        with self._changed:
            while len(self._queue) >= FILE_MESSAGES or self._bytes >= FILE_BYTES:
                if stopping() or time.monotonic() - self._failing_since >= GRACE_SECONDS:
                    return
                self._changed.wait(0.05)

    def close(self, stopping: Callable[[], bool]) -> None:
        """Give queued messages a few seconds to be sent. Unless `stopping`, wait while they succeed."""
        began = stopped = time.monotonic()
        with self._changed:
            self._closing = True
            self._changed.notify_all()
            while self._queue or self._sending:
                now = time.monotonic()
                stopped = stopped if stopping() else now
                failing_since = max(began, self._delivered_at) if self.trouble else now
                if now - min(stopped, failing_since) >= GRACE_SECONDS:
                    break
                self._changed.wait(0.05)
            left = [*filter(None, [self._sending]), *self._queue]
            self.losses.update(message.event.stream for message in left)
            self._queue.clear()
            self._sending, self._closed = None, True
            self._send = lambda event: None  # the sink's own method would keep both of us in a cycle
            self._changed.notify_all()
        if left:
            log.warning("%s gave up %d waiting: %s", self._name, len(left), self.trouble or "out of time")
        elif self._thread:
            self._thread.join(0.1)

    def _take(self) -> _Message:
        self._bytes -= self._queue[0].size
        return self._queue.popleft()

    def _deliver_all(self) -> None:
        while self._deliver_next():  # a call of its own, so that an idle courier holds no picture
            pass

    def _deliver_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed)
            if self._closed:
                return False
            self._sending = message = self._take()
        pause = PAUSES[0]
        while True:
            failure = self._attempt(message.event)
            with self._changed:
                if self._closed:
                    return False
                self._failing_since = min(self._failing_since, time.monotonic()) if failure else math.inf
                left = message.expires - time.monotonic()
                if failure is None or failure.final or left <= 0:
                    self._finish(message, failure)
                    return True
                self.trouble = str(failure)
                self._warn(f"failed, and will be tried again: {failure}")
                if self._closing:
                    self._changed.wait_for(lambda: self._closed, PAUSES[0])
                else:
                    self._changed.wait_for(lambda: self._closing, min(pause, left))
                if self._closed:
                    return False
            pause = min(2 * pause, PAUSES[1])

    def _attempt(self, event: Event) -> Undelivered | None:
        try:
            self._send(event)
        except Undelivered as failure:
            # A refused connection's errors form cycles with their tracebacks, which hold the request.
            cause: BaseException | None = failure
            while cause:
                cause = cause.with_traceback(None).__context__
            return failure
        except Exception as error:  # a library's own text may quote an address with a token in it
            return Undelivered(f"sending raised {type(error).__name__}", final=True)
        return None

    def _finish(self, message: _Message, failure: Undelivered | None) -> None:
        if failure:
            self.losses[message.event.stream] += 1
            self._warn(f"lost a message: {failure}")
        else:
            self._delivered_at = time.monotonic()
        self._sending, self.trouble = None, str(failure) if failure else None
        self._changed.notify_all()

    def _warn(self, what: str) -> None:
        if time.monotonic() - self._warned_at >= _REPEAT_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("%s %s", self._name, what)
