"""Threads for slow work, so that the server goes on answering."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

Value = TypeVar("Value")
Args = TypeVarTuple("Args")


class WorkerThreads:
    """Has one thread for each name, made at its first job. So viewers never cost more than a few cores."""

    def __init__(self) -> None:
        self._threads: dict[str, ThreadPoolExecutor] = {}

    def run(self, name: str, job: Callable[[*Args], Value], *args: *Args) -> asyncio.Future[Value]:
        """Call it on the server's thread. A waiting job whose viewer has left is skipped."""
        if name not in self._threads:
            self._threads[name] = ThreadPoolExecutor(1, f"web-{name}")
        return asyncio.wrap_future(self._threads[name].submit(job, *args))

    def close(self) -> None:
        """Only the encoder's last job is waited for, since any other may hang on a broken disk."""
        for name, thread in self._threads.items():
            thread.shutdown(wait=name == "encoder", cancel_futures=True)
