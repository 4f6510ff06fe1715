"""A thread for a panel's slow work, so that the server goes on answering."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from aiohttp import web

from streamproc.errors import StreamprocError

Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


class PanelThread:
    """It has no thread until its first job. A waiting job whose viewer has left is skipped."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"web-{name}")

    async def __call__(self, job: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
        """One of our own errors becomes a 400 with its message."""
        try:
            return await asyncio.wrap_future(self._thread.submit(job, *arguments))
        except StreamprocError as error:
            raise web.HTTPBadRequest(text=f"{_sentence(str(error))}\n") from None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


def _sentence(message: str) -> str:
    """A message may start with a path, and may hold a file name that is not UTF-8.

    >>> _sentence("give the class a name"), _sentence("doors/open is in the way")
    ('Give the class a name.', 'doors/open is in the way.')
    """
    first, space, rest = message.encode(errors="replace").decode().partition(" ")
    return (
        (first.capitalize() if first.isalpha() else first) + space + rest + "." * (message[-1:] not in ".?")
    )


def number(request: web.Request, name: str, default: float) -> float:
    """A number in the query."""
    if name not in request.query:
        return default
    with suppress(ValueError):
        if abs(value := float(request.query[name])) < 1e12:
            return value
    raise web.HTTPBadRequest(text=f"`{name}` must be a number.\n")
