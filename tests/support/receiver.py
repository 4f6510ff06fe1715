"""A real HTTP server on a free loopback port, which keeps what is sent to it.

with Receiver() as receiver:
    ...  # POST to receiver.url
    receiver.status = 500; receiver.hang(); receiver.answer(); receiver.stop(); receiver.start()
"""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Receiver:
    """`attempts` has every request, and `taken` those that it answered with 200.

    Each answer has the `headers`. A body of more than `most_bytes` is answered with 413.
    """

    def __init__(self, keep_bodies=True):
        self.port, self.status, self.delay, self.attempts, self.taken = 0, 200, 0.0, [], []
        self._keep_bodies, self._server, self._answering = keep_bodies, None, threading.Event()
        self.headers, self.most_bytes = {}, float("inf")
        self._answering.set()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/hook"

    @property
    def events(self):
        return [json.loads(request.body) for request in self.taken]

    @property
    def ids(self):
        """Of webhooks, and of Apprise's JSON whose title is the id."""
        return [request.id for request in self.taken]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.answer()
        self.stop()

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver._take(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        """Connections are refused."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()

    def hang(self):
        """Requests are read, and neither taken nor answered."""
        self._answering.clear()

    def answer(self):
        self._answering.set()

    def _take(self, handler):
        body = handler.rfile.read(int(handler.headers["Content-Length"]))
        request = SimpleNamespace(path=handler.path, headers=handler.headers, at=time.time(), id=None)
        request.body = body if self._keep_bodies else None
        with suppress(ValueError):
            request.id = handler.headers["Idempotency-Key"] or json.loads(body).get("title")
        self.attempts.append(request)
        if not self._answering.is_set():
            self._answering.wait()
            return
        time.sleep(self.delay)
        if (status := 413 if len(body) > self.most_bytes else self.status) == 200:
            self.taken.append(request)
        with suppress(OSError):
            handler.send_response(status)
            for name, value in ({"Location": "/elsewhere", "Content-Length": "2"} | self.headers).items():
                handler.send_header(name, value)
            handler.end_headers()
            handler.wfile.write(b"{}")
