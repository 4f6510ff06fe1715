"""A user's own object, as a sink."""

import sys
from typing import Any

from streamproc.errors import ArgumentError
from streamproc.events import Event, Picture, Result
from streamproc.sinks.base import Output


class UserSink(Output):
    lossless = True

    def __init__(self, sink: Any) -> None:
        self._sink, self.name = sink, type(sink).__name__
        self.takes_results, self.takes_stills = hasattr(sink, "write"), hasattr(sink, "on_event")
        self.takes_pictures = hasattr(sink, "show")
        if not (self.takes_results or self.takes_stills) or isinstance(sink, type):
            raise ArgumentError(
                f"a sink must be an object with a write(result) or on_event(event) method, not {sink!r}"
            )

    def on_event(self, event: Event) -> None:
        if self.takes_stills:
            holders = sys.getrefcount(event)
            self._sink.on_event(event)
            if sys.getrefcount(event) > holders:
                event.jpeg()  # an event that the sink has kept must not hold on to a frame and a model

    def write(self, result: Result) -> None:
        self._sink.write(result)

    def show(self, picture: Picture) -> None:
        self._sink.show(picture)

    def close(self) -> None:
        sink, self._sink = self._sink, None
        if hasattr(sink, "close"):
            sink.close()
