"""The History panel's routes. They tell only of the cameras that this view serves."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Result, Rgb
from streamproc.frames import Rect
from streamproc.frames.geometry import square_around
from streamproc.frames.pictures import read_picture
from streamproc.history.combined import CombinedHistory
from streamproc.history.store import Json, Query, Stretch
from streamproc.images import encoded, shrunk
from streamproc.kernels import to_rgb
from streamproc.sinks.base import RunContext
from streamproc.web.panel import Panel, json_response
from streamproc.web.state_bars import CELLS, bars
from streamproc.web.worker import PanelThread, number

PAGE = 30  # events

_THUMBNAIL_SIDE = 320
_TYPES = {".jpg": "image/jpeg", ".mp4": "video/mp4", ".webm": "video/webm", ".mkv": "video/x-matroska"}
_KEEP = {"Cache-Control": "private, max-age=3600"}


class HistoryPanel(Panel):
    name = "history"

    def __init__(self, run: RunContext, history: CombinedHistory) -> None:
        super().__init__(run)
        self._history = history
        # Both are replaced and never altered, since other threads read them.
        self._streams: dict[str, StreamInfo] = {}
        self._offline_since: dict[str, float] = {}
        self._read, self._draw = PanelThread("history-read"), PanelThread("history-draw")

    def routes(self) -> Iterable[web.RouteDef]:
        for handler in self.bars, self.events, self.thumbnail:
            yield web.get(f"/history/{handler.__name__}", handler)
        yield web.get("/history/{kind:picture|clip}", self.file)

    def add_stream(self, stream: StreamInfo) -> None:
        self._streams = self._streams | {stream.name: stream}

    def remove_stream(self, name: str) -> None:
        self._streams, self._offline_since = (
            _without(self._streams, name),
            _without(self._offline_since, name),
        )

    def on_event(self, event: Event) -> None:
        self._history.memory.add(event)
        if event.kind == "offline":
            self._offline_since = self._offline_since | {event.stream: event.timestamp}
        elif event.kind == "online":
            self._offline_since = _without(self._offline_since, event.stream)

    def write(self, results: Sequence[Result]) -> None:
        self._history.memory.advance(results)

    def close(self) -> None:
        self._read.close()
        self._draw.close()

    async def bars(self, request: web.Request) -> web.Response:
        query = self._query(request)
        if not 1 <= query.until - query.since < math.inf:
            raise web.HTTPBadRequest(text="`until` must be at least a second after `since`.\n")
        return json_response(await self._read(self._bars, replace(query, kind=(), state=())))

    async def events(self, request: web.Request) -> web.Response:
        """The newest first. For the next page, give the last event's `before` and `before_id`."""
        before = number(request, "before", math.inf), request.query.get("before_id", "")
        return json_response(await self._read(self._events, self._query(request), before))

    async def thumbnail(self, request: web.Request) -> web.Response:
        _, crop = await self.crop_of(request.query.get("id", ""))
        jpeg = await self._draw(lambda: encoded(shrunk(crop, _THUMBNAIL_SIDE), ".jpg", 80))
        return web.Response(body=jpeg, content_type="image/jpeg", headers=_KEEP)

    async def file(self, request: web.Request) -> web.FileResponse:
        """It answers Range requests, which a browser needs to seek in a clip."""
        _, path = await self._read(self._file, request.query.get("id", ""), request.match_info["kind"])
        name = f"inline; filename*=UTF-8''{quote(path.name)}"
        return web.FileResponse(
            path, headers={"Content-Type": _TYPES[path.suffix], "Content-Disposition": name}
        )

    async def crop_of(self, id: str) -> tuple[Json, Rgb]:
        """An event, and the part of its picture that the model is given."""
        return await self._draw(self._crop_of, id)

    def _query(self, request: web.Request) -> Query:
        given = request.query
        if "stream" in given and given["stream"] not in self._streams:
            raise web.HTTPNotFound(text="There is no such stream.\n")
        names: dict[str, Any] = {
            key: [given[key]] for key in ("kind", "stream", "region", "state") if key in given
        }
        names.setdefault("stream", list(self._streams))
        since, until = number(request, "since", 0.0), number(request, "until", math.inf)
        return Query(since, until, **names)

    def _bars(self, query: Query) -> Json:
        now = time.time()
        stretches = [
            each._replace(stream=f"{each.stream} ({each.camera})")
            if self._is_other(each.stream, each.camera)
            else each
            for each in self._history.stretches(query)
        ]
        stretches += [
            Stretch("online", name, None, None, since, now)
            for name, since in self._offline_since.items()
            if name in query.stream and since < query.until and now > query.since
        ]
        infos = [info for name, info in self._streams.items() if name in query.stream]
        lanes = [(info.name, region) for info in infos for region in info.regions]
        return {
            "cells": CELLS,
            "bars": bars(lanes, stretches, query),
            "started": self._history.started,
            "not_kept": [name for name in query.stream if not self._history.has_folder(name)],
            "trouble": self._history.trouble(),
        }

    def _events(self, query: Query, before: tuple[float, str]) -> Json:
        events = self._history.page(query, before, PAGE + 1)
        for event in events:
            event["other_camera"] = self._is_other(event["stream"], event["camera"])
            event |= {kind: bool(event[kind]) for kind in ("picture", "clip")}  # the page never sees a path
        return {"events": events[:PAGE], "more": len(events) > PAGE}

    def _is_other(self, stream: str, camera: str | None) -> bool:
        """Whether this camera had the stream's name before the one that has it now."""
        return bool(camera and (info := self._streams.get(stream)) and camera != info.source)

    def _file(self, id: str, kind: str) -> tuple[Json, Path]:
        event = self._history.event(Query(stream=list(self._streams)), id)
        if event and Path(event[kind] or "").suffix in _TYPES:
            return event, Path(event[kind])
        raise web.HTTPNotFound(text=f"There is no such {kind}. It may have been deleted.\n")

    def _crop_of(self, id: str) -> tuple[Json, Rgb]:
        event, path = self._file(id, "picture")
        rgb = to_rgb(read_picture(path))
        rect = _seen_part(event, self._streams.get(event["stream"]), (rgb.shape[1], rgb.shape[0]))
        return event, rgb[rect.y : rect.y + rect.height, rect.x : rect.x + rect.width]


def _seen_part(event: Json, stream: StreamInfo | None, size: tuple[int, int]) -> Rect:
    """The subject's square, or the region as it lies now. The camera's resolution may have changed since."""
    if event["box"]:
        return square_around(Rect(*event["box"]), size, stream.pixel_aspect if stream else 1.0)
    if not (stream and stream.size and (rect := stream.rects.get(event["region"]))):
        return Rect(0, 0, *size)
    across, down = size[0] / stream.size[0], size[1] / stream.size[1]
    width, height = math.ceil(rect.width * across), math.ceil(rect.height * down)
    return Rect(int(rect.x * across), int(rect.y * down), width, height)


def _without(table: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key != name}
