"""The HTTP server, on a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

_MOST_CONNECTIONS = 128  # the cameras and files need descriptors too

# aiohttp quotes a malformed request in its log, and a request may hold the token.
_server_log = logging.getLogger(__name__)
_server_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


class Server:
    """The server starts as soon as it is made, and runs until `close`."""

    def __init__(self, listening: socket.socket, app: web.Application) -> None:
        self._socket, self._app = listening, app
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._closing = self._runner.get_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="web", daemon=True)
        self._thread.start()

    def call_soon(self, call: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(call)

    def close(self) -> None:
        self.call_soon(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with self._runner:
            self._runner.run(self._serve())

    async def _serve(self) -> None:
        runner = web.AppRunner(
            self._app,
            access_log=None,
            logger=_server_log,
            handler_cancellation=True,
            keepalive_timeout=30,
            shutdown_timeout=0.05,
        )
        await runner.setup()
        server = runner.server
        assert server is not None

        def accept() -> asyncio.Protocol:
            return server() if len(server.connections) < _MOST_CONNECTIONS else _HangUp()

        listener = await self._loop.create_server(accept, sock=self._socket)
        await self._closing.wait()
        listener.close()
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await runner.cleanup()


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
