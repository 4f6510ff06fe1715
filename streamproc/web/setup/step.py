"""The base class of a step of the Set up tab: its way to change the pipeline, and to take an upload."""

import asyncio
import os
import re
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from streamproc.disk import private, writing
from streamproc.errors import ArgumentError, StreamprocError
from streamproc.pipeline.home import Build, Home
from streamproc.sources.addresses import without_secrets
from streamproc.web.panel import Panel, View, json_response

_STALL_SECONDS = 60.0  # without a byte of an upload, after which it gives way to the next


class Setup:
    """What the steps share."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.steps: list[Step] = []
        self.done: deque[str] = deque(maxlen=256)  # the `once` keys of the latest changes
        self.uploading = asyncio.Lock()

    def describe(self) -> dict[str, Any]:
        data = self.home.read()
        about = {"folder": str(self.home.folder), "clock": time.strftime("%H:%M")}
        return about | {step.name: step.describe(data) for step in self.steps}


class Step(Panel):
    """A step builds its edits from typed fields. It never takes YAML, a key or a path from the page."""

    def __init__(self, view: View, setup: Setup) -> None:
        super().__init__(view)
        self.home, self._setup = setup.home, setup
        setup.steps.append(self)

    def may_write(self) -> bool:
        return True

    def describe(self, data: Any) -> Any:
        """Return this step's entry in `/setup`, which holds no secret. It runs on a worker thread."""
        return None

    async def change(
        self,
        request: web.Request,
        build: Build,
        around: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> web.Response:
        """Make the edits, unless a request with the same `once` has. The answer is that of `/setup`."""
        once = request.query.get("once", "")[:64]

        def job() -> dict[str, Any]:
            if once not in self._setup.done:
                with self.home.lock, around():
                    self.home.change(build)
                self._setup.done.extend(filter(None, [once]))
            return self._setup.describe()

        try:
            return await self.answer("editor", job)
        except StreamprocError as error:
            raise ArgumentError(self.plain(error)) from None

    def plain(self, error: Exception) -> str:
        """An error's words, without secrets, the server's folder or the lines of an unsaved file."""
        text = without_secrets(str(error)).replace(f"{self.home.folder}{os.sep}", "")
        return text if text.startswith("first mend") else re.sub(r"(?m)^pipeline\.yaml:[0-9]+: ", "", text)

    def uploading(
        self, path: str, suffixes: Collection[str], most_bytes: int, check: Callable[[Path], dict[str, Any]]
    ) -> web.RouteDef:
        """Make a route that takes a file as its body, and its name as `name`. `check` may refuse it."""

        async def receive(request: web.Request) -> web.Response:
            name, run, uploads = request.query.get("name", ""), self.view.threads.run, self.home.uploads
            if (suffix := Path(name).suffix.lower()) not in suffixes:
                raise ArgumentError(f"the file's name must end in one of {', '.join(sorted(suffixes))}")
            if not request.content_length or request.headers.get("Content-Encoding"):
                raise ArgumentError("the file is empty, or its length is not given")
            async with self._setup.uploading:
                partial = await run("uploads", uploads.make_room, request.content_length, suffix)
                try:
                    await self._store(request, partial)
                    found = await run("uploads", check, partial)
                    return json_response(found | {"file": await run("uploads", uploads.keep, partial, name)})
                except StreamprocError as error:
                    raise ArgumentError(
                        self.plain(error).replace(f"uploads{os.sep}{partial.name}", name)
                    ) from None
                finally:
                    with suppress(OSError):
                        partial.unlink()

        return self.writing(path, receive, most_bytes)

    async def _store(self, request: web.Request, path: Path) -> None:
        with writing("the upload"), open(path, "xb", opener=private) as file:
            while chunk := await _next_chunk(request):
                await self.view.threads.run("uploads", file.write, chunk)
            file.flush()
            await self.view.threads.run("uploads", os.fsync, file.fileno())


async def _next_chunk(request: web.Request) -> bytes:
    try:
        return await asyncio.wait_for(request.content.read(1 << 20), _STALL_SECONDS)
    except (TimeoutError, ConnectionError):
        raise ArgumentError("the upload was cut off: try again") from None
