"""Simulated cameras that are mostly still, and the two ways of serving them."""

import multiprocessing
import time
from collections import deque
from functools import cache

import cv2
import numpy as np
import psutil
import skimage.data
from ai_edge_litert.interpreter import Interpreter

import streamproc as sp
from streamproc.config.document import Document
from streamproc.pipeline import supervisor_for
from streamproc.runtime.handle import Handle
from streamproc.sources import Capture, Source

cv2.setNumThreads(1)  # before any fork, which OpenCV's threads do not survive

FPS, SIZE, GRAINS = 15, (640, 480), 4
PERIOD = 10.0  # seconds between one camera's changes of scene
SETTLE = 5.0  # seconds before changes count, since every camera's first frame needs the model
SECONDS = SETTLE + PERIOD + 1


@cache
def pictures() -> list[list[np.ndarray]]:
    """Two scenes in NV21, each under a few draws of sensor noise with a deviation of 5 levels."""
    rng = np.random.default_rng(0)

    def noisy(photo: np.ndarray) -> np.ndarray:
        rgb = (cv2.resize(photo, SIZE) + rng.normal(0, 5, (*SIZE[::-1], 1))).clip(0, 255).astype(np.uint8)
        nv21 = sp.convert(sp.Frame.from_array(rgb), "nv21").tobytes()
        return np.frombuffer(nv21, np.uint8).reshape(-1, SIZE[0])

    return [
        [noisy(photo) for _ in range(GRAINS)] for photo in (skimage.data.chelsea(), skimage.data.coffee())
    ]


class Camera(Source):
    """It keeps the clock's pace. A slow reader gets the newest frame or, with `buffers`, what a V4L2 driver
    gives: each buffer is filled as soon as it is handed back, and then waits its turn.
    """

    name, live, lends, fps = "camera", True, True, FPS

    def __init__(self, number: int, cameras: int, buffers: int = 0) -> None:
        self.buffers, self.lag = buffers, number / cameras / FPS
        self.change = SETTLE + PERIOD * number / cameras  # the change that counts; there is one each PERIOD

    def scene(self, frame: int) -> int:
        return int((frame / FPS + self.lag - self.change) // PERIOD % 2)

    def read(self, began: float):
        """Frame numbers and pictures."""
        frame, filling = -1, deque(range(self.buffers - 1))
        while (now := time.monotonic() - began - self.lag) < SECONDS:
            if self.buffers:
                filling.append(max(filling[-1] + 1, int(now * FPS) + 1))
            frame = filling.popleft() if self.buffers else max(frame + 1, int(now * FPS))
            time.sleep(max(0.0, frame / FPS - now))
            yield frame, pictures()[self.scene(frame)][frame % GRAINS]

    def delay(self, reports: list[tuple[float, int]]) -> float:
        """From the change to the first (time, top class) that tells of it."""
        before = [top for when, top in reports if when < self.change]
        after = (when for when, top in reports if when >= self.change and before and top != before[-1])
        return next(after, np.inf) - self.change

    def open(self) -> sp.Descriptor:
        return sp.Descriptor(SIZE, "nv21")

    def captures(self, stop):
        self.began = time.monotonic()
        for frame, nv21 in self.read(self.began):
            yield Capture(sp.Frame.from_array(nv21, "nv21"), self.name, frame / FPS, time.monotonic())


def with_streamproc(model: str, count: int, gate: object) -> dict:
    """The ordinary pipeline, with these cameras as its sources."""
    cameras, _ = {str(n): Camera(n, count) for n in range(count)}, pictures()
    keys = {
        "source": "synthetic",
        "classifier": model,
        "gate": gate,
        "streams": {name: {} for name in cameras},
    }
    supervisor = supervisor_for(Document(keys))
    supervisor.draft.sources.update(cameras)
    reports = {name: [] for name in cameras}
    with Handle(supervisor) as pipeline:
        used = time.process_time()
        for result in pipeline:
            reports[result.stream].append((time.monotonic(), result.categories[0].index))
        used = time.process_time() - used
    stats = pipeline.stats()
    return {
        "delays": [c.delay([(t - c.began, top) for t, top in reports[name]]) for name, c in cameras.items()],
        "cores": used / stats.seconds,
        "memory": stats.peak_rss_mb,
        "reused": stats.reused / stats.captured,
        "rate": (stats.classified + stats.reused) / stats.seconds / count,
    }


def with_scripts(model: str, count: int, buffers: int) -> dict:
    """A process for each camera."""
    context, _ = multiprocessing.get_context("fork"), pictures()
    if count * 150 * 2**20 > psutil.virtual_memory().available:
        raise MemoryError(f"{count} scripts would not fit in memory")
    ready, delays = context.Barrier(count), context.SimpleQueue()
    jobs = [(model, Camera(n, count, buffers), ready, delays) for n in range(count)]
    scripts = [context.Process(target=script, args=job) for job in jobs]
    for process in scripts:
        process.start()
    found, counts = zip(*(delays.get() for _ in scripts), strict=True)
    for process in scripts:
        process.join()
    return {"delays": found, "rate": sum(counts) / SECONDS / count}


def script(model: str, camera: Camera, ready, delays) -> None:
    """The usual OpenCV and LiteRT loop."""
    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    (source,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    ready.wait()
    began, reports = time.monotonic(), []
    for _, nv21 in camera.read(began):
        small = cv2.resize(cv2.cvtColor(nv21, cv2.COLOR_YUV2RGB_NV21), tuple(source["shape"][2:0:-1]))
        interpreter.set_tensor(source["index"], ((small.astype(np.float32) - 127.5) / 127.5)[None])
        interpreter.invoke()
        reports.append((time.monotonic() - began, int(interpreter.get_tensor(scores["index"]).argmax())))
    delays.put((camera.delay(reports), len(reports)))
