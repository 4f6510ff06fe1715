"""The built-in ResNet-18 against ONNX Runtime and OpenVINO on the same network, and what int8 weights change.

    python -m benchmarks.runtimes [--only speed|answers] [--data FOLDER]

Each contender has one thread and the same prepared picture, and goes as far as the top class. OpenVINO joins
if it is installed. The peers' int8 rows are calibrated on pictures first, which streamproc does not need.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import av
import numpy as np
from safetensors.numpy import load_file

import streamproc as sp
from benchmarks.timing import hardware, race
from streamproc.frames.pictures import read_picture
from streamproc.models import find_model
from streamproc.models.hub import RESNET_WEIGHTS, download
from tests.support.onnx_models import resnet18_onnx

DATA = Path(__file__).resolve().parents[2] / "shared/data"
FLOAT = "streamproc, `optimize=False`: float"
Contenders = dict[str, Callable[[], int]]


def with_int8_weights() -> sp.ImageClassifier:
    """Whether or not they are faster here."""
    with patch.dict(os.environ, STREAMPROC_WEIGHTS="int8"):
        return sp.ImageClassifier("resnet18", threads=1)


def ours(frame: sp.Frame, onnx_file: Path) -> Contenders:
    built = find_model("resnet18")
    with patch.dict(os.environ, STREAMPROC_CACHE=str(onnx_file.parent)):  # so that it decides afresh
        default = sp.ImageClassifier(built, threads=1)
    print(f"The default runs on: {default.runs_on}\n")
    classifiers = {
        FLOAT: sp.ImageClassifier(built, threads=1, optimize=False),
        "streamproc, default": default,
        "streamproc, int8 weights forced": with_int8_weights(),
        "streamproc, the .onnx file": sp.ImageClassifier(
            onnx_file, threads=1, preset="imagenet", fit="stretch", labels=default.labels
        ),
    }

    def top(classifier: sp.ImageClassifier, tensor: np.ndarray) -> int:
        return classifier.infer(partial(np.copyto, src=tensor)).categories[0].index

    return {
        name: partial(top, c, sp.ImageProcessor(c.preprocess).process(frame))
        for name, c in classifiers.items()
    }


def peers(tensors: list[np.ndarray], onnx_file: Path) -> Contenders:
    """The first of `tensors` is timed, and all of them calibrate."""
    import onnxruntime
    from onnxruntime import quantization

    folded, int8 = onnx_file.with_name("folded.onnx"), onnx_file.with_name("int8.onnx")
    quantization.quant_pre_process(onnx_file, folded, skip_symbolic_shape=True)
    feeds = iter({"picture": tensor} for tensor in tensors)
    quantization.quantize_static(
        folded,
        int8,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        per_channel=True,
        reduce_range=True,  # or sums overflow on a CPU without VNNI
        activation_type=quantization.QuantType.QUInt8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runs = {}
    for form, file in ("float", onnx_file), ("int8, calibrated", int8):
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        runs[f"ONNX Runtime {onnxruntime.__version__}, {form}"] = partial(
            session.run, None, {"picture": tensors[0]}
        )
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports that it was imported
    try:
        import openvino
    except ImportError:
        print("OpenVINO is not installed.\n")
    else:
        for form, file in ("its own choice of float", onnx_file), ("int8, calibrated", int8):
            request = openvino.compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
            name = f"OpenVINO {openvino.__version__.partition('-')[0]}, {form}"
            runs[name] = partial(request.infer, tensors[0], share_inputs=True, share_outputs=True)
    return {name: lambda run=run: int(run()[0].argmax()) for name, run in runs.items()}


def speed(data: Path) -> None:
    frames = [read_picture(data / "images/burger.jpg"), *islice(pictures(data), 0, None, 60)]
    with tempfile.TemporaryDirectory() as folder:
        file = resnet18_onnx(Path(folder, "resnet18.onnx"), load_file(download(RESNET_WEIGHTS)))
        prepare = sp.ImageProcessor([*sp.ImageClassifier(optimize=False).preprocess, sp.ops.Arrange("nchw")])
        contenders = ours(frames[0], file) | peers([prepare.process(frame)[None] for frame in frames], file)
    times = race(contenders, 20, calls=2)
    print("| | ms | times as fast as float | top class |\n|---|--:|--:|--:|")
    for name, taken in times.items():
        print(f"| {name} | {taken / 1000:.1f} | {times[FLOAT] / taken:.2f} | {contenders[name]()} |")


def pictures(data: Path) -> Iterator[sp.Frame]:
    return map(read_picture, sorted(path for path in data.rglob("*") if path.suffix in (".jpg", ".png")))


def video_frames(data: Path) -> Iterator[sp.Frame]:
    """Up to about 280 of each video, evenly spaced."""
    for path in sorted(data.rglob("*.mp4")):
        with av.open(path) as video:
            step = max(1, round(video.streams.video[0].frames / 280))
            yield from map(sp.Frame.from_av, islice(video.decode(video=0), 0, None, step))


def answers(data: Path) -> None:
    exact, rounded = sp.ImageClassifier(threads=1, optimize=False), with_int8_weights()
    print("\n| | count | largest change in a score: mean | 99th percentile |\n|---|--:|--:|--:|")
    for name, frames in ("pictures", pictures(data)), ("video frames", video_frames(data)):
        changes = [
            np.abs(exact.classify(frame).heads[0].scores - rounded.classify(frame).heads[0].scores).max()
            for frame in frames
        ]
        mean, worst = np.mean(changes), np.percentile(changes, 99)
        print(f"| {name} | {len(changes)} | {mean:.3f} | {worst:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["speed", "answers"])
    parser.add_argument("--data", type=Path, default=DATA)
    args = parser.parse_args()
    print(f"{hardware()}\n")
    if args.only != "answers":
        speed(args.data)
    if args.only != "speed":
        answers(args.data)


if __name__ == "__main__":
    main()
