"""int8 weights give nearly the float model's scores, so that answers do not depend on the processor."""

from itertools import islice

import av
import numpy as np
import pytest
import skimage.data

import streamproc as sp
from streamproc.models.litert.weights import round_balanced
from tests.models.helpers import Classifier, scores
from tests.support import shared


def real_pictures():
    """About 60: frames, crops of them, and photos of waste, hands and parking bays."""
    for name, step in ("cockatoo", 28), ("cars", 60), ("plaza", 130):
        with av.open(shared(f"video/{name}.mp4")) as video:
            for frame in islice(video.decode(video=0), 5, None, step):
                yield (picture := frame.to_ndarray(format="rgb24"))
                yield picture[frame.height // 4 :, frame.width // 4 : -frame.width // 4]
    for name, step in ("waste", 16), ("hands", 60), ("parking", 50):
        yield from sorted(shared(f"classes/{name}/test").glob("*/*"))[::step]


@pytest.fixture(scope="module")
def pictures():
    return list(real_pictures())


@pytest.mark.parametrize("name", ["resnet18", "resnet18-160"])
def test_a_built_in_models_scores_hardly_move(default_model, pictures, monkeypatch, name):
    monkeypatch.setenv("STREAMPROC_WEIGHTS", "int8")
    exact, rounded = Classifier(name, optimize=False), Classifier(name)
    changes = [np.abs(scores(exact, each) - scores(rounded, each)).max() for each in pictures]
    assert len(changes) > 50
    assert 0 < np.mean(changes) <= 0.03 and np.percentile(changes, 99) <= 0.15


def test_the_environment_chooses_the_weights_of_built_in_models_only(default_model, colours, monkeypatch):
    photo, exact, held = skimage.data.coffee(), Classifier(optimize=False), []
    for weights in "int8", "float":
        monkeypatch.setenv("STREAMPROC_WEIGHTS", weights)
        held += Classifier(), Classifier(optimize=True)  # a pool in use must not be lent to the other form
        for classifier in held[-2:]:
            assert classifier.runs_on == f"CPU, 1 thread, {weights} weights (set by STREAMPROC_WEIGHTS)"
            assert (classifier.classify(photo) == exact.classify(photo)) == (weights == "float")
        assert Classifier(optimize=False).runs_on == Classifier(colours).runs_on == "CPU, 1 thread"
    monkeypatch.setenv("STREAMPROC_WEIGHTS", "int4")
    with pytest.raises(sp.ArgumentError, match="STREAMPROC_WEIGHTS must be one of int8, float"):
        Classifier()


@pytest.mark.parametrize("shape", [(8, 9, 64), (4, 49, 3), (5, 1, 512), (1, 1, 1)])
def test_rounding_errors_cancel_in_each_kernel_and_each_channel(shape):
    noise = np.random.default_rng(0).uniform(-127, 127, shape)
    for steps in noise, np.full(shape, 0.4), np.zeros(shape):
        whole = round_balanced(steps)
        errors = whole - steps
        assert np.array_equal(whole, np.rint(whole)) and np.abs(errors).max() < 1
        assert np.abs(errors.sum(axis=1)).max() < 1 and np.abs(errors.sum(axis=(1, 2))).max() <= 0.5 + 1e-9
