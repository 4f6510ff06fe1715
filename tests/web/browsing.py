"""Driving the browser view through its real server."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from streamproc.web.sink import WebSink

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}


def web_sink(pipeline):
    """The browser view of a running pipeline, whose `port` and `url` say where `web: 0` ended up."""
    return next(sink for sink in pipeline._router.outlets if isinstance(sink, WebSink))


def ask(sink, route, body=None, **headers):
    """A GET, or with a body a POST. The response has `text`, and `json` where it is that."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    with closing(HTTPConnection("127.0.0.1", sink.port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", f"/{route}", data, headers)
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
    if response.headers.get_content_type() == "application/json":
        response.json = json.loads(response.text)
    return response


@contextmanager
def visiting(browser, sink, place="", **options):
    """A page that must raise no error, keep to the security policy and ask nothing of other hosts."""
    faults = []
    with browser.new_context(**DESKTOP | options) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda message: "Security Policy" in message.text and faults.append(message.text)
        )
        context.on("request", lambda request: sink.url in request.url or faults.append(request.url))
        page = context.new_page()
        page.goto(sink.url + place)
        yield page
    assert not faults
