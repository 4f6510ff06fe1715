"""Messages that wait for their destinations, each of which has a queue, and a thread while it is busy."""

import hashlib
import itertools
import json
import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streamproc.alerts.message import Destination, Message, Outcome, Undelivered
from streamproc.alerts.sending import deliver
from streamproc.alerts.store import Store, skipping_damage
from streamproc.text import to_json

log = logging.getLogger(__name__)

MOST_MESSAGES = 10_000  # for one destination. Beyond that, the oldest are lost
MOST_PICTURE_BYTES = 200_000_000  # for all of them. Beyond that, the oldest messages lose their pictures
FILE_MESSAGES = 50  # at this many, a file waits for a destination that works
PAUSES = (0.25, 15.0)  # between attempts, doubling from the first to the second
GRACE_SECONDS = 3.0  # at a stop
LATE_SECONDS = 30.0  # after which a message says that it is late
MOST_LATE = 5  # late messages that a person gets one by one. More are summed up in one
_RECENT = 10
_REPEAT_SECONDS = 60.0  # between two warnings


@dataclass(eq=False)
class Letter:
    """One message for one destination."""

    number: int
    message: Message  # it has its picture only until that is in the store
    picture_bytes: int
    stored: bool = False
    lasting: bool = True  # whether it should outlast the process. A file's messages do not
    copies: int = 0  # the attempts that may have arrived


@dataclass(eq=False)
class Channel:
    """The queue of one destination of one rule."""

    destination: Destination
    retry_for: float
    losses: Counter[str]  # its sink's, by stream
    letters: deque[Letter] = field(default_factory=deque)
    refused: list[Letter] = field(default_factory=list)  # they are tried again after an edit or a restart
    sending: Sequence[Letter] = ()
    recent: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=_RECENT))
    trouble: str | None = None  # why the last attempt failed
    failing_since: float = math.inf
    retry_at: float = 0.0
    asked_to_wait: bool = False  # whether the destination chose `retry_at`
    hurried: threading.Event = field(default_factory=threading.Event)  # it ends the wait for `retry_at`
    busy: bool = False  # whether it has a thread
    warned_at: float = -math.inf


def key_of(destination: Destination) -> str:
    return hashlib.sha256(destination.address.encode(errors="backslashreplace")).hexdigest()[:32]


class Outbox:
    """It is safe on any thread. Messages go out in order, but one that is refused holds up no other."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._channels: dict[str, dict[str, Channel]] = {}  # by rule, then by destination
        self._numbers = itertools.count(1)
        self._with_pictures: dict[Letter, None] = {}  # oldest first
        self._picture_bytes = 0
        self._in_use: list[Destination] = []  # those that a message is on its way to
        self._changed = threading.Condition()
        self._closed = False

    def channels(self, rule: str) -> list[Channel]:
        return list(self._channels.get(rule, {}).values())

    def load(self) -> None:
        """Take in the messages that an earlier process left. They go out once their rules are `address`ed."""
        rows = self._store.read(
            "SELECT number, rule, destination, json, copies, length(picture) FROM messages"
        )
        with self._changed:
            self._numbers = itertools.count(max([next(self._numbers), *(row[0] + 1 for row in rows)]))
            unread = {row[0] for row in rows}
            for number, rule, key, text, copies, size in rows:
                with skipping_damage():
                    letter = Letter(number, Message.load(json.loads(text)), size or 0, True, copies=copies)
                    channels = self._channels.setdefault(rule, {})
                    channels.setdefault(key, Channel(Destination(), 0.0, Counter())).letters.append(letter)
                    self._count_picture(letter)
                    unread.remove(number)
            self._store.write([("DELETE FROM messages WHERE number = ?", number) for number in unread])

    def address(
        self, rule: str, destinations: Iterable[Destination], retry_for: float, losses: Counter[str]
    ) -> None:
        """The rule is new, edited or gone. What waits for a destination that has gone passes to a new one."""
        with self._changed:
            old, new = self._channels.pop(rule, {}), {key_of(each): each for each in destinations}
            gone, channels = [old.pop(key) for key in old.keys() - new.keys()], {}
            for key, destination in new.items():
                channel = old.get(key) or (gone.pop() if gone else Channel(destination, retry_for, losses))
                channel.destination, channel.retry_for, channel.losses = destination, retry_for, losses
                channel.letters = deque(
                    sorted([*channel.refused, *channel.letters], key=lambda each: each.number)
                )
                channel.refused = []
                if not (channel.asked_to_wait and key in old):
                    _hurry(channel)
                if key not in old and (moved := [each for each in channel.letters if each.stored]):
                    self._store.write(
                        [
                            ("UPDATE messages SET destination = ? WHERE number = ?", key, each.number)
                            for each in moved
                        ]
                    )
                channels[key] = channel
                self._wake(channel)
            for channel in gone:
                if channel.letters:
                    log.warning(
                        "%d waiting messages were dropped with their destination", len(channel.letters)
                    )
                self._remove(channel, [*channel.letters, *channel.refused])
                _hurry(channel)
            if channels:
                self._channels[rule] = channels

    def rules(self) -> list[str]:
        return list(self._channels)

    def post(self, posts: Sequence[tuple[str, Message, bool]], also: list[tuple[Any, ...]]) -> bool:
        """Queue each rule's message, and say whether it should outlast the process.

        The messages are stored in one step with the statements in `also`, before any is sent. After a crash
        a rule has either made a message, or is still about to. Returns whether the store took them.
        """
        letters, statements = [], list(also)
        for rule, message, lasting in posts:
            for key, channel in self._channels.get(rule, {}).items():
                own = message if channel.destination.takes_pictures else replace(message, picture=None)
                letter = Letter(next(self._numbers), own, len(own.picture or b""), lasting=lasting)
                letters.append((channel, letter))
                if lasting:
                    row = letter.number, rule, key, to_json(own.dump()).decode(), own.picture
                    statements.append(("INSERT INTO messages VALUES (?, ?, ?, ?, 0, ?)", *row))
        stored = bool(statements) and self._store.write(statements)
        with self._changed:
            for channel, letter in letters:
                if stored and letter.lasting:
                    letter.stored, letter.message = True, replace(letter.message, picture=None)
                channel.letters.append(letter)
                self._count_picture(letter)
                if len(channel.letters) + len(channel.refused) > MOST_MESSAGES:
                    waiting = (each for each in channel.letters if each not in channel.sending)
                    oldest = channel.refused[0] if channel.refused else next(waiting)
                    self._lose(channel, [oldest], "too many messages are waiting")
                self._wake(channel)
        return stored

    def wait_for_room(self, rule: str, stopping: Callable[[], bool]) -> None:
        """Hold a file back while a queue is long. A destination that has failed for a while holds nothing."""
        with self._changed:
            for channel in self.channels(rule):
                while len(channel.letters) >= FILE_MESSAGES and not (stopping() or _has_failed(channel)):
                    self._changed.wait(0.05)

    def wait_until_sent(self, destination: Destination) -> None:
        """Give a message that is on its way to a destination that has been replaced a moment to arrive."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or destination not in self._in_use, GRACE_SECONDS)

    def close(self, stopping: Callable[[], bool]) -> None:
        """Give waiting messages a last try. Unless `stopping`, wait for as long as they go out."""
        with self._changed:
            channels = [channel for rule in self._channels for channel in self.channels(rule)]
            for channel in (each for each in channels if not each.asked_to_wait):
                channel.failing_since = math.inf
                _hurry(channel)
            stopped = time.monotonic()
            while any(map(_is_worth_waiting_for, channels)) and time.monotonic() - stopped < GRACE_SECONDS:
                stopped = stopped if stopping() else time.monotonic()
                self._changed.wait(0.05)
            for channel in channels:
                if channel.sending:
                    self._settle(channel, Undelivered("the run ended before it answered", Outcome.UNCERTAIN))
                self._lose(
                    channel,
                    [each for each in channel.letters if not each.stored],
                    channel.trouble or "the run ended",
                )
                if channel.letters:
                    log.warning(
                        "%s will get %d waiting messages at the next start",
                        channel.destination.name,
                        len(channel.letters),
                    )
                _hurry(channel)  # so that its thread ends
            self._closed = True
            self._changed.notify_all()

    def _wake(self, channel: Channel) -> None:
        if channel.letters and not channel.busy:
            channel.busy = True
            threading.Thread(
                target=self._send_all, args=[channel], name="streamproc-outbox", daemon=True
            ).start()

    def _send_all(self, channel: Channel) -> None:
        pause = PAUSES[0]
        while taken := self._next(channel):
            destination, message = taken
            failure = deliver(destination, message)
            with self._changed:
                self._in_use.remove(destination)
                if not self._closed:
                    outdated = failure is not None and destination is not channel.destination
                    self._settle(channel, failure, outdated)
                    waits = failure is not None and failure.outcome is not Outcome.REFUSED and not outdated
                    channel.asked_to_wait = waits and failure is not None and failure.retry_after > 0
                    channel.retry_at = (
                        time.monotonic() + max(pause, failure.retry_after) if failure and waits else 0.0
                    )
                    pause = min(2 * pause, PAUSES[1]) if waits else PAUSES[0]
                self._changed.notify_all()

    def _next(self, channel: Channel) -> tuple[Destination, Message] | None:
        """Wait until the next message may be tried. With none left, the channel's thread ends."""
        while (left := channel.retry_at - time.monotonic()) > 0:
            channel.hurried.wait(left)
            channel.hurried.clear()
        with self._changed:
            if self._closed or not channel.letters:
                channel.busy = False
                return None
            now, first = time.time(), channel.letters[0]
            is_backlog = len(channel.letters) > MOST_LATE and now - first.message.made >= LATE_SECONDS
            channel.sending = (
                list(channel.letters) if is_backlog and channel.destination.for_people else [first]
            )
            self._in_use.append(channel.destination)
            *earlier, last = channel.sending
            age, picture = now - last.message.made, last.message.picture
            if last.stored and last.picture_bytes:
                rows = self._store.read("SELECT picture FROM messages WHERE number = ?", last.number)
                picture = rows[0][0] if rows else None
            late = age if age >= LATE_SECONDS else 0.0
            backlog = tuple(each.message for each in earlier)
            return channel.destination, replace(last.message, picture=picture, late=late, earlier=backlog)

    def _settle(self, channel: Channel, failure: Undelivered | None, outdated: bool = False) -> None:
        """Record an attempt. One with `outdated` settings is made again, unless it may have arrived."""
        letters, channel.sending = [each for each in channel.sending if each in channel.letters], ()
        channel.trouble = str(failure) if failure else None
        channel.failing_since = min(channel.failing_since, time.monotonic()) if failure else math.inf
        if letters:
            _note(channel, letters[-1], failure)
        if failure is None:  # what was refused before this would now come out of order
            self._remove(channel, [*letters, *channel.refused])
        elif failure.outcome is Outcome.REFUSED and not outdated:
            self._lose(channel, letters, str(failure), keep=channel.destination.most_copies > 1)
        else:
            for letter in letters if failure.outcome is Outcome.UNCERTAIN else ():
                letter.copies += 1
                if letter.stored and channel.destination.most_copies < math.inf:
                    self._store.write(
                        [("UPDATE messages SET copies = ? WHERE number = ?", letter.copies, letter.number)]
                    )
            oldest = time.time() - channel.retry_for
            spent = [
                each
                for each in letters
                if each.copies >= channel.destination.most_copies or each.message.made <= oldest
            ]
            self._lose(channel, spent, str(failure))
            # Those behind it expire too. With a very short `retry_for`, they still get time for one attempt.
            oldest = min(oldest, time.time() - LATE_SECONDS)
            expired = itertools.takewhile(lambda each: each.message.made <= oldest, channel.letters)
            self._lose(channel, list(expired), str(failure))
            _warn(channel, f"failed, and will be tried again: {failure}")

    def _lose(self, channel: Channel, letters: Sequence[Letter], why: str, keep: bool = False) -> None:
        for letter in (each for each in letters if each not in channel.refused):
            channel.losses[letter.message.event.stream] += 1
            _warn(channel, f"did not get a message: {why}")
            if keep and letter.lasting and time.time() - letter.message.made < channel.retry_for:
                channel.letters.remove(letter)
                channel.refused.append(letter)
        self._remove(channel, [each for each in letters if not (keep and each in channel.refused)])

    def _remove(self, channel: Channel, letters: Sequence[Letter]) -> None:
        if stored := [letter for letter in letters if letter.stored]:
            self._store.write([("DELETE FROM messages WHERE number = ?", each.number) for each in stored])
        for letter in letters:
            (channel.refused if letter in channel.refused else channel.letters).remove(letter)
            self._picture_bytes -= letter.picture_bytes
            self._with_pictures.pop(letter, None)

    def _count_picture(self, letter: Letter) -> None:
        if letter.picture_bytes:
            self._with_pictures[letter] = None
            self._picture_bytes += letter.picture_bytes
        while self._picture_bytes > MOST_PICTURE_BYTES:
            del self._with_pictures[oldest := next(iter(self._with_pictures))]
            self._picture_bytes -= oldest.picture_bytes
            oldest.picture_bytes, oldest.message = 0, replace(oldest.message, picture=None)
            if oldest.stored:
                self._store.write([("UPDATE messages SET picture = NULL WHERE number = ?", oldest.number)])


def _hurry(channel: Channel) -> None:
    channel.retry_at = 0.0
    channel.hurried.set()


def _has_failed(channel: Channel) -> bool:
    return time.monotonic() - channel.failing_since >= GRACE_SECONDS


def _is_worth_waiting_for(channel: Channel) -> bool:
    """Stored messages lose nothing by waiting for the next start, so one failure is enough for them."""
    if channel.letters and channel.letters[-1].stored and not channel.sending:
        return channel.failing_since == math.inf
    return bool(channel.letters) and not _has_failed(channel)


def _note(channel: Channel, letter: Letter, failure: Undelivered | None) -> None:
    message, event = letter.message, letter.message.event
    if channel.recent and channel.recent[0]["id"] == event.id:
        channel.recent.popleft()
    channel.recent.appendleft(
        {"id": event.id, "alert": message.alert, "destination": channel.destination.name}
        | {name: getattr(event, name) for name in ("kind", "stream", "region", "state")}
        | {"timestamp": time.time(), "outcome": failure.outcome.value if failure else "delivered"}
        | {"cause": failure and str(failure)}
    )


def _warn(channel: Channel, what: str) -> None:
    if time.monotonic() - channel.warned_at >= _REPEAT_SECONDS:
        channel.warned_at = time.monotonic()
        log.warning("%s %s", channel.destination.name, what)
