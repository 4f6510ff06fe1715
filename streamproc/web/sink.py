"""The web sink: it keeps the board and the gallery, which the server reads."""

import errno
import logging
import os
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator

from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import ArgumentError, SinkError
from streamproc.events import Event, Evidence, Picture, Result
from streamproc.settings.section import Section
from streamproc.settings.values import Port
from streamproc.sinks.base import Output, PipelineView

if TYPE_CHECKING:
    from streamproc.web.panel import Panel
    from streamproc.web.server import Server

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "STREAMPROC_TOKEN"


class Web(Section):
    """The browser view, its routes and /metrics."""

    lone = "port"

    port: Port = 8080
    host: str = "127.0.0.1"
    token: Annotated[str | None, Field(repr=False)] = None
    """Required on any address but loopback. By default it is the environment's STREAMPROC_TOKEN."""
    edit: bool = False
    """Let the page change regions, and save them in this file."""

    @field_validator("token")
    @classmethod
    def _not_empty(cls, token: str | None) -> str | None:
        if token is not None and not token.strip():
            raise ValueError(
                "the token is empty, which would leave the view open: give one, or remove the key"
            )
        return token

    @classmethod
    def long_form(cls, value: Any) -> Any:
        host, _, port = str(value).rpartition(":")
        return {"host": host.strip("[]"), "port": port} if host else {"port": port}

    @classmethod
    def short_forms(cls, properties: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"type": ["integer", "string"], "description": "PORT or HOST:PORT"}]


class WebSink(Output):
    """Serves the view at `host`:`port`; port 0 picks a free one. Any address but loopback needs a `token`."""

    keys = Web
    takes_pictures = catches_up = True

    def __init__(
        self, port: int, host: str = "127.0.0.1", token: str | None = None, edit: bool = False
    ) -> None:
        from streamproc.web.access import is_loopback

        self._host, self.port, self._token, self._edit = host.strip("[]"), port, token, edit
        self.name = f"web {host}:{port}"
        if not 0 <= port < 65536:
            raise ArgumentError(f"the web port must be from 0 to 65535, not {port}")
        if not token and not is_loopback(self._host):
            raise ArgumentError(
                f"the browser view needs a token on {host}, where other machines can reach it: "
                f"give its `token` key, or set {TOKEN_VARIABLE}"
            )
        self._socket: socket.socket | None = None
        self._server: Server | None = None
        self._panels: Sequence[Panel] = ()

    @classmethod
    def create(cls, keys: Section) -> Self:
        arguments, variable = dict(keys), os.environ.get(TOKEN_VARIABLE)
        if arguments["token"] is None:
            if variable is not None and not variable.strip():
                raise ArgumentError(
                    f"{TOKEN_VARIABLE} is empty, which would leave the view open: fill it, or unset it"
                )
            arguments["token"] = variable
        elif variable and variable != arguments["token"]:
            log.warning("The view's token is its `token` key, and not %s", TOKEN_VARIABLE)
        return cls(**arguments)

    @property
    def url(self) -> str:
        """Where the view is, once it is open. It never holds the token."""
        host = socket.gethostname() if self._host in ("", "0.0.0.0", "::") else self._host
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def open(self, run: PipelineView) -> None:
        from streamproc.web.board import Board
        from streamproc.web.gallery import Gallery

        self._panels = self._make_panels(run)
        self._run, self._board, self._gallery = run, Board(run, self._panels, bool(self._token)), Gallery()
        held = [old for old in run.replaces if isinstance(old, WebSink) and old.port == self.port]
        if not held:
            self._socket = self._listen(self.port)
            self.port = self._socket.getsockname()[1]
        else:  # the port is free once that one has closed, but the address can be tried now
            self._listen(0).close()

    def _make_panels(self, run: PipelineView) -> list["Panel"]:
        from streamproc.web.history import HistoryPanel
        from streamproc.web.regions import RegionsPanel
        from streamproc.web.teach import TeachPanel

        regions = [RegionsPanel(run, run.editor, self._edit)] if run.editor else []
        return [*regions, history := HistoryPanel(run), TeachPanel(run, history)]

    def start(self) -> None:
        from streamproc.web.access import Access
        from streamproc.web.routes import Routes
        from streamproc.web.server import Server
        from streamproc.web.site import GuardedSite

        self._socket = self._socket or self._listen(self.port)
        site = GuardedSite(Access(self._host, self.port, self._token), self._panels)
        self._server = Server(self._socket, site, Routes(self._run, self._board, self._gallery))
        log.info("The browser view is at %s", self.url)

    def watches(self, stream: str) -> bool:
        slot = self._gallery.videos.get(stream)
        return slot is not None and slot.is_wanted()

    def wants_evidence(self, result: Result) -> bool:
        return self._wants_input(result) or any(panel.wants_evidence(result) for panel in self._panels)

    def add_stream(self, stream: StreamInfo) -> None:
        self._gallery.add_stream(stream)
        for panel in self._panels:
            panel.add_stream(stream)
        self._board.add_stream(stream)

    def remove_stream(self, name: str) -> None:
        self._board.remove_stream(name)
        for panel in self._panels:
            panel.remove_stream(name)
        self._gallery.remove_stream(name)

    def on_event(self, event: Event) -> None:
        self._board.hear(event)
        if event.kind == "offline":
            self._gallery.clear(event.stream)
        self._wake()
        for panel in self._panels:
            panel.on_event(event)

    def write(self, result: Result) -> None:
        self.write_frame([result])

    def write_frame(self, results: Sequence[Result]) -> None:
        self._board.take(results)
        self._gallery.videos[results[0].stream].note(results[0])
        for panel in self._panels:
            panel.write_frame(results)

    def take_evidence(self, result: Result, evidence: Evidence) -> None:
        if self._wants_input(result):
            self._gallery.put(self._gallery.inputs[result.stream][result.region], evidence.model_input())
            self._wake()
        for panel in self._panels:
            if panel.wants_evidence(result):
                panel.take_evidence(result, evidence)

    def show(self, picture: Picture) -> None:
        self._board.see(picture)
        self._gallery.put(self._gallery.videos[picture.stream], picture.rgb)
        self._wake()

    def close(self) -> None:
        if self._server:
            server, self._server = self._server, None
            server.close()
            self._gallery.close()
        if self._socket:
            self._socket.close()
        for panel in self._panels:
            panel.close()

    def _wants_input(self, result: Result) -> bool:
        slot = self._gallery.inputs.get(result.stream, {}).get(result.region)
        return slot is not None and slot.is_wanted()

    def _listen(self, port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            return socket.create_server((self._host, port), family=family)
        except OSError as error:
            causes = {errno.EADDRINUSE: "the port is in use", errno.EACCES: os.strerror(errno.EACCES)}
            cause = causes.get(error.errno or 0, "that is not an address of this machine")
            raise SinkError(f"cannot serve the browser view on {self._host}:{self.port}: {cause}") from error

    def _wake(self) -> None:
        if self._server:
            self._server.wake()
