"""What the server answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

from aiohttp import web

from streamproc.errors import suggest
from streamproc.sinks.base import RunContext
from streamproc.text import to_json
from streamproc.web.board import Board, teach_errors
from streamproc.web.gallery import (
    MODEL_INPUT,
    SNAPSHOT,
    THUMBNAIL,
    TILE,
    VIDEO,
    Gallery,
    Rendition,
    Shot,
    Slot,
)
from streamproc.web.metrics import CONTENT_TYPE, Metrics

T = TypeVar("T")

MOST_VIEWERS = 32  # requests in progress for pictures or events; the other routes stay free
STALL_SECONDS = 10.0  # a viewer that takes longer over one picture or event is cut off
_PICTURE_SECONDS = 3.0  # the wait for a still
_LONGEST_INTERVAL = 12.0  # which grows by the time between a stream's results, up to this
_RENEWAL_SECONDS = 1.0  # of a lease, by a request that is waiting
_FEED_SECONDS = 0.2  # the page's wait for a frame. It is short, since all tabs share six connections
_HEARTBEAT_SECONDS = 15.0
_STATE_SECONDS = 0.1  # one state serves all who ask within this time

_RENDITIONS = {"video": VIDEO, "tile": TILE, "thumbnail": THUMBNAIL}
_BOUNDARY = "streamproc-6f1c0b7e52d94a38"


class Routes:
    """The handlers. Everything here runs on the server's thread."""

    def __init__(self, run: RunContext, board: Board, gallery: Gallery) -> None:
        self._run, self._board, self._gallery = run, board, gallery
        self._metrics = Metrics(run, board.statuses)
        self._news = asyncio.Event()
        self._viewers = 0
        self._states: dict[bool, tuple[bytes, float]] = {}  # the brief and the full, and when each expires

    def wake(self) -> None:
        """Have every waiting request look again."""
        self._news.set()
        self._news.clear()

    def table(self) -> Iterator[web.RouteDef]:
        for name in ("state", "health", "metrics"):
            yield web.get(f"/{name}", getattr(self, name))
        for name in ("events", "feed", "snapshot.jpg", "input.png", "video.mjpg"):
            yield web.get(f"/{name}", getattr(self, name.partition(".")[0]), allow_head=False)

    async def state(self, request: web.Request) -> web.Response:
        brief = "brief" in request.query
        body, expires = self._states.get(brief, (b"", 0.0))
        if time.monotonic() >= expires:
            body = to_json(self._board.state(brief=brief))
            self._states[brief] = body, time.monotonic() + _STATE_SECONDS
        return web.Response(body=body, content_type="application/json")

    async def health(self, request: web.Request) -> web.Response:
        streams, stats = self._board.statuses(), self._run.stats()
        teaching = teach_errors(stats, streams)
        ok = bool(streams) and set(streams.values()) <= {"online", "ended"}
        ok &= not (stats.sink_errors or teaching)
        delays = {name: round(self._run.pace(name).latency_ms, 1) for name in streams}
        failing = {name: list(each.sink_errors) for name, each in stats.streams.items() if each.sink_errors}
        body = to_json(
            {
                "ok": ok,
                "streams": streams,
                "sink_errors": stats.sink_errors,
                "teach_errors": teaching,
                "failing": failing,
                "delay_ms": delays,
                "sink_losses": stats.sink_losses,
            }
        )
        return web.Response(body=body, status=200 if ok else 503, content_type="application/json")

    async def metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=self._metrics.text(), headers={"Content-Type": CONTENT_TYPE})

    async def snapshot(self, request: web.Request) -> web.StreamResponse:
        return await self._still(request, _of_stream(request, self._gallery.videos), SNAPSHOT, "image/jpeg")

    async def input(self, request: web.Request) -> web.StreamResponse:
        regions = _of_stream(request, self._gallery.inputs)
        region = request.query.get("region", next(iter(regions)))
        if region not in regions:
            raise web.HTTPNotFound(text=f"There is no such region{suggest(region, filter(None, regions))}.\n")
        return await self._still(request, regions[region], MODEL_INPUT, "image/png")

    async def feed(self, request: web.Request) -> web.StreamResponse:
        """The page's video: every picture newer than `after`, of the streams with these `ids`, in one form.

        The page asks again once it has drawn them. So a grid of any size takes one of a browser's six
        connections, and a slow viewer skips frames instead of falling behind.
        """
        query, videos = request.query, self._gallery.videos
        rendition, names = _RENDITIONS.get(query.get("as", ""), TILE), self._board.names()
        try:
            after, ids = int(query.get("after", 0)), map(int, query.get("ids", "").split("-"))
            slots = {id: slot for id in ids if (slot := videos.get(names.get(id, "")))}
        except ValueError:
            raise web.HTTPBadRequest(text="after and ids must be whole numbers.\n") from None

        def fresh() -> dict[int, Shot]:
            return {i: s for i, slot in slots.items() if (s := slot.ask(rendition)) and s.serial > after}

        async def parts() -> AsyncIterator[bytes]:
            for index, shot in (await self._until(fresh, _FEED_SECONDS)).items():
                jpeg = await self._gallery.file(shot, rendition)
                name = f"{shot.serial} {shot.age:.3f}"
                yield _part(f'Content-Disposition: form-data; name="{index}"; filename="{name}"', jpeg)
            yield f"--{_BOUNDARY}--\r\n".encode()

        with self._viewing():
            return await _send(request, f"multipart/form-data; boundary={_BOUNDARY}", parts())

    async def video(self, request: web.Request) -> web.StreamResponse:
        """Motion JPEG, framed so that its reader has each picture without waiting for the next.

        A browser shows a picture once it has the next part's headers, so it gets those early, with no length.
        FFmpeg and other programs need each part's length to know where it ends.
        """
        slot, seen = _of_stream(request, self._gallery.videos), 0
        for_browser = "image/" in request.headers.get("Accept", "")

        def fresh() -> Shot | None:
            shot = slot.ask(VIDEO)
            return shot if shot and shot.serial > seen else None

        async def parts() -> AsyncIterator[bytes]:
            nonlocal seen
            if for_browser:
                yield _headers()
            while slot in self._gallery.videos.values():  # until its stream is removed
                if shot := await self._until(fresh, _RENEWAL_SECONDS):
                    seen, jpeg = shot.serial, await self._gallery.file(shot, VIDEO)
                    if for_browser:
                        yield jpeg + b"\r\n" + _headers()
                    else:
                        yield _part(f"Content-Length: {len(jpeg)}", jpeg)

        with self._viewing():
            if self._status(request) != "starting":
                await self._first(request, slot, VIDEO)
            return await _send(request, f"multipart/x-mixed-replace; boundary={_BOUNDARY}", parts())

    async def events(self, request: web.Request) -> web.StreamResponse:
        async def messages() -> AsyncIterator[bytes]:
            seen = self._board.last_change
            yield b"event: state\ndata: %b\n\n" % to_json(self._board.state())
            while True:
                changes = await self._until(partial(self._board.changes_after, seen), _HEARTBEAT_SECONDS)
                seen = changes[-1]["id"] if changes else seen
                yield b"".join(b"event: change\ndata: %b\n\n" % to_json(each) for each in changes) or b":\n\n"

        with self._viewing():
            return await _send(request, "text/event-stream", messages())

    async def _still(
        self, request: web.Request, slot: Slot, rendition: Rendition, kind: str
    ) -> web.StreamResponse:
        async def body(shot: Shot) -> AsyncIterator[bytes]:
            yield await self._gallery.file(shot, rendition)

        with self._viewing():
            shot = (
                slot.ask(rendition) if "now" in request.query else await self._first(request, slot, rendition)
            )
            if not shot:
                return web.Response(status=204)
            return await _send(request, kind, body(shot), Age=str(int(shot.age)))

    async def _first(self, request: web.Request, slot: Slot, rendition: Rendition) -> Shot:
        """The picture that there is, or the next, or else a 503."""
        if self._status(request) == "offline":
            raise web.HTTPServiceUnavailable(text="This stream is offline.\n")
        interval = self._board.interval(request.query.get("stream", next(iter(self._gallery.videos), "")))
        patience = _PICTURE_SECONDS + min(interval, _LONGEST_INTERVAL)
        if shot := await self._until(lambda: slot.ask(rendition), patience):
            return shot
        raise web.HTTPServiceUnavailable(text="No picture is arriving from this stream.\n")

    def _status(self, request: web.Request) -> str:
        return _of_stream(request, self._board.statuses())

    async def _until(self, look: Callable[[], T], seconds: float) -> T:
        """The first true answer of `look`, or its last. It is asked often enough to keep a lease."""
        deadline = time.monotonic() + seconds
        while not (found := look()) and (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _RENEWAL_SECONDS)):
                    await self._news.wait()
        return found

    @contextmanager
    def _viewing(self) -> Iterator[None]:
        if self._viewers >= MOST_VIEWERS:
            raise web.HTTPServiceUnavailable(
                text="There are too many viewers.\n", headers={"Retry-After": "5"}
            )
        self._viewers += 1
        try:
            yield
        finally:
            self._viewers -= 1


def _of_stream(request: web.Request, table: Mapping[str, T]) -> T:
    """The entry for the stream that the request names, or else for the first."""
    name = request.query.get("stream", next(iter(table), ""))
    if name not in table:
        raise web.HTTPNotFound(text=f"There is no such stream{suggest(name, table)}.\n")
    return table[name]


async def _send(
    request: web.Request, content_type: str, chunks: AsyncIterator[bytes], **headers: str
) -> web.StreamResponse:
    """Send each chunk once the viewer has taken the last, and hang up on one who stalls."""
    response = web.StreamResponse(headers={"Content-Type": content_type, **headers})
    try:
        await response.prepare(request)
        async for chunk in chunks:
            async with asyncio.timeout(STALL_SECONDS):
                await response.write(chunk)
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response


def _part(header: str, jpeg: bytes) -> bytes:
    return _headers(header) + jpeg + b"\r\n"


def _headers(*lines: str) -> bytes:
    """The start of a part."""
    return "\r\n".join([f"--{_BOUNDARY}", *lines, "Content-Type: image/jpeg", "", ""]).encode()
