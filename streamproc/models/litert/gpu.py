"""Running a model on LiteRT's GPU accelerator.

The model lives in a child process, `gpu_worker.py`. LiteRT's GPU calls hold the GIL, so in this process they
would stall capture, video and the next frame's preprocessing. The child also keeps the driver's logging, and
its crashes, to itself. Kernels write their tensors straight into memory that both processes map.
"""

import itertools
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, cast

import numpy as np

from streamproc.errors import ModelError
from streamproc.models.litert import native_log
from streamproc.models.litert.cpu import SLOTS, cpu_pool
from streamproc.models.litert.file import ModelFile
from streamproc.models.pool import Fill, RunnerPool
from streamproc.models.trials import agree, largest_gap
from streamproc.ops.base import Array

_MAX_GAP = 0.02  # between a score on the GPU and on the CPU
_NEEDED = "Metal" if sys.platform == "darwin" else "its Vulkan driver and the Vulkan loader (libvulkan1)"


def gpu_pool(model: ModelFile, approximate: bool) -> RunnerPool:
    """One copy of the model on the GPU, which is first shown to give the CPU's answers.

    The GPU computes in float, so it cannot round a quantised model exactly as the CPU does.
    Such a model runs only if `approximate` scores will do.
    """
    reference = cpu_pool(model, 1)
    try:
        worker = _Worker(model, reference.classes)
    except OSError as error:
        raise ModelError(f"the GPU's process cannot start: {error.strerror}") from None
    if model.quantized and not approximate:
        raise ModelError(
            f"it is quantised, so on the GPU its scores would move by more than {_MAX_GAP}: "
            "set optimize to accept that, or use a float model"
        )
    slots = iter(range(SLOTS))
    pool = RunnerPool(model, lambda: partial(worker.run, next(slots)), SLOTS, 1, worker.runs_on)
    gap = largest_gap(reference, pool)
    if not (agree(reference, pool) if model.quantized else gap <= _MAX_GAP):
        raise ModelError(f"its scores on this GPU are up to {gap:.2g} from the CPU's: use device cpu")
    return pool


def describe_placement(log: str) -> str:
    r"""What runs where. LiteRT tells it only in its log.

    >>> describe_placement("] Selected adapter: Mali-G52, arch=bifrost\n")
    'GPU (Mali-G52), float32'
    """
    adapter = re.search(r"Selected adapter: ([^,\n]+)", log)
    words = f"GPU ({adapter[1]}), float32" if adapter else "GPU, float32"
    if "No operations will run on the GPU" in log:
        raise ModelError(f"none of it can run on the GPU, which lacks {_refused(log)}")
    if split := re.search(r"(\d+) operations will run on the GPU, and the remaining (\d+)", log):
        total = int(split[1]) + int(split[2])
        return f"{words}; {split[2]} of {total} operators fell back to the CPU, because of {_refused(log)}"
    return words


def _refused(log: str) -> str:
    listing = log.rpartition("not supported by GPU delegate:")[2].partition("operations will run")[0]
    return ", ".join(dict.fromkeys(re.findall(r"^([^:\n]+):", listing, re.MULTILINE))) or "some operator"


class _Worker:
    """The child process, and the slots that it shares with this one."""

    def __init__(self, model: ModelFile, classes: tuple[int, ...]) -> None:
        pictures: tuple[int, ...] = (model.batch, *model.picture.shape)
        fields = [("input", model.picture.dtype, pictures)]
        for index, (tensor, count) in enumerate(zip(model.outputs, classes, strict=True)):
            fields.append((f"output{index}", tensor.dtype, (model.batch * count,)))
        layout = np.dtype(fields, align=True)
        self._classes, self._busy, self._serial = classes, threading.Lock(), itertools.count()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by _stop)
        process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("gpu_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is the parent's business; the child ends when its stdin does
        )
        weakref.finalize(self, _stop, process, self._log)
        self._requests, self._replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        with tempfile.TemporaryDirectory(dir=in_memory, ignore_cleanup_errors=True) as folder:
            path = Path(folder, "slots")
            path.write_bytes(bytes(SLOTS * layout.itemsize))  # a full disk fails here, not on a later write
            slots = np.asarray(np.memmap(path, layout))
            self._inputs, *self._outputs = (slots[name] for name, _, _ in fields)
            self._exchange(pickle.dumps((model.data, model.shape, path, layout)), b"ready\n")
        self.runs_on = describe_placement(self._read_log())

    def run(self, slot: int, fill: Fill) -> list[Array]:
        fill(self._inputs[slot, 0])
        with self._busy:
            request = b"%d %d\n" % (slot, next(self._serial))
            self._exchange(request, request)
        return [
            output[slot, :count].copy() for output, count in zip(self._outputs, self._classes, strict=True)
        ]

    def _exchange(self, request: bytes, reply: bytes) -> None:
        with suppress(BrokenPipeError):
            self._requests.write(request)
            self._requests.flush()
        if reply in self._replies:  # it skips the reply to any request that Ctrl-C interrupted
            return
        log = self._read_log()
        if re.search("No adapters found|Failed to initialize WebGPU environment", log):
            raise ModelError(f"no GPU was found: device gpu needs a GPU, {_NEEDED}")
        errors = re.findall(
            r"^(?:ERROR|\w+Error): (?!ERROR|\[\S+\]$|Following)(?:\[\S+\] )?(.+)", log, re.MULTILINE
        )
        raise ModelError(f"it failed on the GPU: {errors[0][:200] if errors else 'the driver stopped'}")

    def _read_log(self) -> str:
        self._log.seek(0)
        native_log.relay(log := self._log.read().decode(errors="replace"))
        return log


def _stop(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    with log, suppress(BrokenPipeError), process:  # closes the pipes, and waits
        process.kill()
