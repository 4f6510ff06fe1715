"""The Teach panel's routes. Each names its region with `stream` and `region` in the query."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from aiohttp import web

from streamproc.analysis.stream_info import StreamInfo
from streamproc.events import Event, Evidence, Result
from streamproc.sinks.base import RunContext
from streamproc.web.history import HistoryPanel
from streamproc.web.panel import Panel, json_fields, json_response
from streamproc.web.worker import PanelThread, number

if TYPE_CHECKING:
    from streamproc.web.classroom import Classroom
    from streamproc.web.viewfinder import Sight

MOST_UPLOAD_BYTES = 25_000_000
MOST_UPLOADS = 2  # that are held in memory at once. Others wait their turn, unread
UPLOAD_SECONDS = 120.0  # for one to arrive, so that a stalled one gives up its turn
FRESH_SECONDS = 3.0  # an older picture is never captured. It is also the wait for a new one

_MOST_JSON_BYTES = 500_000  # enough to name every example
_KEEP = {"Cache-Control": "private, max-age=3600"}  # an id stands for one version of one picture


class TeachPanel(Panel):
    name = "teach"

    def __init__(self, run: RunContext, history: HistoryPanel) -> None:
        super().__init__(run)
        self._history = history
        self._rooms: dict[tuple[str, str | None], Classroom] = {}  # replaced and never altered
        self._uploads = asyncio.Semaphore(MOST_UPLOADS)
        # A capture must not wait for thumbnails or for cross-validation.
        self._workers = self._edit, self._look, self._draw, self._think = [
            PanelThread(f"teach-{job}") for job in ("edit", "look", "draw", "think")
        ]

    def may_write(self) -> bool:
        return bool(self._rooms)

    def summary(self) -> Any:
        return [{"stream": stream, "region": region} for stream, region in self._rooms]

    def routes(self) -> Iterable[web.RouteDef]:
        for handler in self.live, self.examples, self.report, self.nearest, self.picture, self.model:
            yield web.get(f"/teach/{handler.__name__}", handler)
        for handler in self.capture, self.label, self.dismiss, self.correct, self.undo:
            yield self.writing(f"/teach/{handler.__name__}", handler)
        yield self.writing("/teach/upload", self.upload, MOST_UPLOAD_BYTES)
        yield self.writing("/teach/start-again", self.start_again)
        yield self._editing("add_class", name=str)
        yield self._editing("rename_class", label=str, name=str)
        yield self._editing("delete_class", label=str)
        yield self._editing("move", ids=list, label=str)
        yield self._editing("delete", ids=list)

    def add_stream(self, stream: StreamInfo) -> None:
        rooms = {key: room for key, room in self._rooms.items() if key[0] != stream.name}
        for region, taught in stream.taught.items():
            from streamproc.web.classroom import Classroom  # teaching is loaded only if it is used
            from streamproc.web.moments import MOST_BYTES

            room = self._rooms.get((stream.name, region))
            if not room or (room.folder, room.followed) != (taught.folder, region in stream.followed):
                room = Classroom(taught, region in stream.followed)
            room.update(taught)
            rooms[stream.name, region] = room
            for each in rooms.values():
                each.moments.most_bytes = MOST_BYTES // len(rooms)
        self._rooms = rooms

    def remove_stream(self, name: str) -> None:
        self._rooms = {key: room for key, room in self._rooms.items() if key[0] != name}

    def on_event(self, event: Event) -> None:
        room = self._rooms.get((event.stream, event.region))
        if room and event.kind == "leave" and event.track is not None:
            room.moments.subject_left(event.track)

    def write(self, results: Sequence[Result]) -> None:
        for key in {(result.stream, result.region) for result in results} & self._rooms.keys():
            self._rooms[key].keep_present([result.track for result in results if result.region == key[1]])

    def wants_evidence(self, result: Result) -> bool:
        room = self._rooms.get((result.stream, result.region))
        if room is None or (room.followed and result.track is None):
            return False
        return room.viewfinder.is_wanted() or room.moments.wants(result)

    def take_evidence(self, result: Result, evidence: Evidence) -> None:
        room = self._rooms[result.stream, result.region]
        if room.viewfinder.is_wanted():
            room.viewfinder.take(result, evidence)
        if room.moments.wants(result):
            room.moments.take(result, evidence.crop())

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    async def live(self, request: web.Request) -> web.Response:
        return json_response(await self._look(self._room(request).live))

    async def examples(self, request: web.Request) -> web.Response:
        room = self._room(request)
        failing = str(room.folder) in self.run.stats().teach_errors
        return json_response(await self._look(room.examples, request.query.get("known"), failing))

    async def report(self, request: web.Request) -> web.Response:
        return json_response(await self._think(self._room(request).report))

    async def nearest(self, request: web.Request) -> web.Response:
        room = self._room(request)
        return json_response(await self._think(room.nearest, await _sight(room, request, lambda sight: True)))

    async def picture(self, request: web.Request) -> web.Response:
        room, id = self._room(request), request.query.get("id", "")
        if jpeg := await self._draw(room.picture, id, number(request, "time", 0.0)):
            return web.Response(body=jpeg, content_type="image/jpeg", headers=_KEEP)
        raise web.HTTPNotFound(text="That picture is gone, or cannot be read.\n")

    async def model(self, request: web.Request) -> web.Response:
        data = await self._think(self._room(request).review.model_file)
        return web.Response(
            body=data, headers={"Content-Disposition": 'attachment; filename="taught.tflite"'}
        )

    async def capture(self, request: web.Request) -> web.Response:
        """A held button never saves one frame twice."""
        room, (label,) = self._room(request), await json_fields(request, label=str)
        sight = await _sight(room, request, lambda sight: sight.captured_as != label)
        sight.captured_as = label
        return _changed([await self._edit(room.capture, label, sight)])

    async def upload(self, request: web.Request) -> web.Response:
        room, name = self._room(request), request.query.get("name", "picture")[:200]
        async with self._uploads:
            try:
                data = await asyncio.wait_for(request.read(), UPLOAD_SECONDS)
            except TimeoutError:
                raise web.HTTPRequestTimeout(text="The upload took too long to arrive.\n") from None
            return _changed([await self._edit(room.upload, request.query.get("label", ""), name, data)])

    async def label(self, request: web.Request) -> web.Response:
        """Make examples of some of the moments on offer."""
        room, (ids, label) = self._room(request), await _fields(request, ids=list, label=str)
        return _changed(await self._edit(room.label_moments, label, ids))

    async def dismiss(self, request: web.Request) -> web.Response:
        room, (ids,) = self._room(request), await _fields(request, ids=list)
        room.moments.settle(ids)
        return _changed([])

    async def correct(self, request: web.Request) -> web.Response:
        """Make an example of the picture of an event in the history."""
        room, (id, label) = self._room(request), await json_fields(request, event=str, label=str)
        event, crop = await self._history.crop_of(id)
        if self._rooms.get((event["stream"], event["region"])) is not room:
            raise web.HTTPBadRequest(text="That event is of another region.\n")
        return _changed([await self._edit(room.add, label, crop, event["timestamp"])])

    async def undo(self, request: web.Request) -> web.Response:
        room, (tokens,) = self._room(request), await _fields(request, undo=list)
        await self._edit(room.editor.undo, tokens)
        return _changed([])

    async def start_again(self, request: web.Request) -> web.Response:
        await self._edit(self._room(request).start_again)
        return _changed([])

    def _editing(self, method: str, **kinds: type) -> web.RouteDef:
        """A route that calls one of the editor's methods with the fields of its body."""

        async def handler(request: web.Request) -> web.Response:
            change = getattr(self._room(request).editor, method)
            return _changed([await self._edit(change, *await _fields(request, **kinds))])

        return self.writing(f"/teach/{method.replace('_', '-')}", handler, _MOST_JSON_BYTES)

    def _room(self, request: web.Request) -> "Classroom":
        """With no `stream`, it is the first taught region."""
        query = request.query
        key = (query["stream"], query.get("region")) if "stream" in query else next(iter(self._rooms), None)
        if key is None or (room := self._rooms.get(key)) is None:
            raise web.HTTPNotFound(text="That camera or region has no `teach` folder.\n")
        room.viewfinder.ask()
        return room


async def _sight(room: "Classroom", request: web.Request, suits: Callable[["Sight"], bool]) -> "Sight":
    """The newest picture of the region, or of the subject that `track` names, once one suits."""
    track = int(number(request, "track", 0)) if "track" in request.query else None
    deadline = time.monotonic() + FRESH_SECONDS
    while not ((sight := room.viewfinder.sights.get(track)) and sight.age < FRESH_SECONDS and suits(sight)):
        if time.monotonic() > deadline:
            cause = (
                "That subject is not in view."
                if room.followed
                else "No new picture is arriving from this camera."
            )
            raise web.HTTPServiceUnavailable(text=f"{cause}\n")
        room.viewfinder.ask()
        await asyncio.sleep(0.02)
    return sight


async def _fields(request: web.Request, **kinds: type) -> list[Any]:
    """As `json_fields`, where a list must hold only text."""
    values = await json_fields(request, **kinds)
    if not all(isinstance(item, str) for value in values if isinstance(value, list) for item in value):
        raise web.HTTPBadRequest(text="A list must hold only text.\n")
    return values


def _changed(tokens: list[str]) -> web.Response:
    """The answer is also the body that /teach/undo takes."""
    return json_response({"undo": tokens})
