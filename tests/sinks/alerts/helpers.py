"""Whole pipelines on short clips of plain colours, and stories told straight to one sink."""

import base64
import io

import numpy as np
from PIL import Image

import streamproc as sp
from tests.sinks.helpers import flat, lose, result, tell
from tests.support.scenes import Listener, write_clip

AT_ONCE = {"hold": 0, "smoothing": 0}  # each frame's top label is its state


def run_clip(folder, model, colours, *sinks, gop=10, **keys):
    """At 20 frames a second. Returns the events and the figures."""
    clip = write_clip(folder / "scene.mp4", colours, size=(96, 64), gop=gop)
    config = {"source": clip, "classifier": model, "state": AT_ONCE, "sinks": list(sinks)} | keys
    stats = sp.Pipeline(config, sinks=[listener := Listener()]).run()
    return listener.events, stats


def play(sink, story, start=0, step=1.0, **fields):
    """One letter a result: its state, `.` for unknown, or `-` for a step of an outage."""
    for number, letter in enumerate(story, start):
        if letter != "-":
            state = None if letter == "." else letter
            tell(sink, result(state, frame=number, time=number * step, **fields), flat(90))
        elif (stream := fields.get("stream", "main")) not in sink.outages:
            lose(sink, stream, "unplugged", time=(number - 1) * step)


def colour_of(jpeg):
    """Red, green or blue. It takes bytes or base64."""
    data = base64.b64decode(jpeg) if isinstance(jpeg, str) else jpeg
    return ["red", "green", "blue"][np.asarray(Image.open(io.BytesIO(data))).mean((0, 1)).argmax()]
