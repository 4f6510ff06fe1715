"""What messages, clips and a history cost.

python -m benchmarks.events [webhook] [history] [clip] [ring]

`clip` and `ring` need ffmpeg, and `ring` mediamtx. Everything is on loopback.
"""

import random
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from skimage import data

import streamproc as sp
from benchmarks.timing import hardware, race
from streamproc.sinks.alerts.database import FILE_NAME, Query, Reader, for_writing
from streamproc.sinks.images import resized
from streamproc.sinks.text import to_json
from tests.support.models import colour_model
from tests.support.receiver import Receiver
from tests.support.scenes import cli, yuv

FULL_HD, FPS = (1920, 1080), 15


def webhook(folder: Path) -> None:
    """From the moment that an event is made until a receiver has read all of it, 1080p picture included."""
    photo = resized(data.coffee(), FULL_HD)
    scenes, made = [yuv(photo), yuv(photo[..., ::-1].copy())], {}

    def frames():
        for number in range(300):
            time.sleep(1 / FPS)
            yield scenes[number // 3 % 2]

    class Clock:
        def write(self, result):
            made[result.frame] = result.timestamp + result.latency_ms / 1000

    with Receiver() as receiver:
        config = {"classifier": colour_model(folder / "m.tflite"), "state": {"hold": 0, "smoothing": 0}}
        sp.Pipeline(config | {"sinks": [{"webhook": receiver.url}]}, source=frames(), sinks=[Clock()]).run()
    delays = [1000 * (r.at - made[e["frame"]]) for r, e in zip(receiver.taken, receiver.events, strict=True)]
    print(
        "Event to webhook: median {:.0f} ms, p95 {:.0f} ms".format(*np.percentile(delays, [50, 95])),
        f"({len(delays)} events of {len(receiver.taken[0].body) / 1000:.0f} kB)",
    )


def history(folder: Path) -> None:
    chance, now = random.Random(0), time.time()

    def rows():
        for number in range(1_000_000):
            state = "ajar" if number < 50 else chance.choice(["open", "closed", None])
            names = {"stream": f"camera{chance.randrange(8)}", "region": chance.choice(["door", "gate"])}
            at = now - 2.5 * (1_000_000 - number)
            event = sp.Event(kind="change", state=state, timestamp=at, time=at, score=0.9, **names)
            text = to_json(vars(event)).decode()
            yield (
                event.id,
                at,
                "change",
                *names.values(),
                state or "unknown",
                1,
                40.0,
                at + 40,
                f"{number}.jpg",
                0,
                text,
            )

    with closing(for_writing(folder / FILE_NAME)) as connection, connection:
        connection.execute("PRAGMA cache_size = -500000")
        connection.executemany(f"INSERT INTO events VALUES ({', '.join('?' * 12)})", rows())
    queries = {
        "everything": Query(),
        "one stream and state": Query(stream=["camera3"], state=["open"]),
        "two states": Query(state=["open", "closed"]),
        "unknown": Query(state=["unknown"]),
        "a state last seen a month ago": Query(state=["ajar"]),
        "that state, in one region": Query(state=["ajar"], region=["door"], kind=["change"]),
        "that state, or one never seen": Query(state=["ajar", "broken"]),
        "until last week": Query(until=now - 7 * 86400),
    }
    pages = {name: lambda q=query: list(Reader(folder).events(q, 50)) for name, query in queries.items()}
    for name, microseconds in race(pages, calls=1).items():
        print(f"The latest page of a million events, {name}: {microseconds / 1000:.1f} ms")
    whole = race({"": lambda: cli("history", folder)}, calls=1)[""]
    print(f"The whole command, with Python's start: {whole / 1000:.0f} ms")


PARTS = {"webhook": webhook, "history": history}

if __name__ == "__main__":
    print(hardware())
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
