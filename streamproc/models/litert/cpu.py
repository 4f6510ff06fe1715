"""Running a model in LiteRT's interpreter: on the CPU, or through an external delegate."""

from __future__ import annotations

import ctypes
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert import interpreter as litert

from streamproc.errors import ModelError
from streamproc.models.litert.native_log import without_greeting
from streamproc.models.model import Fill, Runner, one_line
from streamproc.models.pool import RunnerPool
from streamproc.ops.base import Array

if TYPE_CHECKING:
    from streamproc.models.litert.file import LiteRtModel

SLOTS = 4  # inputs that can be filled, or wait, while a shared device runs


def verify(data: bytes) -> None:
    """Have LiteRT check every offset in the file, and that it knows the operators. Nothing is allocated."""
    try:
        litert.Interpreter(model_content=data)
    except (ValueError, RuntimeError) as error:
        if re.search("not a valid Flatbuffer|out of range offset", str(error), re.IGNORECASE):
            raise ModelError("it is a .tflite file, but truncated or damaged") from None
        raise ModelError(f"LiteRT cannot load it: {one_line(error)}") from None


def delegate_pool(model: LiteRtModel, threads: int, library: str, options: Mapping[str, str]) -> RunnerPool:
    """One interpreter, since there is one device. Callers fill their own input while it is busy."""
    try:
        ctypes.CDLL(library).tflite_plugin_create_delegate  # noqa: B018 (LiteRT's own check leaves a traceback)
        delegate = litert.load_delegate(library, dict(options))
    except (OSError, AttributeError, ValueError) as error:
        raise ModelError(f"the delegate {library} cannot be loaded: {one_line(error)}") from None
    interpreter, busy = Interpreter(model, threads, [delegate]), threading.Lock()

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


class Interpreter:
    """A runner with its own copy of the weights."""

    def __init__(self, model: LiteRtModel, threads: int, delegates: Sequence[Any] = ()) -> None:
        try:
            with without_greeting():
                self._interpreter = interpreter = litert.Interpreter(
                    model_content=model.data, num_threads=threads, experimental_delegates=list(delegates)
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
            raise ModelError(f"LiteRT cannot load it: {one_line(error)}") from None
        self._tensor = interpreter.tensor(index)
        self._outputs = [details["index"] for details in interpreter.get_output_details()]
        self._view: Array = np.empty(model.picture.shape)
        self._batched, self._stateful = model.batch > 1, model.stateful
        self._tensor().fill(0)  # the rest of a batch stays black

    def _input(self) -> Array:
        """The first picture of the input tensor.

        LiteRT refuses to run while an array that it returned is still alive, as one in a traceback may be.
        So we make our own view of the same memory. A model with dynamic tensors may move that memory.
        """
        if not np.may_share_memory(self._view, tensor := self._tensor()):
            interface = tensor.__array_interface__ | {"shape": self._view.shape}
            self._view = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._interpreter))
        return self._view

    def __call__(self, fill: Fill) -> list[Array]:
        if self._stateful:  # a recurrent layer would remember the picture before
            self._interpreter.reset_all_variables()
        fill(self._input())
        try:
            self._interpreter.invoke()
        except RuntimeError as error:
            raise ModelError(f"LiteRT cannot run the model: {one_line(error)}") from None
        outputs = [self._interpreter.get_tensor(index) for index in self._outputs]
        return [output[0] for output in outputs] if self._batched else outputs
