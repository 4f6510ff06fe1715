import numpy as np
import pytest

from streamproc.teaching.backbones import Extractor
from streamproc.teaching.cache import Cache
from tests.teaching.helpers import patch_model


@pytest.fixture(scope="module", autouse=True)
def own_cache():
    """Examples are cached for one file of tests, and not in the user's cache."""
    cache = Cache(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamproc.teaching.examples.shared_cache", lambda: cache)
        yield


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A user's model to teach on, which takes no time."""
    return patch_model(tmp_path_factory.mktemp("backbone") / "small.tflite")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "examples"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "taught.tflite"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def inferences(monkeypatch):
    """The name of each network that an example goes through."""
    names, real = [], Extractor.features

    def features(self, *arguments):
        names.extend({self.name} - {"pixels"})
        return real(self, *arguments)

    monkeypatch.setattr(Extractor, "features", features)
    return names
