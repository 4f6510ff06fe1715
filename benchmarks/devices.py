"""What `optimize=True`, `resnet18-160` and the GPU gain, and how far they move the answers on a video.

    python -m benchmarks.devices [--video CLIP] [--only optimize|sizes|gpu] [MODEL.tflite ...]

The models are for `optimize`, and join the default one on the GPU. Times are for a whole `classify` of one
frame of the video. The baseline is the unchanged model on one thread of the CPU.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np

import streamproc as sp
from benchmarks.timing import hardware, race

DATA = Path(__file__).resolve().parents[2] / "shared/data"
COLUMNS = "| model | runs on | baseline ms | ms | times as fast | same top class | largest score gap |"


def compare(baseline: sp.ImageClassifier, other: sp.ImageClassifier, frames: list[sp.Frame]) -> None:
    """One row. The top class is compared on the frames where the baseline's top score is over 0.5."""
    pair = {"baseline": baseline, "other": other}
    times = race({name: partial(classifier.classify, frames[0]) for name, classifier in pair.items()}, 3)
    expected, found = (
        np.array([c.classify(frame).heads[0].scores for frame in frames]) for c in pair.values()
    )
    same = (expected.argmax(axis=1) == found.argmax(axis=1))[expected.max(axis=1) > 0.5]
    print(
        f"| {other.name} | {other.runs_on} | {times['baseline'] / 1000:.2f} | {times['other'] / 1000:.2f} "
        f"| {times['baseline'] / times['other']:.2f} | {same.sum()} of {same.size} "
        f"| {np.abs(expected - found).max():.2g} |",
        flush=True,
    )


def pipeline_fps(device: str, frames: list[sp.Frame], count: int) -> float:
    """Results a second from a whole pipeline on decoded frames, none dropped, once the first has come."""
    config = {"classifier": {"device": device, "optimize": False}, "queue": {"policy": "block"}, "sinks": []}
    with sp.Pipeline(config, source=islice(cycle(frames), count)) as pipeline:
        arrivals = [time.perf_counter() for _ in pipeline]
    return (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])


def end_to_end(frames: list[sp.Frame]) -> None:
    cores, rates = os.sched_getaffinity(0), {"cpu": [], "gpu": []}
    for _ in range(3):
        os.sched_setaffinity(0, {max(cores)})  # the pipeline's threads inherit it
        rates["cpu"].append(pipeline_fps("cpu", frames, 100))
        os.sched_setaffinity(0, cores)
        rates["gpu"].append(pipeline_fps("gpu", frames, 1000))
    cpu, gpu = map(statistics.median, rates.values())
    print(f"\nPipeline, resnet18: {cpu:.1f} fps on one core, {gpu:.1f} on the GPU: {gpu / cpu:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "models", nargs="*", type=Path, default=sorted(DATA.glob("models/mobilenet*uint8*.tflite"))
    )
    parser.add_argument("--video", type=Path, default=DATA / "video/cockatoo.mp4")
    parser.add_argument("--only", choices=["optimize", "sizes", "gpu"])
    args = parser.parse_args()
    with av.open(args.video) as video:
        frames = [sp.Frame.from_av(frame) for frame in islice(video.decode(video=0), 300)]
    on_one_thread = partial(sp.ImageClassifier, threads=1)
    exact = partial(on_one_thread, optimize=False)
    print(f"{args.video.name}, {len(frames)} frames; {hardware()}\n\n{COLUMNS}\n|---|---|{'--:|' * 5}")

    if args.only in (None, "sizes"):
        compare(exact("resnet18"), exact("resnet18-160"), frames)
    if args.only in (None, "gpu"):
        try:
            compare(exact("resnet18"), sp.ImageClassifier("resnet18", device="gpu"), frames)
            for model in args.models:
                compare(on_one_thread(model), sp.ImageClassifier(model, device="gpu", optimize=True), frames)
            end_to_end(frames)
        except sp.ModelError as error:
            print(f"| | {error} |")
    if args.only in (None, "optimize"):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["STREAMPROC_CACHE"] = cache  # so that the choice is made afresh
            for model in args.models:
                compare(on_one_thread(model), on_one_thread(model, optimize=True), frames)


if __name__ == "__main__":
    main()
