import pytest

from tests.support.models import colour_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A real .tflite that says red, green or blue."""
    return colour_model(tmp_path_factory.mktemp("model") / "colours.tflite")
