"""Many streams in one process: fairness under overload, and the gate's cost.

python -m benchmarks.fleet [MODEL]
"""

import sys

import skimage.data
from ai_edge_litert.interpreter import Interpreter

import streamproc as sp
from benchmarks.classify import MODEL
from benchmarks.timing import hardware, race
from streamproc.kernels.summary import Summariser


def fairness(model: str) -> None:
    camera, one, many = {"uri": "synthetic", "size": "640x480", "fps": 30}, [], []
    for _ in range(3):
        one.append(sp.bench({"source": camera | {"fps": 480}, "classifier": model}, seconds=8))
        streams = {str(n): {} for n in range(16)}
        many.append(sp.bench({"source": camera, "classifier": model, "streams": streams}, seconds=8))
    evenness = min(min(c) / max(c) for c in ([s.classified for s in run.streams.values()] for run in many))
    total, alone = (sum(run.classified_fps for run in runs) / len(runs) for runs in (many, one))
    print(
        f"16 streams at 30 fps: {total:.1f} results a second, {total / alone:.0%} of one stream's "
        f"{alone:.1f}; the slowest got {evenness:.0%} of the fastest's; "
        f"p95 latency {many[-1].latency_ms.p95:.0f} ms"
    )


def gate() -> None:
    interpreter = Interpreter(str(MODEL), num_threads=1)
    interpreter.allocate_tensors()
    runners = {"model": interpreter.invoke}
    for size in (640, 480), (1920, 1080), (3840, 2160):
        rgb = sp.to_tensor(sp.Frame.from_array(skimage.data.chelsea()), size, dtype="uint8")
        frame = sp.convert(sp.Frame.from_array(rgb), "nv21")
        summarise = Summariser(frame.descriptor, sp.Rect(0, 0, *size))
        runners[str(size)] = lambda s=summarise, f=frame, before=summarise(frame, None)[0]: s(f, before)  # noqa: B008
    times = race(runners, 3)
    model = times.pop("model")
    print(f"The gate, against {MODEL.name}'s {model:.0f} µs:")
    for size, taken in times.items():
        print(f"  {size}: {taken:.0f} µs, {taken / model:.1%}")


if __name__ == "__main__":
    print(hardware())
    fairness(sys.argv[1] if sys.argv[1:] else "resnet18")
    gate()
