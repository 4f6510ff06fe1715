"""The pictures behind a frame's results, taken from the same evaluation that the model used."""

import threading
from collections.abc import Callable

import numpy as np

from streamproc import ops
from streamproc.analysis.plan import PICTURE, StreamPlan
from streamproc.analysis.spec import RegionName
from streamproc.events import Evidence, Rgb
from streamproc.graph.plan import Evaluation
from streamproc.ops.image import Bgr


def evidence(plan: StreamPlan, evaluation: Evaluation, region: RegionName) -> Evidence:
    def picture() -> Rgb:
        rgb: Rgb = evaluation.value(PICTURE)
        return rgb

    def crop() -> Rgb:
        return picture() if region is None else ops.Crop(plan.rects[region]).apply(picture())

    def model_input() -> Rgb:
        """The very tensor that the model gets, with the classifier's arithmetic undone."""
        branch = plan.regions[region]
        tensor = evaluation.value(plan.steps.graph.producer(branch.model).name)
        for step in reversed(branch.classifier.preprocess):
            if isinstance(step, ops.Arrange) and step.layout == "nchw":
                tensor = np.moveaxis(tensor, 0, -1)
            elif isinstance(step, ops.Quantize):
                tensor = ops.Dequantize(step.scale, step.zero_point).apply(tensor)
            elif isinstance(step, ops.Normalize):
                tensor = tensor * np.array(step.std) + step.mean
            elif isinstance(step, Bgr):
                tensor = tensor[..., ::-1]
        return ops.Rgb().apply(ops.Cast("uint8", round=True).apply(tensor))

    return Evidence(picture, crop, model_input)


class Still:
    """A frame's JPEG. It is encoded once, by the first sink that asks, and the frame is then let go."""

    def __init__(self, picture: Callable[[], Rgb]) -> None:
        self._picture: Callable[[], Rgb] | bytes = picture
        self._lock = threading.Lock()

    def __call__(self) -> bytes:
        from streamproc.sinks.images import still

        with self._lock:
            if not isinstance(self._picture, bytes):
                self._picture = still(self._picture())
            return self._picture
