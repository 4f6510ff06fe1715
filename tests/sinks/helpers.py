"""Stand-ins for what the runtime hands to sinks."""

import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from streamproc.analysis.changes import Changes
from streamproc.analysis.spec import SinkSpec
from streamproc.analysis.stream_info import States, StreamInfo
from streamproc.api import create_output
from streamproc.config.schema import SINK_KEYS
from streamproc.events import Event, EventPicture, Evidence, Latency, Pace, Picture, Result, Stats
from streamproc.ops import Category
from streamproc.sinks.base import RunContext, TakesResults
from streamproc.sinks.window import WindowSink
from tests.support import ROOT, need

EPOCH = 1798200000.0  # 2026-12-25 12:00:00 UTC


def result(state="cat", *, scores=None, names=None, frame=0, **fields):
    scores = {"cat": 0.9, "dog": 0.06, "fox": 0.01} if scores is None else scores
    categories = tuple(
        Category(label, (names or {}).get(label, ""), score, index)
        for index, (label, score) in enumerate(scores.items())
    )
    usual = {
        "stream": "main",
        "source": "clip.mp4",
        "region": None,
        "time": frame / 20,
        "timestamp": EPOCH + fields.get("time", frame / 20),
        "latency_ms": 4.1,
        "reused": False,
        "state_score": None if state is None else 0.8,
        "display_name": (names or {}).get(state, state),
    }
    return Result(frame=frame, state=state, categories=categories, **usual | fields)


def flat(colour, size=(64, 48)):
    return np.full((size[1], size[0], 3), colour, np.uint8)


def noise(seed, size=(64, 48)):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)


def picture(rgb, frame=0, stream="main", fps=20):
    rgb.flags.writeable = False  # sinks share it
    return Picture(stream, rgb, frame, frame / fps, EPOCH + frame / fps)


def evidence(rgb):
    return Evidence(rgb.copy, lambda: rgb[:24, :32].copy(), lambda: rgb[:16, :16].copy())


def stats(**fields):
    usual = {
        "seconds": 10.0,
        "captured": 300,
        "classified": 200,
        "reused": 70,
        "dropped": 30,
        "captured_fps": 30.0,
        "classified_fps": 20.0,
        "latency_ms": Latency(40.0, 60.0, 80.0, 45.0),
        "stages_ms": {"inference": 30.0},
        "reconnects": 2,
        "online": True,
        "peak_rss_mb": 200.0,
    }
    return Stats(**usual | fields)


def context():
    """What a pipeline shares with its sinks. `running` fills in its `figures`, and gives its `stopped`."""
    own = SimpleNamespace(figures=stats, stopped=threading.Event())
    run = RunContext(
        lambda: own.figures(), lambda stream: Pace(30.0, 22.0, 41.0), own.stopped.set, lambda: True
    )
    vars(run)["own"] = own
    return run


def sink_of(kind, lone=None, shared=None, **keys):
    """A sink with these keys, as a file would give them."""
    section = SINK_KEYS[kind]
    keys = section.model_validate(keys if lone is None else keys | {section.lone: lone})
    run = shared or context()
    sink = (
        WindowSink(keys, run) if kind == "window" else create_output(SinkSpec(kind, keys, None, 0), run, None)
    )
    sink.run = run
    return sink


@contextmanager
def running(sink, streams=("main",), regions=(None,), live=True, figures=None, fps=20.0, **told):
    """Check, open and close a sink as the runtime does. Gives the event that `run.stop` sets."""
    sink.changes, sink.outages = defaultdict(Changes), {}
    told.setdefault("states", dict.fromkeys(regions, States(None)))
    infos = {name: StreamInfo(name, "clip.mp4", tuple(regions), live, fps, **told) for name in streams}
    sink.run.own.figures = figures or (lambda: stats(streams={name: stats() for name in streams}))
    try:
        sink.check(infos)
        sink.open()
        sink.start()
        for info in infos.values():
            sink.add_stream(info)
        yield sink.run.own.stopped
    finally:
        sink.close()


def tell(sink, result, rgb=None):
    """Give a result, after the events that it brings."""
    if result.stream in sink.outages:
        lasted = time.time() - sink.outages.pop(result.stream)
        sink.on_event(Event(kind="online", stream=result.stream, timestamp=result.timestamp, duration=lasted))
    for event in sink.changes[result.stream].among([result]):
        sink.on_event(event if rgb is None else EventPicture(lambda: rgb).on(event))
    if isinstance(sink, TakesResults):
        sink.write([result])


def lose(sink, stream, reason, **fields):
    sink.outages[stream] = time.time()
    offline = Event(kind="offline", stream=stream, timestamp=time.time(), reason=reason, **fields)
    for event in [*sink.changes[stream].forget(reason), offline]:
        sink.on_event(event)


def program(code, *arguments, before=(), **options):
    """Start Python on `code`, with these helpers imported."""
    command = [
        *before,
        sys.executable,
        "-c",
        f"from tests.sinks.helpers import *\n{code}",
        *map(str, arguments),
    ]
    return subprocess.Popen(command, cwd=ROOT, **options)


def on_small_disk(code, folder):
    """Run `code` with a real 1 MB file system as `disk`, then copy what is on it to `folder`/kept."""
    disk = folder / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=1m none "$0" && "$@" && cp -r "$0" "$0/../kept"'
    before = ["unshare", "-rm", "sh", "-c", script, str(disk)]
    possible = (
        shutil.which("unshare") and subprocess.run([*before[:4], script.split("&&")[0], disk]).returncode == 0
    )
    need(possible, "needs user namespaces, to mount a small disk")
    setup = "import pathlib, pytest\nfrom streamproc.errors import *\ndisk = pathlib.Path(sys.argv[1])\n"
    assert program(setup + code, disk, before=before).wait() == 0
    return folder / "kept"


@contextmanager
def playing(sink, scenes, period=0.04, *, pictures=True):
    """Keep feeding a sink from `scenes`, a mapping that may change, of stream to (picture, *results)."""
    done = threading.Event()

    def play():
        while not done.wait(period):
            for stream, (rgb, *results) in list(scenes.items()):
                for each in results:
                    tell(sink, each)
                    if pictures and sink.wants_evidence(each):
                        sink.take_evidence(each, evidence(rgb))
                if pictures and sink.watches(stream):
                    sink.show(picture(rgb, stream=stream))

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
