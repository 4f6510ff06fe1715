"""Running a model in LiteRT's interpreter: on the CPU, or through an external delegate."""

import ctypes
import math
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

from streamproc import host
from streamproc.errors import ModelError
from streamproc.models.litert.file import ModelFile
from streamproc.models.litert.native_log import quiet
from streamproc.models.pool import Fill, Runner, RunnerPool
from streamproc.ops.base import Array

SLOTS = 4  # inputs that can be filled, or wait, while a shared device runs


def cpu_pool(model: ModelFile, threads: int, data: bytes | None = None, note: str = "") -> RunnerPool:
    """As many interpreters as the cores can run at once. `data` is another form of the same model."""
    return RunnerPool(
        model,
        lambda: _Interpreter(model, data or model.data, threads),
        max(1, host.usable_cores() // threads),
        threads,
        f"CPU, {threads} thread{'s' * (threads > 1)}{note}",
    )


def delegate_pool(model: ModelFile, threads: int, library: str, options: Mapping[str, str]) -> RunnerPool:
    """One interpreter, since there is one device. Callers fill their own input while it is busy."""
    try:
        ctypes.CDLL(library).tflite_plugin_create_delegate  # noqa: B018 (LiteRT's own check leaves a traceback)
        with quiet():
            delegate = litert.load_delegate(library, dict(options))
    except (OSError, AttributeError, ValueError) as error:
        raise ModelError(f"the delegate {library} cannot be loaded: {_one_line(error)}") from None
    interpreter, busy = _Interpreter(model, model.data, threads, [delegate]), threading.Lock()

    def make() -> Runner:
        staged = np.zeros(model.picture.shape, model.picture.dtype)

        def run(fill: Fill) -> list[Array]:
            fill(staged)
            with busy:
                return interpreter(lambda tensor: np.copyto(tensor, staged))

        return run

    return RunnerPool(
        model, make, SLOTS, threads, f"delegate {Path(library).name}; what it declines runs on the CPU"
    )


class _Interpreter:
    def __init__(self, model: ModelFile, data: bytes, threads: int, delegates: Sequence[Any] = ()) -> None:
        try:
            with quiet():
                self._interpreter = interpreter = litert.Interpreter(
                    model_content=data, num_threads=threads, experimental_delegates=list(delegates)
                )
                index = interpreter.get_input_details()[0]["index"]
                if model.shape != model.input.shape:
                    interpreter.resize_tensor_input(index, model.shape)
                interpreter.allocate_tensors()
        except (ValueError, RuntimeError, MemoryError) as error:
            if "edgetpu-custom-op" in model.operators and not delegates:
                raise ModelError(
                    "it is compiled for a Coral Edge TPU: set delegate to libedgetpu.so.1"
                ) from None
            raise ModelError(f"LiteRT cannot load it: {_one_line(error)}") from None
        self._tensor = interpreter.tensor(index)
        self._outputs = [details["index"] for details in interpreter.get_output_details()]
        self._view: Array = np.empty(model.picture.shape)
        self._batch = model.batch
        self._input().fill(0)
        self._invoke()
        _check_scores(model, [interpreter.get_tensor(index).shape for index in self._outputs])

    def _input(self) -> Array:
        """The first picture of the input tensor.

        LiteRT refuses to run while a view of its own making is alive, in a traceback for instance,
        so this is another over the same memory. A model with dynamic tensors may move that memory.
        """
        if not np.may_share_memory(self._view, tensor := self._tensor()):
            interface = tensor.__array_interface__ | {"shape": self._view.shape}
            self._view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._interpreter))
        return self._view

    def _invoke(self) -> None:
        try:
            self._interpreter.invoke()
        except RuntimeError as error:
            raise ModelError(f"LiteRT cannot run the model: {_one_line(error)}") from None

    def __call__(self, fill: Fill) -> list[Array]:
        fill(self._input())
        self._invoke()
        return [self._interpreter.get_tensor(index).reshape(self._batch, -1)[0] for index in self._outputs]


def _check_scores(model: ModelFile, shapes: list[tuple[int, ...]]) -> None:
    """Each output must be one list of scores for each picture. Shapes are certain only after a run."""
    for shape in shapes:
        each = shape[1:] if shape[:1] == (model.batch,) else shape
        if not 0 < max(each, default=1) * model.batch == math.prod(shape):
            raise ModelError(
                f"it gives {' and '.join(str(list(shape)) for shape in shapes[:4])}, like a detector or a "
                "segmenter, but a classifier gives one list of scores"
            )


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
