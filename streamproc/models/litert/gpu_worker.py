"""The process that holds a model on the GPU. `gpu.py` runs this file as a script, and explains why.

It reads its job as one pickle, and answers `ready`. From then on each line that it reads names a slot of
the shared file: it runs that slot's input, writes the slot's outputs, and sends the line back.
"""

import os
import pickle
import sys

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options


def main() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever a driver prints belongs in the log
    data, path, layout = pickle.load(requests)
    slots = np.asarray(np.memmap(path, layout))
    # Half precision moves the default model's scores by 0.04.
    devices = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    model = CompiledModel.from_buffer(
        data, options=Options(devices, gpu_options=GpuOptions(enforce_f32=True))
    )
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    pictures, *results = (slots[name] for name in layout.names)
    replies.write(b"ready\n")
    for request in requests:
        slot = int(request.split()[0])
        inputs[0].write(pictures[slot])
        model.run_by_index(0, inputs, outputs)
        for buffer, result in zip(outputs, results, strict=True):
            result[slot] = buffer.read(result[slot].size, result.dtype)
        replies.write(request)


if __name__ == "__main__":
    main()
