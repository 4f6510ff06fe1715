"""The routes of the Regions tab. Without `edit`, it can only ask for the YAML of regions to add."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import ArgumentError, StreamprocError
from streamproc.frames import as_rect
from streamproc.pipeline.editor import Editor
from streamproc.sinks.base import DrawnRegion, RunContext
from streamproc.web.panel import Panel, json_fields, json_response

T = TypeVar("T")

_MOST_REGIONS = 256
_LONGEST_NAME = 64
_ONE_LINE = re.compile(r"[^\x00-\x1f\x85\u2028\u2029\ud800-\udfff]+")
_MOST_BYTES = 256 * 1024


class RegionsPanel(Panel):
    name = "regions"

    def __init__(self, run: RunContext, editor: Editor, edit: bool) -> None:
        super().__init__(run)
        self._editor, self._edit = editor, edit
        self._streams: dict[str, StreamInfo] = {}
        self._one_at_a_time = asyncio.Lock()  # so that viewers never cost more than one core

    def add_stream(self, stream: StreamInfo) -> None:
        self._streams[stream.name] = stream

    def remove_stream(self, name: str) -> None:
        self._streams.pop(name, None)

    def may_write(self) -> bool:
        return self._edit

    def summary(self) -> Any:
        return {"edit": self._edit, "unsaved": self._editor.unsaved()}

    def routes(self) -> Iterable[web.RouteDef]:
        yield web.get("/regions", self._list)
        yield web.get("/regions/yaml", self._yaml)
        if self._edit:
            yield self.writing("/regions", self._draw, _MOST_BYTES)
            yield self.writing("/regions/save", self._save)
            yield self.writing("/regions/discard", self._discard)

    async def _list(self, request: web.Request) -> web.Response:
        return await self._described(self._named(request.query.get("stream")))

    async def _yaml(self, request: web.Request) -> web.Response:
        stream = self._named(request.query.get("stream"))
        try:
            added = _drawing(json.loads(request.query.get("added", "[]")), stream)
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        async with self._one_at_a_time:
            snippets = await _aside(lambda: self._editor.snippets(stream.name, added))
        return json_response([snippet._asdict() for snippet in snippets])

    async def _draw(self, request: web.Request) -> web.Response:
        name, regions, version = await json_fields(request, stream=str | None, regions=list, version=str)
        drawing = _drawing(regions, stream := self._named(name))
        await _aside(lambda: self._editor.draw(stream.name, drawing, version))
        return await self._described(stream)

    async def _save(self, request: web.Request) -> web.Response:
        return json_response({"file_had_changed": await _aside(self._editor.save)})

    async def _discard(self, request: web.Request) -> web.Response:
        await _aside(self._editor.discard)
        return web.Response(status=204)

    async def _described(self, stream: StreamInfo) -> web.Response:
        drawn, version, shared, file = await _aside(lambda: self._editor.regions(stream.name))
        regions = [region._asdict() for region in drawn]
        return json_response({"regions": regions, "version": version, "shared": shared, "file": file})

    def _named(self, name: str | None) -> StreamInfo:
        streams = dict(self._streams)
        if not (stream := streams.get(next(iter(streams), "") if name is None else name)):
            raise web.HTTPNotFound(text="There is no such stream.\n")
        return stream


async def _aside(call: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(call)
    except StreamprocError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


def _drawing(items: Any, stream: StreamInfo) -> list[DrawnRegion]:
    if not isinstance(items, list) or len(items) > _MOST_REGIONS:
        raise ArgumentError(f"a camera can have a list of at most {_MOST_REGIONS} regions")
    drawing = []
    for item in items:
        name, rect, origin = (
            item.get(key) if isinstance(item, dict) else None for key in DrawnRegion._fields
        )
        if not (
            isinstance(name, str)
            and name.strip()
            and len(name) <= _LONGEST_NAME
            and _ONE_LINE.fullmatch(name)
        ):
            raise ArgumentError(f"a region's name must be 1 to {_LONGEST_NAME} characters on one line")
        if name == "<<":
            raise ArgumentError("<< has a special meaning in YAML: choose another name")
        origin = origin if origin is None else str(origin)
        drawing.append(DrawnRegion(name, as_rect(rect, stream.drawn_on, f"the region {name!r}"), origin))
    return drawing
