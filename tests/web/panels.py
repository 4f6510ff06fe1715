"""A pipeline with taught regions and a history, for the tests of the Teach and History panels."""

import base64
import json
import shutil
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np

import streamproc as sp
from streamproc import images
from tests.sinks.helpers import flat, result, running, sink_of, tell
from tests.support.scenes import until
from tests.teaching.helpers import TINTS, patch_model, tinted
from tests.web.browsing import web_sink

DOOR, LAMP = [0, 0, 64, 48], [64, 0, 32, 48]
FOR_EVER = 100_000  # days


class Camera:
    """It shows a tint at the door, and grey at the lamp. No two of its frames are the same file."""

    def __init__(self):
        self._rng, self.frozen = np.random.default_rng(1), False
        self.show("red")

    def show(self, tint):
        self.picture = np.hstack([tinted(tint, self._rng), flat(128, (32, 48))])

    def __iter__(self):
        while True:
            time.sleep(0.1)
            if not self.frozen:
                yield sp.Frame.from_array(
                    self.picture ^ self._rng.integers(0, 4, self.picture.shape, np.uint8)
                )


@contextmanager
def teaching(folder, *sinks):
    """Gives the web sink, with its `camera`, its `pipeline` and that one's `config`."""
    backbone, camera = patch_model(folder / "small.tflite"), Camera()
    regions = {
        name: {"rect": rect, "classifier": {"teach": folder / name, "backbone": backbone}}
        for name, rect in (("door", DOOR), ("lamp", LAMP))
    }
    config = {"queue": "latest", "regions": regions, "state": {"smoothing": 0, "hold": 0}}
    with sp.Pipeline(config := config | {"sinks": [{"web": 0}, *sinks]}, source=camera) as pipeline:
        sink = web_sink(pipeline)
        sink.camera, sink.pipeline, sink.config = camera, pipeline, config
        until(lambda: ask(sink, "teach/live")[0] == 200)
        yield sink


def ask(sink, route, body=None, headers=None, **query):
    """The status and the answer. With a body it is a POST."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    with closing(HTTPConnection("127.0.0.1", sink.port, timeout=30)) as connection:
        connection.request(
            "GET" if body is None else "POST", f"/{route}?{urlencode(query)}", data, headers or {}
        )
        response = connection.getresponse()
        answer, kind = response.read(), response.headers.get("Content-Type", "")
    return response.status, json.loads(
        answer
    ) if "json" in kind else answer.decode() if "text" in kind else answer


def show(sink, tint):
    """Change the door's tint, and wait until a capture would save the new one."""

    def has_tint(crop):
        seen = images.decoded(base64.b64decode(crop["jpeg"]))
        return np.allclose(seen.mean((0, 1)), TINTS[tint], atol=25)

    sink.camera.show(tint)
    until(lambda: any(map(has_tint, ask(sink, "teach/live")[1]["crops"])))


def start_again(sink, folder):
    """Delete the first region's folder, and wait until the pipeline has taken it for a new one."""

    def is_new():
        ask(sink, "teach/start-again", {})
        answer = ask(sink, "teach/examples")[1]
        return not any(answer[key] for key in ("lost", "failing", "learning", "taught"))

    shutil.rmtree(folder, ignore_errors=True)
    until(is_new)
    return folder


def write_history(folder, states, events=(), stream="main", region="door", picture=None):
    """`states` are (Unix time, state), and the last only ends the one before."""
    sink = sink_of("history", folder, days=FOR_EVER)
    with running(sink, [stream], [region], live=False):
        for timestamp, state in states:
            times = {"timestamp": timestamp, "time": timestamp - states[0][0]}
            tell(sink, result(state, stream=stream, region=region, **times), picture)
        for event in events:
            sink.on_event(event)
    return {"history": {"folder": folder, "days": FOR_EVER}}


def examples(folder):
    """The files of each class."""
    classes = [path for path in folder.glob("*") if not path.name.startswith(".")]
    return {path.name: sorted(path.glob("[!.]*")) for path in classes}


def counts(folder):
    return {label: len(files) for label, files in examples(folder).items()}
