"""How long after one more example is saved a running stream answers with it.

python -m benchmarks.relearning

It teaches from 60 of the hands set's pictures, with default settings, on a 15 fps camera. A capture is timed
from the browser view's request until the view's live answer is the new class.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import streamproc as sp
from benchmarks.timing import hardware
from streamproc.frames.pictures import read_picture
from tests.support import SHARED
from tests.support.scenes import Collector, until
from tests.web.browsing import web_sink
from tests.web.panels import ask

HANDS = SHARED / "data/classes/hands/train"
TRIALS = 12


def fill(folder: Path) -> list[Path]:
    """It returns the pictures that are left over."""
    spare = []
    for kind in HANDS.iterdir():
        (folder / kind.name).mkdir(parents=True)
        files = sorted(kind.iterdir())
        for file in files[:20]:
            shutil.copy(file, folder / kind.name)
        spare += files[20:]
    return spare


def delays(folder: Path, gate: bool) -> list[float]:
    spare = fill(folder)
    source = {"uri": spare.pop(), "loop": True, "realtime": True, "fps": 15}
    sink, found = Collector(), []
    with sp.Pipeline({"source": source, "classifier": {"teach": folder}, "gate": gate}, sinks=[sink]):
        for file in spare[gate::2][:TRIALS]:
            time.sleep(1 + len(found) / 77)  # out of step with the polling
            before = sink.results[-1].categories
            shutil.copy(file, folder / file.parent.name)
            saved = time.monotonic()
            until(lambda: sink.results[-1].categories != before)  # noqa: B023  # any example moves the scores
            found.append(time.monotonic() - saved)
    return found


def capture_delays(folder: Path) -> list[float]:
    fill(folder)
    things = sorted((SHARED / "data/classes/waste/train").glob("*/*"))
    shown, found = [read_picture(things[0])], []

    def camera() -> Iterator[sp.Frame]:
        while True:
            time.sleep(1 / 15)
            yield shown[-1]

    config = {"classifier": {"teach": folder}, "queue": "latest", "sinks": [{"web": 0}]}
    with sp.Pipeline(config, source=camera()) as pipeline:
        view = web_sink(pipeline)

        def wait_for(label: str | None) -> None:
            """For a frame from now on, with this top label if one is given."""
            now, deadline = time.time(), time.monotonic() + 60
            while not any(
                crop["timestamp"] > now and label in (None, crop["categories"][0]["label"])
                for crop in ask(view, "teach/live")[1]["crops"]
            ):
                assert time.monotonic() < deadline, f"the answer never became {label}"
                time.sleep(0.05)

        for file in things[:: len(things) // TRIALS][:TRIALS]:
            shown.append(read_picture(file))
            wait_for(None)
            time.sleep(1 + len(found) / 77)
            pressed = time.monotonic()
            ask(view, "teach/capture", {"label": (label := f"thing {len(found)}")})
            wait_for(label)
            found.append(time.monotonic() - pressed)
    return found


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        trials = {f"gate {gate}": partial(delays, gate=gate) for gate in (False, True)}
        for name, measure in (trials | {"capture": capture_delays}).items():
            found = measure(Path(scratch, name))
            print(f"{name}: median {statistics.median(found):.2f} s, slowest {max(found):.2f} s")
