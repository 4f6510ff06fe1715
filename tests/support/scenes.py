"""Frames, clips and commands for end-to-end tests. The pictures are made without streamproc's kernels.

PyAV and OpenCV are imported late, since the emulated guest takes seconds to load them.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np

import streamproc as sp
from streamproc.disk import write_whole

RED, GREEN, BLUE, GREY = (220, 20, 20), (20, 220, 20), (20, 20, 220), (128, 128, 128)


def stripes(*colours, size=(96, 64)):
    """An RGB array of upright stripes, left to right."""
    columns = np.array(colours, np.uint8)[np.arange(size[0]) * len(colours) // size[0]]
    return np.tile(columns, (size[1], 1, 1))


def yuv(rgb, **tags):
    import cv2

    return sp.Frame.from_array(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), "i420", **tags)


def solid(colour, size=(96, 64), **tags):
    return yuv(stripes(colour, size=size), **tags)


def write_clip(path, colours, size=(320, 240), fps=20, gop=250):
    """One frame of each colour."""
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=fps, width=size[0], height=size[1], gop_size=gop)
        for colour in colours:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stripes(colour, size=size))))
        container.mux(stream.encode())
    return path


def read_clip(path):
    import av

    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def read_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def top(result):
    return result.categories[0].label


def until(condition, seconds=60):
    """The first true value of `condition`. A costly one is tried less often, to leave the CPU to others."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "timed out"
        time.sleep(min(max(0.01, 10 * (time.thread_time() - began)), 0.25))


class Collector:
    """A user's sink."""

    def __init__(self):
        self.results, self.closed = [], False

    def write(self, result):
        self.results.append(result)

    def close(self):
        self.closed = True


class Viewer(Collector):
    def __init__(self):
        super().__init__()
        self.pictures = []

    def show(self, picture):
        self.pictures.append(picture)


def without_display(**variables):
    return {k: v for k, v in os.environ.items() if "DISPLAY" not in k} | {"COLUMNS": "120", **variables}


def start_cli(*arguments, env=None, **options):
    command = [sys.executable, "-m", "streamproc", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=env or without_display(), **pipes | options)


def cli(*arguments, status=0, **options):
    """Run a command to its end, and return what it printed on stdout and stderr."""
    with start_cli(*arguments, **options) as process:
        try:
            out, err = process.communicate(timeout=200)
        finally:
            process.kill()
    assert process.returncode == status and "Traceback" not in err, err
    return out, err


class Listener(Collector):
    """A user's sink that hears events too. `heard` has both, in order."""

    def __init__(self):
        super().__init__()
        self.events, self.heard = [], []

    def write(self, result):
        super().write(result)
        self.heard.append(result)

    def on_event(self, event):
        self.events.append(event)
        self.heard.append(event)

    def of(self, stream):
        return [result for result in self.results if result.stream == stream]

    def next(self, stream="main", count=1):
        """Results of frames that are captured from now on."""
        now = time.time()
        until(lambda: sum(result.timestamp > now for result in self.of(stream)) >= count)
        return [result for result in self.of(stream) if result.timestamp > now]


def camera(folder, *colours, name=None, size=(96, 64), fps=50):
    """A live source that shows these stripes for ever."""
    import cv2

    path = folder / f"{name or '-'.join(map(str, sum(colours, ())))}.png"
    picture = cv2.imencode(".png", stripes(*colours, size=size)[..., ::-1])[1]
    write_whole(path, picture.tobytes())  # a running pipeline may be reading the file
    return {"uri": str(path), "loop": True, "realtime": True, "fps": fps}


def fetch(port, route):
    """The status and the body of one of the browser view's routes."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", route)
        response = connection.getresponse()
        body = response.read()
    return response.status, json.loads(body) if "json" in response.headers["Content-Type"] else body
