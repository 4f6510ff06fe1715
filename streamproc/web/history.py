"""The routes of the History tab. They answer only for the streams that this view serves."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Rgb
from streamproc.frames import Rect
from streamproc.frames.geometry import square_around
from streamproc.frames.pictures import read_picture
from streamproc.history.store import Json, Query, Stretch
from streamproc.kernels import to_rgb
from streamproc.web.panel import IMMUTABLE, Panel, View, json_response, number
from streamproc.web.pictures import thumbnail
from streamproc.web.state_bars import CELLS, bars

PAGE = 30  # events

_TYPES = {".jpg": "image/jpeg", ".mp4": "video/mp4", ".webm": "video/webm", ".mkv": "video/x-matroska"}


class HistoryPanel(Panel):
    name = "history"

    def routes(self) -> Iterable[web.RouteDef]:
        for handler in self.bars, self.events, self.thumbnail:
            yield web.get(f"/history/{handler.__name__}", handler)
        yield web.get("/history/{kind:picture|clip}", self.file)

    async def bars(self, request: web.Request) -> web.Response:
        query = replace(self._query(request), kind=(), state=())
        if not 1 <= query.until - query.since < math.inf:
            raise web.HTTPBadRequest(text="`until` must be at least a second after `since`.\n")
        return await self.answer("history", self._bars, query)

    async def events(self, request: web.Request) -> web.Response:
        """List events, the newest first. For the next page, give the last one's `before` and `before_id`."""
        query, history = self._query(request), self.view.history
        before = number(request, "before", math.inf), request.query.get("before_id", "")
        events = await self.view.threads.run("history", history.page, query, before, PAGE + 1)
        for event in events:
            event["other_camera"] = self._is_former_camera(event["stream"], event["camera"])
            event |= {kind: bool(event[kind]) for kind in ("picture", "clip")}  # the page never sees a path
        return json_response({"events": events[:PAGE], "more": len(events) > PAGE})

    async def thumbnail(self, request: web.Request) -> web.Response:
        id = request.query.get("id", "")
        jpeg = await self.view.threads.run("crops", lambda: thumbnail(event_crop(self.view, id)[1]))
        return web.Response(body=jpeg, content_type="image/jpeg", headers=IMMUTABLE)

    async def file(self, request: web.Request) -> web.FileResponse:
        """Send a picture or a clip. It answers Range requests, which a browser needs to seek in a clip."""
        id, kind = request.query.get("id", ""), request.match_info["kind"]
        _, path = await self.view.threads.run("history", _event_file, self.view, id, kind)
        name = f"inline; filename*=UTF-8''{quote(path.name)}"
        headers = {"Content-Type": _TYPES[path.suffix], "Content-Disposition": name}
        return web.FileResponse(path, headers=headers)

    def _query(self, request: web.Request) -> Query:
        given, served = request.query, self.view.streams
        names: dict[str, Any] = {key: [given[key]] for key in ("kind", "region", "state") if key in given}
        streams = [served.named(given["stream"]).info.name] if "stream" in given else list(served.by_name)
        since, until = number(request, "since", 0.0), number(request, "until", math.inf)
        return Query(since, until, stream=streams, **names)

    def _bars(self, query: Query) -> Json:
        history, now = self.view.history, time.time()
        served = {name: each for name, each in self.view.streams.by_name.items() if name in query.stream}
        stretches = [
            each._replace(stream=f"{each.stream} ({each.camera})")
            if self._is_former_camera(each.stream, each.camera)
            else each
            for each in history.stretches(query)
        ]
        for name, stream in served.items():  # an outage is stored only once it has ended
            if stream.outage and stream.outage.timestamp < query.until and now > query.since:
                stretches.append(Stretch("online", name, None, None, stream.outage.timestamp, now))
        lanes = [(name, region) for name, stream in served.items() for region in stream.info.regions]
        return {
            "cells": CELLS,
            "bars": bars(lanes, stretches, query),
            "started": history.started,
            "not_kept": [name for name in query.stream if not history.has_folder(name)],
            "trouble": history.trouble(),
        }

    def _is_former_camera(self, stream: str, camera: str | None) -> bool:
        """Whether this camera had the stream's name before the one that has it now."""
        return bool(camera and (now := self.view.streams.by_name.get(stream)) and camera != now.info.source)


def event_crop(view: View, id: str) -> tuple[Json, Rgb]:
    """Return an event, and the part of its picture that the model is given. It reads files."""
    event, path = _event_file(view, id, "picture")
    rgb = to_rgb(read_picture(path))
    rect = _seen_part(event, view.streams.named(event["stream"]).info, (rgb.shape[1], rgb.shape[0]))
    return event, rgb[rect.y : rect.y + rect.height, rect.x : rect.x + rect.width]


def _event_file(view: View, id: str, kind: str) -> tuple[Json, Path]:
    event = view.history.event(Query(stream=list(view.streams.by_name)), id)
    if event and Path(event[kind] or "").suffix in _TYPES:
        return event, Path(event[kind])
    raise web.HTTPNotFound(text=f"There is no such {kind}. It may have been deleted.\n")


def _seen_part(event: Json, stream: StreamInfo, size: tuple[int, int]) -> Rect:
    """Return the subject's square, or the region as it lies now, scaled to this picture's size."""
    if event["box"]:
        return square_around(Rect(*event["box"]), size, stream.pixel_aspect)
    if not (stream.size and (rect := stream.rects.get(event["region"]))):
        return Rect(0, 0, *size)
    across, down = size[0] / stream.size[0], size[1] / stream.size[1]
    width, height = math.ceil(rect.width * across), math.ceil(rect.height * down)
    return Rect(int(rect.x * across), int(rect.y * down), width, height)
