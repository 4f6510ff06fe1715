"""Reading `.onnx` files, and the backend that runs them. Both need the `onnx` extra."""

import os
from importlib.util import find_spec

from streamproc.errors import ModelError

if not (find_spec("onnx") and find_spec("onnxruntime")):
    raise ModelError("it is an ONNX model, which needs the onnx extra: pip install 'streamproc[onnx]'")

# ONNX Runtime reports its use to Microsoft, unless this is set before it is loaded.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
