"""As a library, streamproc leaves its host's stderr and process-wide settings alone."""

from tests.models.helpers import python
from tests.support.onnx_models import linear_onnx

HOST = """
import logging, os, signal, threading, time, warnings
import av, cv2, huggingface_hub, numba, numpy as np, PIL.Image

def settings():
    loggers = [logging.getLogger(name) for name in ("", "libav", "huggingface_hub", "PIL", "numba")]
    return (
        sys.stderr, sys.stdout, sys.excepthook, threading.excepthook, signal.getsignal(signal.SIGINT),
        av.logging.get_level(), cv2.utils.logging.getLogLevel(), cv2.getNumThreads(), np.geterr(),
        PIL.Image.MAX_IMAGE_PIXELS, [(each.level, each.handlers[:]) for each in loggers],
        {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"},
        warnings.showwarning, warnings.filters[:],
    )

def chatter():
    while not done.wait(0.001):
        places.append(os.fstat(2).st_ino)
        os.write(2, b"ERROR: the host's own\\n")

before, done, places = settings(), threading.Event(), [os.fstat(2).st_ino]
(thread := threading.Thread(target=chatter)).start()
try:
    for model in sys.argv[1:]:
        sp.Pipeline({"source": "synthetic", "classifier": model, "frames": 2}).run()
finally:
    done.set()
    thread.join()
assert settings() == before, [pair for pair in zip(before, settings()) if pair[0] != pair[1]]
assert len(set(places)) == 1
print(len(places) - 1)
"""


def test_every_line_of_the_host_arrives_while_models_load(model, tmp_path):
    done = python(HOST, model, linear_onnx(tmp_path / "model.onnx"))
    assert done.returncode == 0, done.stderr[-2000:]
    assert done.stderr.count("ERROR: the host's own\n") == int(done.stdout) > 0


def test_the_command_hides_only_the_greeting(model):
    code = """
import os
from streamproc.cli.terminal import show_logs
from streamproc.models.litert import cpu
show_logs(False)
allocate = cpu.litert.Interpreter.allocate_tensors
cpu.litert.Interpreter.allocate_tensors = lambda self: (os.write(2, b"ERROR: mine\\n"), allocate(self))
sp.ImageClassifier(sys.argv[1])
"""
    assert set(python(code, model).stderr.splitlines()) == {"ERROR: mine"}
