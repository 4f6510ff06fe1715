import json
import logging

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose

from streamproc.models import optimize
from streamproc.models.litert import rewrite
from tests.models.helpers import Classifier, patchwork, quantised_net, scores


@pytest.fixture(autouse=True)
def choices(tmp_path, monkeypatch):
    """The folder of cached choices. Kernels keep the cache that they found on import."""
    import streamproc.kernels.compiler  # noqa: F401

    monkeypatch.setenv("STREAMPROC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.fixture
def last_wins(monkeypatch):
    """Stands in for the clock, so that what is chosen does not depend on this machine."""
    monkeypatch.setattr(optimize, "race", lambda pools, *clock: [1 / (1 + n) for n in range(len(pools))])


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
        assert ("timing its forms" in caplog.text) == first_time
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
