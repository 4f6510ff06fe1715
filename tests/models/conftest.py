import pytest

import streamproc as sp
from streamproc.models import find_model
from tests.support import need
from tests.support.models import colour_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.fixture
def colours(tmp_path):
    return colour_model(tmp_path / "colours.tflite")


@pytest.fixture
def cores(monkeypatch):
    """Sets the number of cores that the machine seems to have."""
    return lambda count: monkeypatch.setattr("streamproc.host.usable_cores", lambda: count)


@pytest.fixture(scope="session")
def default_model():
    try:
        return find_model("resnet18")
    except sp.ModelError as error:
        need("cannot download" not in str(error), str(error))
        raise
