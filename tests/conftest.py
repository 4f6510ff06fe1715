import pytest

from tests.support.models import colour_model

SLOWEST = "test_camera.py", "test_ray.py", "test_v4l2.py"  # a minute or two each, in one test


def pytest_collection_modifyitems(items):
    """Started last, any of these would run on alone."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A real .tflite that says red, green or blue."""
    return colour_model(tmp_path_factory.mktemp("model") / "colours.tflite")
