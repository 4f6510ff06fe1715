"""The base classes of the sinks that take `when`."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from streamproc.alerts.announced import AnnouncedStates
from streamproc.alerts.former_names import rename_states
from streamproc.alerts.retry_queue import RetryQueue
from streamproc.alerts.selector import EventSelector
from streamproc.alerts.when import Chosen, Seconds, When
from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import SinkError
from streamproc.events import Event, Result
from streamproc.host import cache_folder
from streamproc.sinks.base import Output, RunContext

log = logging.getLogger(__name__)


class ChoosingSink(Output):
    """Calls `take` with each event that `when` and `cooldown` let through. Overrides must call `super()`.

    `identity` identifies the sink across restarts. Without one, it does not store its announced states.
    """

    def __init__(self, keys: Chosen, run: RunContext, identity: object = None) -> None:
        super().__init__(keys, run)
        self._when, self._cooldown, self._identity = keys.when or When(), keys.cooldown, identity
        self.selectors: dict[str, EventSelector] = {}
        self._chosen: deque[tuple[Event, bool]] = deque()
        self._last_heard = ""
        self._warned: set[str] = set()

    def take(self, event: Event, news: bool) -> None:
        """Act on a chosen event, and call `dealt_with` when done. After a SinkError it comes again."""
        raise NotImplementedError

    def dealt_with(self, event: Event) -> None:
        """A restart need not announce it again. It is safe on any thread."""
        if (selector := self.selectors.get(event.stream)) and selector.memory:
            selector.memory.remember(event)

    def memory_folder(self) -> Path:
        return cache_folder() / "announced"

    def check(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        warnings = set(self._when.check(self.name, {name: stream.states for name, stream in streams.items()}))
        for warning in sorted(warnings - self._warned):
            log.warning("%s", warning)
        self._warned = warnings
        return []

    def add_stream(self, stream: StreamInfo) -> None:
        if stream.name not in self.selectors:
            self.selectors[stream.name] = EventSelector(
                stream,
                self._when,
                self._cooldown,
                self._memory(stream),
                lambda *each: self._chosen.append(each),
            )
        elif stream.source != (selector := self.selectors[stream.name]).info.source:
            selector.memory = self._memory(stream)
        self.selectors[stream.name].describe(stream)
        for event in stream.standing:
            self.catch_up(event)

    def remove_stream(self, name: str) -> None:
        if memory := self.selectors.pop(name).memory:
            memory.save()

    def on_event(self, event: Event) -> None:
        if event.id != self._last_heard:  # the runtime repeats a call that met a full disk
            self._last_heard = event.id
            self.selectors[event.stream].hear(event)
        self._take_chosen()

    def catch_up(self, event: Event) -> None:
        if event.id != self._last_heard:
            self._last_heard = event.id
            self.selectors[event.stream].catch_up(event)
        self._take_chosen()

    def write(self, results: Sequence[Result]) -> None:
        for result in results:
            self.advance(result)

    def advance(self, result: Result) -> None:
        self.selectors[result.stream].advance(result)
        self._take_chosen()

    def tick(self) -> None:
        for selector in self.selectors.values():
            selector.tick()
        self._take_chosen()

    def close(self) -> None:
        for selector in self.selectors.values():
            if selector.memory:
                selector.memory.save()

    def _memory(self, stream: StreamInfo) -> AnnouncedStates | None:
        """The store of announced states. A file has none, since each run reads it from its start."""
        if self._identity is None or not stream.live:
            return None
        question = self._when.model_dump(exclude_defaults=True)
        listener = [self.name, self._identity, question, stream.name]
        rename_states(self.memory_folder(), listener, stream.source)
        return AnnouncedStates(self.memory_folder(), [*listener, stream.source])

    def _take_chosen(self) -> None:
        while self._chosen:
            chosen = self._chosen.popleft()
            try:
                self.take(*chosen)
            except SinkError:
                self._chosen.appendleft(chosen)
                raise


class Sent(Chosen):
    """The keys of a sink that sends messages."""

    picture: bool = True
    """Include a picture of the frame that caused the event."""


class Retried(Sent):
    retry_for: Seconds = 900.0
    """Seconds after which a message that cannot be delivered is given up."""


class SendingSink(ChoosingSink):
    """Calls `send` on its own thread with each chosen event, unless that only repeats a known state."""

    def __init__(self, name: str, keys: Sent, run: RunContext, identity: object) -> None:
        super().__init__(keys, run, identity)
        self.name, self.takes_event_pictures = name, keys.picture
        self._queue = RetryQueue(name, self._deliver, keys.retry_for if isinstance(keys, Retried) else 0.0)

    def send(self, event: Event) -> None:
        """Deliver one message, or raise Undelivered."""
        raise NotImplementedError

    def take(self, event: Event, news: bool) -> None:
        if news:
            if not self.selectors[event.stream].info.live:
                self._queue.wait_for_room(self.run.stopping)
            self._queue.post(event)

    def trouble(self) -> str | None:
        return self._queue.trouble

    def losses(self) -> Mapping[str, int]:
        return dict(self._queue.losses)

    def close(self) -> None:
        self._queue.close(self.run.stopping)
        super().close()

    def _deliver(self, event: Event) -> None:
        self.send(event)
        self.dealt_with(event)
