import json
import logging

import numpy as np
import pytest
import skimage.data
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose

from streamproc.models import optimize
from streamproc.models.litert import rewrite
from streamproc.models.litert.weights import int8_weights
from tests.models.helpers import Classifier, patchwork, quantised_net, scores, solid
from tests.support.models import Net, linear_model
from tests.support.onnx_models import linear_onnx


@pytest.fixture(autouse=True)
def choices(tmp_path, monkeypatch):
    """The folder of cached choices."""
    monkeypatch.setenv("STREAMPROC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.fixture
def last_wins(monkeypatch):
    """Stands in for the clock, so that what is chosen does not depend on this machine."""
    monkeypatch.setattr(optimize, "time_pools", lambda pools, *_: [1 / (1 + n) for n in range(len(pools))])


def answers(classifier):
    return np.array([scores(classifier, frame) for frame in patchwork(20)])


@pytest.mark.parametrize(("dtype", "form"), [("uint8", "float"), ("uint8", "int8"), ("int8", "float")])
def test_a_rewritten_model_gives_the_same_answers(tmp_path, dtype, form):
    original = quantised_net(tmp_path / "original.tflite", dtype)
    (rewritten := tmp_path / "rewritten.tflite").write_bytes(rewrite.rewrite(original.read_bytes(), form))
    expected = answers(Classifier(original))
    assert expected.std(axis=0).max() > 0.05
    assert_allclose(answers(Classifier(rewritten)), expected, atol=0.03)
    kernels = [
        t for t in Interpreter(str(rewritten)).get_tensor_details() if list(t["shape"]) == [8, 3, 3, 3]
    ]
    assert [t["dtype"] for t in kernels] == [{"float": np.float32, "int8": np.int8}[form]]


def test_the_choice_is_reported_and_cached_and_the_file_untouched(path, choices, last_wins, caplog, cores):
    cores(2)
    caplog.set_level(logging.INFO, "streamproc.models")
    before = quantised_net(path).read_bytes()
    expected = answers(Classifier(path))
    for first_time in True, False:
        caplog.clear()
        classifier = Classifier(path, optimize=True, threads=None)
        assert classifier.runs_on == "CPU, 2 threads, optimised: rewritten as float, 3.0 times as fast"
        assert classifier.runs_on in caplog.text
        assert ("finding the fastest way" in caplog.text) == first_time
        assert_allclose(answers(classifier), expected, atol=0.03)
        del classifier
    assert len(list(choices.iterdir())) == 1
    assert path.read_bytes() == before
    assert Classifier(path, optimize=True, threads=1).threads == 1


def test_a_form_that_disagrees_is_not_kept_however_fast(path, last_wins, monkeypatch):
    monkeypatch.setattr(rewrite, "_saturate", lambda graph, op: None)  # the float form loses its clamps
    assert "rewritten as int8" in Classifier(quantised_net(path), optimize=True).runs_on


def test_a_model_with_no_safe_form_runs_as_it_is(path, last_wins):
    classifier = Classifier(quantised_net(path, extra="TANH"), optimize=True)
    assert "no faster form" in classifier.runs_on
    assert (answers(classifier) == answers(Classifier(path))).all()


@pytest.mark.parametrize("damage", ["", "[]", '{"form": "int4", "threads": 1, "gain": 2}'])
def test_a_damaged_choice_is_made_again(path, choices, damage):
    Classifier(quantised_net(path), optimize=True)
    (choice,) = choices.iterdir()
    choice.write_text(damage)
    assert "optimised" in Classifier(path, optimize=True).runs_on
    assert json.loads(choice.read_text())["form"] in ("original", "int8", "float")


def float_net(path, stored="float32"):
    """A convolution whose channels differ a thousandfold in size, one of them dead, and a dense layer."""
    random, net = np.random.default_rng(2), Net()
    sizes = np.array([0, 0.001, 0.01, 1, 1, 1, 1, 1]).reshape(8, 1, 1, 1)

    def weights(values):
        constant = net.constant(values, stored)
        return constant if stored == "float32" else net.op("DEQUANTIZE", [constant])

    picture = net.tensor((1, 32, 32, 3))
    layer = [picture, weights(random.normal(0, 0.3, (8, 3, 3, 3)) * sizes), net.constant(np.zeros(8))]
    x = net.op("CONV_2D", layer, (1, 32, 32, 8), schema.Conv2DOptionsT(strideW=1, strideH=1))
    x = net.op("MEAN", [x, net.constant([1, 2], "int32")], (1, 8), schema.ReducerOptionsT())
    layer = [x, weights(random.normal(0, 1, (5, 8))), net.constant(np.zeros(5))]
    x = net.op("FULLY_CONNECTED", layer, (1, 5), schema.FullyConnectedOptionsT())
    return net.save(path, [picture], [net.softmax(x)])


@pytest.mark.parametrize("stored", ["float32", "float16"])
def test_a_float_model_takes_int8_weights_only_when_asked(path, last_wins, stored):
    plain, classifier = Classifier(float_net(path, stored)), Classifier(path, optimize=True)
    assert plain.runs_on == "CPU, 1 thread"
    assert classifier.runs_on.endswith("rewritten as int8 weights, 2.0 times as fast")
    assert answers(plain).std(axis=0).max() > 0.05
    assert 0 < np.abs(answers(classifier) - answers(plain)).max() < 0.03
    rounded = int8_weights(path.read_bytes())
    tensors = Interpreter(model_content=rounded).get_tensor_details()
    scales = [len(t["quantization_parameters"]["scales"]) for t in tensors if t["dtype"] == np.int8]
    assert scales == [8, 5]
    assert int8_weights(rounded) is None


def test_an_onnx_models_dense_layers_take_them_too(tmp_path, last_wins):
    path = linear_onnx(tmp_path / "model.onnx", np.random.default_rng(0).normal(0, 1, (5, 3)))
    classifier = Classifier(path, optimize=True)
    assert "rewritten as int8 weights" in classifier.runs_on
    assert 0 < np.abs(answers(classifier) - answers(Classifier(path))).max() < 0.03


@pytest.mark.parametrize("ending", [None, "SOFTMAX"])
def test_int8_weights_that_change_the_answers_are_not_kept(path, last_wins, ending):
    """The two classes differ by less than one step of their weights."""
    linear_model(path, [[1000, 3, 0], [1000, -3, 0]], ending=ending)
    classifier = Classifier(path, optimize=True)
    assert classifier.runs_on.endswith("no faster form gives the same answers")
    assert scores(classifier, solid(128, 255, 0))[0] > 0.99


@pytest.mark.parametrize(
    ("times", "words"), [((3, 1), "int8 weights (3.0 times"), ((1.05, 1), "float weights")]
)
def test_a_built_in_model_takes_int8_weights_where_they_are_faster(default_model, monkeypatch, times, words):
    clock, photo = iter([times]), skimage.data.coffee()
    monkeypatch.delenv("STREAMPROC_WEIGHTS", raising=False)
    monkeypatch.setattr(optimize, "time_pools", lambda pools, _: next(clock))  # a second timing would fail
    default, exact = Classifier(default_model), Classifier(default_model, optimize=False)
    assert words in default.runs_on and words in Classifier(default_model, threads=2).runs_on
    assert {"property": "runs on", "value": default.runs_on} in default.describe()["Model"]
    assert exact.runs_on == "CPU, 1 thread"
    assert (default.classify(photo) == exact.classify(photo)) == (words == "float weights")
    assert default.classify(photo).categories[0].label == "espresso"
