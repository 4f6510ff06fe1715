import os
import sys

import pytest

# These settings come before any heavy import, and every process that a test starts inherits them.
# Without bytecode, each start of the command compiles the package again, which is a third of its time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Idle OpenBLAS threads spin, on the core that the other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A real .tflite that says red, green or blue."""
    from tests.support.models import colour_model

    return colour_model(tmp_path_factory.mktemp("model") / "colours.tflite")
