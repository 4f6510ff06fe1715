"""The caller's side of a run: `with`, `for` and their async forms, and where errors are raised."""

import asyncio
import atexit
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Self

from streamproc.events import Result, Stats
from streamproc.runtime.lifetime import Grace
from streamproc.runtime.supervisor import Supervisor

_POLL = 0.1  # a wait with a timeout can be interrupted, or cancelled, on every system


class Handle:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._life, self._router = supervisor, supervisor.life, supervisor.router
        self._starting, self._finished = threading.Lock(), threading.Event()
        self._started = self._raised = False
        self._unread: deque[Result] = deque()  # the rest of a frame's results

    def start(self) -> None:
        """Open the sources, load the models, compile and begin. `with` and `for` do this themselves."""
        self._start()

    def stop(self) -> None:
        """Ask for a quick end, and return at once. It is safe on any thread and in a signal handler."""
        self._life.stop()

    def close(self) -> None:
        """End it, finish its files, and raise any error that the loop has not."""
        self._close(hurry=False)
        self._raise_error()

    def run(self) -> Stats:
        """Run to the end, for the sinks alone."""
        self._router.results.close(discard=True)
        with self:
            while not self._finished.wait(_POLL):
                pass
        return self.stats()

    def stats(self) -> Stats:
        """Counts, rates and latency so far. It is safe on any thread, during the run or after it."""
        return self._router.stats()

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._close(hurry=error is not None)
        if error is None:
            self._raise_error()

    def __iter__(self) -> Iterator[Result]:
        self._router.results.has_reader = True  # before the start, so that the first frames get scores too
        owner, interrupted = self._start(), False
        try:
            while True:
                if self._unread or self._router.results.wait(_POLL):
                    if (result := self._next()) is None:
                        break
                    yield result
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            if owner:
                self._close(hurry=interrupted)
        self._raise_error()

    async def __aenter__(self) -> Self:
        await self._start_aside()
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, traceback)

    async def __aiter__(self) -> AsyncIterator[Result]:
        self._router.results.has_reader = True
        owner, results, cancelled = await self._start_aside(), self._router.results, False
        try:
            while True:
                await asyncio.sleep(0)  # results that are always ready must not starve the loop
                # The thread only waits, so a cancellation loses no result.
                if self._unread or results.wait(0) or await asyncio.to_thread(results.wait, _POLL):
                    if (result := self._next()) is None:
                        break
                    yield result
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            if owner:
                await asyncio.to_thread(self._close, cancelled)
        self._raise_error()

    def _next(self) -> Result | None:
        if not self._unread:
            self._unread.extend(self._router.results.get() or ())
        return self._unread.popleft() if self._unread else None

    def _start(self) -> bool:
        """Start the run, unless it has started. Returns whether this call started it."""
        with self._starting:
            if self._started:
                return False
            self._started, ending = True, threading.Thread(target=self._end, name="streamproc", daemon=True)
            try:
                self._supervisor.start()
                ending.start()
            except BaseException:
                self._raised = True
                self.stop()
                self._end()
                raise
            atexit.register(self._close)
            if self._finished.is_set():
                atexit.unregister(self._close)
            return True

    async def _start_aside(self) -> bool:
        try:
            return await asyncio.to_thread(self._start)
        except asyncio.CancelledError:
            self.stop()  # the start goes on, and then ends at once
            raise

    def _close(self, hurry: bool = True) -> None:
        self._life.stop(hurry=hurry)
        try:
            while self._life.began < math.inf and not self._finished.wait(_POLL):
                pass
        finally:
            self.stop()  # for Ctrl-C during the wait

    def _end(self) -> None:
        """Shut down stage by stage, draining each into the next. A stuck source or sink is abandoned."""
        life, router = self._life, self._router
        life.wait_for_end(self._supervisor.finished)
        try:
            # Only a file may wait for ever.
            if not any(route.backpressure for route in router.routes.values()):
                life.stopped = min(life.stopped, time.monotonic() + Grace.LIVE_END)
            self._supervisor.drain()
            life.ended = min(life.ended, time.monotonic())
            router.close()
            self._supervisor.release()
        finally:
            router.results.close()
            self._finished.set()
            atexit.unregister(self._close)

    def _raise_error(self) -> None:
        if not self._raised and (error := self._router.error()):
            self._raised = True
            raise error
