"""A user's own object, as a sink."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable
from contextlib import closing
from typing import Any

from streamproc.errors import ArgumentError
from streamproc.events import Event, Picture, Result
from streamproc.sinks.base import Output


class UserSink(Output):
    """An `async` method runs on `loop` if there is one, and else on a loop of this sink's own thread."""

    lossless = attended = True

    def __init__(self, sink: Any) -> None:
        self._sink, self.name = sink, type(sink).__name__
        self.takes_results, self.takes_stills = hasattr(sink, "write"), hasattr(sink, "on_event")
        self.takes_pictures = hasattr(sink, "show")
        if not (self.takes_results or self.takes_stills) or isinstance(sink, type):
            raise ArgumentError(
                f"a sink must be an object with a write(result) or on_event(event) method, not {sink!r}"
            )
        self.loop: asyncio.AbstractEventLoop | None = None
        self._runner = asyncio.Runner()  # it makes its loop when first used

    def on_event(self, event: Event) -> None:
        if self.takes_stills:
            holders = sys.getrefcount(event)
            self._finish(self._sink.on_event(event))
            if sys.getrefcount(event) > holders:
                event.jpeg()  # an event that the sink has kept must not hold on to a frame and a model

    def write(self, result: Result) -> None:
        self._finish(self._sink.write(result))

    def show(self, picture: Picture) -> None:
        self._finish(self._sink.show(picture))

    def close(self) -> None:
        sink, self._sink = self._sink, None
        with closing(self._runner):
            if hasattr(sink, "close"):
                self._finish(sink.close())

    def _finish(self, returned: object) -> None:
        """Wait for what an `async` method returned, so that calls stay in order and its errors are seen."""
        if not inspect.isawaitable(returned):
            return
        if self.loop and self.loop.is_running():
            asyncio.run_coroutine_threadsafe(_awaited(returned), self.loop).result()
        else:
            self._runner.run(_awaited(returned))


async def _awaited(awaitable: Awaitable[object]) -> None:
    await awaitable
