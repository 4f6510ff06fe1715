"""The browser view, its routes for other programs, and Prometheus metrics."""

from streamproc.web.sink import WebSink

__all__ = ["WebSink"]
