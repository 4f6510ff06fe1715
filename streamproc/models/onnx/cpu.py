"""The backend that runs an `.onnx` model on the CPU, with ONNX Runtime."""

import numpy as np
import onnxruntime

from streamproc.errors import ModelError
from streamproc.models.model import Fill, Model, Runner, one_line
from streamproc.models.onnx.graph import int8_dense_layers
from streamproc.models.optimize import INT8_WEIGHTS, Optimizer
from streamproc.models.pool import Placement, RunnerPool, cpu_pool
from streamproc.ops.base import Array

_RUNTIME = f"ONNX Runtime {onnxruntime.__version__}"
_PROVIDERS = ["CPUExecutionProvider"]
_SILENT = 4  # the log level. Errors also arrive as exceptions


def start(model: Model, placement: Placement) -> RunnerPool:
    if placement.optimize:
        return Optimizer(model, _RUNTIME, _pool, {INT8_WEIGHTS: int8_dense_layers}).pool(placement)
    return _pool(model, placement.threads)


def _pool(model: Model, threads: int) -> RunnerPool:
    """With one thread each, runners share a session and its weights. Otherwise each needs its own."""
    shared = _session(model, 1) if threads == 1 else None
    return cpu_pool(model, lambda: _runner(model, shared or _session(model, threads)), threads, _RUNTIME)


def _session(model: Model, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _SILENT
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle between frames
    try:
        return onnxruntime.InferenceSession(model.data, options, _PROVIDERS, enable_fallback=False)
    except Exception as error:  # its errors share no base
        raise ModelError(f"ONNX Runtime cannot load it: {one_line(error)}") from None


def _runner(model: Model, session: onnxruntime.InferenceSession) -> Runner:
    tensor = np.zeros(model.shape, model.picture.dtype)
    picture, feed = tensor.reshape(-1, *model.picture.shape)[0], {model.input.name: tensor}

    def run(fill: Fill) -> list[Array]:
        fill(picture)
        try:
            outputs: list[Array] = session.run(None, feed)
        except Exception as error:  # its errors share no base
            raise ModelError(f"ONNX Runtime cannot run the model: {one_line(error)}") from None
        return [output[0] for output in outputs] if model.batch > 1 else outputs

    return run
