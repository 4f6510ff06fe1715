"""The routes of the Regions tab. Without `edit`, the tab can only ask for the YAML of regions to add."""

import json
from collections.abc import Iterable
from typing import Any

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import ArgumentError
from streamproc.frames import as_rect
from streamproc.pipeline.editor import Editor
from streamproc.pipeline.regions import DrawnRegion
from streamproc.web.panel import Panel, checked_name, json_fields, json_response

_MOST_REGIONS = 256
_MOST_BYTES = 256 * 1024


class RegionsPanel(Panel):
    name = "regions"

    def may_write(self) -> bool:
        return bool(self.view.editor and self.view.keys.edit)

    def summary(self) -> Any:
        return self.view.editor and {"edit": self.may_write(), "unsaved": self._editor.unsaved()}

    def routes(self) -> Iterable[web.RouteDef]:
        yield web.get("/regions", self._list)
        yield web.get("/regions/yaml", self._yaml)
        if self.may_write():
            yield self.writing("/regions", self._draw, _MOST_BYTES)
            yield self.writing("/regions/save", self._save)
            yield self.writing("/regions/discard", self._discard)

    @property
    def _editor(self) -> Editor:
        if self.view.editor is None:
            raise web.HTTPNotFound
        return self.view.editor

    async def _list(self, request: web.Request) -> web.Response:
        return await self._regions_of(self.view.streams.named(request.query.get("stream")).info)

    async def _yaml(self, request: web.Request) -> web.Response:
        stream = self.view.streams.named(request.query.get("stream")).info
        try:
            added = json.loads(request.query.get("added", "[]"))
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text="`added` must be JSON.\n") from None
        drawing = _drawing(added, stream)
        snippets = await self.view.threads.run("regions", self._editor.snippets, stream.name, drawing)
        return json_response([snippet._asdict() for snippet in snippets])

    async def _draw(self, request: web.Request) -> web.Response:
        name, regions, version = await json_fields(request, stream=str | None, regions=list, version=str)
        drawing = _drawing(regions, stream := self.view.streams.named(name).info)
        await self.view.threads.run("editor", self._editor.draw, stream.name, drawing, version)
        return await self._regions_of(stream)

    async def _save(self, request: web.Request) -> web.Response:
        return json_response({"file_had_changed": await self.view.threads.run("editor", self._editor.save)})

    async def _discard(self, request: web.Request) -> web.Response:
        return json_response({"problem": await self.view.threads.run("editor", self._editor.discard)})

    async def _regions_of(self, stream: StreamInfo) -> web.Response:
        now = await self.view.threads.run("regions", self._editor.regions, stream.name)
        regions = [region._asdict() for region in now.drawn]
        answer = {"regions": regions, "version": now.version, "shared": now.shared, "file": now.file}
        return json_response(answer)


def _drawing(items: Any, stream: StreamInfo) -> list[DrawnRegion]:
    if not isinstance(items, list) or len(items) > _MOST_REGIONS:
        raise ArgumentError(f"a camera can have a list of at most {_MOST_REGIONS} regions")
    drawing = []
    for item in items:
        name, rect, origin, teach = (
            item.get(key) if isinstance(item, dict) else None for key in ("name", "rect", "origin", "teach")
        )
        checked_name(name := name if isinstance(name, str) else "", "region")
        origin, teach = (None if each is None else str(each) for each in (origin, teach))
        rect = as_rect(rect, stream.drawn_on, f"the region {name!r}")
        drawing.append(DrawnRegion(name, rect, origin, teach=teach))
    return drawing
