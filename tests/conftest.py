import gc
import logging
import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

# These settings come before any heavy import, and every process that a test starts inherits them.
# Without bytecode, each start of the command compiles the package again, which is a third of its time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Idle OpenBLAS threads spin, on the core that the other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# These start first, so that the workers end on short files. The first and fourth go to the same worker, so
# the guest and Ray never compete, and the other workers meanwhile compile the kernels that all will load.
LONG_FILES = [
    "product/test_camera.py",
    "kernels/test_memory.py",
    "ops/test_filling.py",
    "cluster/test_ray.py",
    "product/test_examples.py",
    "product/test_guides.py",
    "serve/test_whole_way.py",
    "following/test_built_in.py",
    "teaching/test_backbones.py",
    "sources/test_live_video.py",
    "cli/test_commands.py",
    "models/test_gpu.py",
    "runtime/test_teacher.py",
    "web/test_browser.py",
    "web/test_panels.py",
    "serve/test_browser_questions.py",
    "web/test_review.py",
    "web/test_browser_regions.py",
    "product/test_recorded_video.py",
    "sources/test_streams.py",
    "sources/test_substream.py",
    "runtime/test_recovery.py",
    "alerts/test_days.py",
    "serve/test_serving.py",
    "serve/test_browser_cameras.py",
]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture(scope="session", autouse=True)
def own_stored_names(tmp_path_factory):
    """Sign-ins and known teach folders stay out of the user's state, where a later run would find them."""
    folder = tmp_path_factory.mktemp("names")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamproc.stored_names.parent_folder", lambda: folder)
        patch.setenv("STREAMPROC_STATE_DIR", str(folder))  # for the fixtures that outlast a test
        yield


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    """No test finds another's alerts, or the user's. The folder is made only if it is used."""
    monkeypatch.setenv(
        "STREAMPROC_STATE_DIR", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex)
    )


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A real .tflite that says red, green or blue."""
    from tests.support.models import colour_model

    return colour_model(tmp_path_factory.mktemp("model") / "colours.tflite")


@pytest.fixture(params=["float", "int8"])
def both_weights(request, monkeypatch):
    """Runs a test with each form of the built-in models, whichever this processor would choose."""
    monkeypatch.setenv("STREAMPROC_WEIGHTS", request.param)


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Like `scenes.cli`, but in this process and in `tmp_path`, which saves the two seconds of a start.

    Use `cli` where the process matters: signals, pipes, terminals, imports, peak memory or limits.
    """
    from streamproc.cli import reports, terminal
    from streamproc.cli.commands import run_command

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["streamproc", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            run_command()
        out, err = capfd.readouterr()
        assert ending.value.code == status and "Traceback" not in err, err
        return out, err

    monkeypatch.chdir(tmp_path)
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    for console in reports.stdout, terminal.stderr:
        monkeypatch.setattr(console, "_width", 120)
    # The command changes these for the whole process.
    logger = logging.getLogger("streamproc")
    logs = logger.handlers, logger.propagate, logger.level
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield run
    gc.unfreeze()  # `train` freezes
    logger.handlers, logger.propagate, level = logs
    logger.setLevel(level)
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def receiver():
    from tests.support.receiver import Receiver

    with Receiver() as receiver:
        yield receiver
