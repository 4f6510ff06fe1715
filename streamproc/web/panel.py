"""The base class of a tab's routes, what it is handed, and helpers for reading requests."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

from streamproc.analysis.stream_info import StreamInfo
from streamproc.config.web_schema import Web
from streamproc.errors import ArgumentError
from streamproc.events import Event, Evidence, Result
from streamproc.history.combined import CombinedHistory
from streamproc.names import is_one_line
from streamproc.pipeline.editor import Editor
from streamproc.pipeline.home import Home
from streamproc.settings.values import composed
from streamproc.sinks.base import RunContext
from streamproc.text import to_json
from streamproc.web.streams import ServedStreams
from streamproc.web.threads import WorkerThreads

MOST_BYTES = 64 * 1024  # of a request's body, unless its route says otherwise
IMMUTABLE = {"Cache-Control": "private, max-age=3600"}  # the headers of a picture that its address identifies
_LONGEST_NAME = 64


class View(NamedTuple):
    """Everything that the routes of one browser view may use."""

    keys: Web
    run: RunContext
    editor: Editor | None
    history: CombinedHistory
    streams: ServedStreams
    threads: WorkerThreads
    home: Home | None = None  # only under `serve`


class Panel:
    """The server's side of one tab. A subclass needs only a `name` and `routes`, and a line in panels.py.

    Routes run on the server's thread, so they leave slow work to `view.threads`. A StreamprocError becomes
    a 400 with its message. The first seven methods are a sink's, and are called as sinks/base.py says.
    """

    name: ClassVar[str]

    def __init__(self, view: View) -> None:
        self.view = view

    def add_stream(self, stream: StreamInfo) -> None: ...

    def remove_stream(self, name: str) -> None: ...

    def on_event(self, event: Event) -> None: ...

    def write(self, results: Sequence[Result]) -> None: ...

    def needs_every_frame(self, stream: str) -> bool:
        return False

    def wants_evidence(self, result: Result) -> bool:
        return False

    def take_evidence(self, result: Result, evidence: Evidence) -> None: ...

    def routes(self) -> Iterable[web.RouteDef]:
        """Return the routes. Each is a `web.get(path, handler)` or a `self.writing(path, handler)`."""
        return ()

    def summary(self) -> Any:
        """Return this panel's entry under `panels` in `/state`. It is asked several times a second."""
        return None

    def may_write(self) -> bool:
        """Whether the pipeline's owner has asked for this panel's writing routes. If not, they answer 404."""
        return False

    async def answer(self, thread: str, job: Callable[..., Any], *args: Any) -> web.Response:
        """Run a job on the named worker thread, and answer with its result as JSON."""
        return json_response(await self.view.threads.run(thread, job, *args))

    def writing(self, path: str, handler: Handler, most_bytes: int = MOST_BYTES) -> web.RouteDef:
        """Make a POST route that changes something. The server has already checked the token and origin."""

        async def guarded(request: web.Request) -> web.StreamResponse:
            if not self.may_write():
                raise web.HTTPNotFound
            try:
                if (request.content_length or 0) > most_bytes:
                    raise web.HTTPRequestEntityTooLarge(most_bytes, 0)
                return await handler(request.clone(client_max_size=most_bytes + 1))
            except web.HTTPRequestEntityTooLarge:
                limit = f"{most_bytes / 1e6:.0f} MB" if most_bytes >= 1e6 else f"{most_bytes // 1024} KiB"
                return web.Response(status=413, text=f"That is too large: the limit is {limit}.\n")

        return web.post(path, guarded)


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")


async def json_fields(request: web.Request, **kinds: Any) -> list[Any]:
    """Return the named fields of a JSON body, in order. Each must be of its type, as in `name=str | None`."""
    try:
        body = await request.json()
    except (ValueError, RecursionError, LookupError):
        body = None
    if not isinstance(body, dict):
        raise web.HTTPBadRequest(text="The body must be a JSON object.\n")
    for name, kind in kinds.items():
        if not isinstance(body.get(name), kind):
            raise web.HTTPBadRequest(text=f"`{name}` is missing, or of the wrong type.\n")
    return [body.get(name) for name in kinds]


def number(request: web.Request, name: str, default: float) -> float:
    """Return a number from the query."""
    if name not in request.query:
        return default
    with suppress(ValueError):
        if abs(value := float(request.query[name])) < 1e12:
            return value
    raise web.HTTPBadRequest(text=f"`{name}` must be a number.\n")


def checked_name(text: str, what: str) -> str:
    """The name that a person has typed for a camera, a region or a question, as the file will have it."""
    if not (name := composed(text.strip())):
        raise ArgumentError(f"give the {what} a name")
    if len(name) > _LONGEST_NAME or not is_one_line(name):
        raise ArgumentError(f"a {what}'s name may have {_LONGEST_NAME} characters, on one line")
    if name == "<<":
        raise ArgumentError("<< has a special meaning in YAML: choose another name")
    return name
