"""How long after one more example is saved a running stream answers with it.

python -m benchmarks.relearning

It teaches from 60 of the hands set's pictures, with default settings, on a 15 fps camera.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import streamproc as sp
from benchmarks.timing import hardware
from tests.support import SHARED
from tests.support.scenes import Collector, until

HANDS = SHARED / "data/classes/hands/train"
TRIALS = 12


def delays(folder: Path, gate: bool) -> list[float]:
    spare = []
    for kind in HANDS.iterdir():
        (folder / kind.name).mkdir(parents=True)
        files = sorted(kind.iterdir())
        for file in files[:20]:
            shutil.copy(file, folder / kind.name)
        spare += files[20:]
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


if __name__ == "__main__":
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        for gate in (False, True):
            found = delays(Path(scratch, str(gate)), gate)
            print(f"gate {gate}: median {statistics.median(found):.2f} s, slowest {max(found):.2f} s")
