"""How long teaching takes, from an empty cache of examples and with the backbones on disk.

    python -m benchmarks.teaching_speed [--pictures 60 6000] [--data ../shared/data]

The pictures are random crops of the `waste` set, so that each is new to the cache.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.timing import hardware
from streamproc import Frame, ImageClassifier, host
from streamproc.teaching import taught_classifier
from streamproc.teaching.backbones import open_backbone

LIVE_PICTURES = 300

# The `streamproc` command, which prints its peak memory last.
COMMAND = """
import atexit, streamproc.cli, streamproc.host
atexit.register(lambda: print(streamproc.host.peak_memory_mb()))
streamproc.cli.main()
"""


def write_pictures(waste: Path, folder: Path, count: int, seed: int) -> None:
    rng, classes = np.random.default_rng(seed), sorted(waste.iterdir())
    for number in range(count):
        label = classes[number % len(classes)]
        files = sorted(label.iterdir())
        picture = cv2.imread(str(files[number // len(classes) % len(files)]))
        top, bottom, left, right = rng.integers(1, 40, 4)
        (folder / label.name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / label.name / f"{seed}-{number}.jpg"), picture[top:-bottom, left:-right])


def time_command(folder: Path, model: Path) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "train", folder, "-o", model]
    memory = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
    seconds = time.perf_counter() - start
    classifier, frame = ImageClassifier(model, threads=1), Frame.from_array(np.zeros((240, 320, 3), np.uint8))
    each = statistics.median(timed(lambda: classifier.classify(frame)) for _ in range(15))
    print(
        f"train, {folder.name} pictures: {seconds:.1f} s, {memory:.0f} MiB at most; "
        f"the model is {model.stat().st_size / 1e6:.1f} MB and takes {each * 1e3:.0f} ms on one core"
    )


def time_live(waste: Path, folder: Path) -> None:
    taught_classifier(folder, threads=1)
    times, memory = [], []
    for seed in range(1, 21):
        write_pictures(waste, folder, 1, seed)
        times.append(timed(lambda: taught_classifier(folder, threads=1)))
        memory.append(psutil.Process().memory_info().rss / 2**20)
    print(
        f"one more example among {folder.name}: {statistics.median(times):.2f} s, {max(times):.2f} at worst; "
        f"{memory[1]:.0f} MiB after the second and {memory[-1]:.0f} after the last"
    )


def timed(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pictures", type=int, nargs="*", default=[60, 6000])
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    arguments = parser.parse_args()
    waste = arguments.data / "classes" / "waste" / "train"
    print(hardware())
    open_backbone(None)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")  # the usual one, less its examples
        cache.mkdir()
        for kept in (each for each in host.cache_folder().iterdir() if each.name != "teaching"):
            (cache / kept.name).symlink_to(kept)
        os.environ["STREAMPROC_CACHE"] = str(cache)
        for count in *arguments.pictures, LIVE_PICTURES:
            write_pictures(waste, Path(scratch, str(count)), count, seed=1000 + count)
        for count in arguments.pictures:
            time_command(Path(scratch, str(count)), Path(scratch, f"{count}.tflite"))
        time_live(waste, Path(scratch, str(LIVE_PICTURES)))


if __name__ == "__main__":
    main()
