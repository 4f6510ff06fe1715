"""The table of backends: adding one, and freeing what stands on it."""

import gc
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import streamproc as sp
from streamproc.models import backends
from streamproc.models.classifier import embedding_model
from streamproc.models.detector import Detector
from streamproc.models.embedder import Embedder
from streamproc.models.pool import Placement, cpu_pool
from tests.following.test_detector import fixed_detector
from tests.models.helpers import Classifier, scores, solid
from tests.support.models import linear_model
from tests.support.onnx_models import linear_onnx

RED = solid(255, 0, 0)


@pytest.fixture
def add_backend(monkeypatch):
    """Adds a backend that computes `linear_model` in NumPy. The clock says that it is the faster."""

    def add(weights, needs="numpy"):
        def start(model, placement):
            def run(fill):
                fill(tensor := np.empty(model.picture.shape, model.picture.dtype))
                return [np.float32(weights) @ tensor.mean(axis=(0, 1))]

            return cpu_pool(model, lambda: run, placement.threads, "NumPy")

        monkeypatch.setitem(sys.modules, "in_numpy", SimpleNamespace(start=start))
        monkeypatch.setitem(
            backends.BACKENDS, "numpy", backends.Backend("in_numpy", ("tflite",), ("cpu",), needs)
        )
        monkeypatch.setattr(backends, "time_pools", lambda pools: [0.002, 0.001])

    return add


@pytest.mark.parametrize(
    ("weights", "needs", "runtime", "note"),
    [
        (np.eye(3), "numpy", "NumPy", "(auto: 2 ms on the CPU with litert, 1 ms on the CPU with numpy)"),
        (-np.eye(3), "numpy", "LiteRT", "(auto: its scores with NumPy are up to"),
        (np.eye(3), "not_installed", "LiteRT", "CPU, 1 thread"),
    ],
)
def test_a_new_backend_is_used_if_it_is_installed_agrees_and_is_faster(
    add_backend, path, weights, needs, runtime, note
):
    expected = scores(Classifier(linear_model(path, np.eye(3), ending=None)), RED)
    add_backend(weights, needs)
    classifier = Classifier(path)
    facts = {row["property"]: row["value"] for row in classifier.describe()["Model"]}
    assert facts["runtime"].startswith(runtime) and note in classifier.runs_on
    assert scores(classifier, RED) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "place"), [({"device": "gpu"}, "GPU"), ({"delegate": "a.so"}, "delegate")]
)
def test_a_format_that_no_backend_runs_there_is_named(tmp_path, options, place):
    with pytest.raises(sp.ModelError, match=rf"only a \.tflite model can run on the {place}"):
        Classifier(linear_onnx(tmp_path / "model.onnx"), **options)


@pytest.mark.parametrize("kind", ["tflite", "onnx", "optimised", "function", "detector", "embedder"])
def test_what_is_dropped_is_freed_with_no_collector(kind, colours, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMPROC_CACHE", str(tmp_path / "cache"))
    before = set(backends._pools.values())
    gc.disable()
    try:
        if kind == "detector":
            made = Detector(fixed_detector(tmp_path / "detector.tflite"))
            made.detect(lambda tensor: tensor.fill(0), 0.5)
        elif kind == "embedder":
            made = Embedder(embedding_model(Classifier(colours)), Placement())
            made.embed(lambda tensor: tensor.fill(0))
        elif kind == "function":
            made = Classifier(lambda picture: [0.5, 0.5], size=(2, 2))
            made.classify(RED)
        else:
            file = linear_onnx(tmp_path / "model.onnx") if kind == "onnx" else colours
            made = Classifier(file, optimize=kind == "optimised")
            made.classify(RED), made.embed(RED)
        pools = set(backends._pools.values()) - before
        held = [weakref.ref(each) for pool in pools for each in (made, pool, pool.model)]
        assert held
        del made, pools
        assert not any(each() for each in held)
    finally:
        gc.enable()
