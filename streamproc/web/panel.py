"""How a part of the page adds routes to the server, and hears what the web sink hears."""

from collections.abc import Iterable, Sequence
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import StreamprocError, in_words
from streamproc.events import Event, Evidence, Result
from streamproc.sinks.base import RunContext
from streamproc.text import to_json

MOST_BYTES = 64 * 1024  # of a request's body, unless its route says otherwise


class Panel:
    """The server's side of one tab.

    On the sink's thread it gets `add_stream`, `remove_stream`, `on_event`, `write`, `take_evidence` and
    `close`. `wants_evidence` is asked on busy threads. The rest runs on the server's, and must not block it.
    """

    name: str

    def __init__(self, run: RunContext) -> None:
        self.run = run

    def add_stream(self, stream: StreamInfo) -> None: ...

    def remove_stream(self, name: str) -> None: ...

    def on_event(self, event: Event) -> None: ...

    def write(self, results: Sequence[Result]) -> None: ...

    def wants_evidence(self, result: Result) -> bool:
        return False

    def take_evidence(self, result: Result, evidence: Evidence) -> None: ...

    def close(self) -> None: ...

    def routes(self) -> Iterable[web.RouteDef]:
        """Each is a `web.get(path, handler)` or a `self.writing(path, handler)`."""
        return ()

    def summary(self) -> Any:
        """What `/state` gives under `panels` and this panel's name. It is asked several times a second."""
        return None

    def may_write(self) -> bool:
        """Whether the pipeline's owner has asked for this panel's writing routes. If not, they answer 404."""
        return False

    def writing(self, path: str, handler: Handler, most_bytes: int = MOST_BYTES) -> web.RouteDef:
        """A route that changes something. The server has already checked the token and the origin.

        `request.read()` refuses more than `most_bytes`. A StreamprocError becomes a 400 with its message.
        """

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
            except StreamprocError as error:
                raise web.HTTPBadRequest(text=f"{in_words(error)}\n") from None

        return web.post(path, guarded)


def json_response(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=to_json(value), status=status, content_type="application/json")


async def json_fields(request: web.Request, **kinds: Any) -> list[Any]:
    """The named fields of a JSON body, in order. Each must be of its type, such as `name=str | None`."""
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
