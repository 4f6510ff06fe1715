"""A function as the model, and a function or a ready classifier in a pipeline."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamproc as sp
from streamproc.config.classifier_schema import Classifier as Section
from streamproc.config.specs import files_of
from tests.models.helpers import Classifier, python, scores, softmax, solid
from tests.support.models import COLOURS
from tests.support.scenes import top


def means(picture):
    return 6 * picture.mean(axis=(0, 1))


def test_it_is_given_a_normalised_picture_of_its_own_each_time():
    seen = []
    classifier = Classifier(lambda picture: seen.append(picture) or [0.5], size=(10, 6), preset="imagenet")
    classifier.classify(solid(255, 0, 0))
    classifier.classify(solid(0, 0, 0))
    assert (seen[-2].shape, seen[-2].dtype) == ((6, 10, 3), np.float32)
    assert_allclose(
        seen[-2][3, 3], (np.array([1, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], 1e-4
    )


@pytest.mark.parametrize("function", [means, lambda p: softmax(means(p)).tolist(), lambda p: means(p)[None]])
def test_logits_and_probabilities_both_become_probabilities(function):
    classifier = Classifier(function, size=(8, 8), labels=COLOURS)
    assert_allclose(
        scores(classifier, solid(255, 200, 0)), softmax(6 * (np.array([255, 200, 0]) / 127.5 - 1)), 1e-3
    )
    assert {"property": "runtime", "value": "Python"} in classifier.describe()["Model"]


def test_it_may_make_a_classifier_of_its_own(colours):
    def through(picture):
        return scores(Classifier(colours), picture.astype(np.uint8))

    classifier = Classifier(through, size=(4, 4), mean=0, std=1, activation="none")
    assert scores(classifier, solid(0, 0, 255))[2] > 0.999


def test_its_own_array_is_left_alone():
    kept = np.float32([0.25, 0.75])
    assert scores(Classifier(lambda _: kept, size=(2, 2), deny=["1"]), solid(0, 0, 0)).tolist() == [0.25, 0]
    assert kept.flags.writeable and kept[1] == 0.75


def test_it_has_one_caller_at_a_time_and_goes_with_its_classifiers(cores):
    cores(4)

    class Service:
        inside = threading.Lock()

        def ask(self, picture):
            assert self.inside.acquire(blocking=False)
            time.sleep(0.001)
            self.inside.release()
            return means(picture)

    service = Service()
    classifiers = [sp.ImageClassifier(service.ask, size=(4, 4), threads=n) for n in (1, 1, 2, None)]
    with ThreadPoolExecutor(4) as threads:
        assert set(
            threads.map(lambda c: c.classify(solid(0, 255, 0)).categories[0].index, classifiers * 9)
        ) == {1}
    alive = weakref.ref(service)
    del service, classifiers
    assert alive() is None


def test_a_failure_is_an_error_with_its_cause_and_the_next_call_works():
    answers = [[0.5, 0.5]] * 2
    classifier = Classifier(lambda _: answers.pop(), size=(2, 2), activation="none")
    classifier.classify(solid(0, 0, 0))
    with pytest.raises(sp.ModelError, match="raised IndexError: pop from empty list") as caught:
        classifier.classify(solid(0, 0, 0))
    assert isinstance(caught.value.__cause__, IndexError)
    answers += [[0.25, 0.75], [1.0]]
    with pytest.raises(sp.ModelError, match="returned 1 scores, but 2 the first time"):
        classifier.classify(solid(0, 0, 0))
    assert scores(classifier, solid(0, 0, 0)).tolist() == [0.25, 0.75]
    with pytest.raises(sp.ModelError, match="cannot give an embedding"):
        classifier.embed(solid(0, 0, 0))


@pytest.mark.parametrize("answer", [None, "cat", {"cat": 1}, [], [[1], [2, 3]], np.ones((2, 2))])
def test_an_answer_that_is_no_scores(answer):
    with pytest.raises(sp.ModelError, match=r"a number for each class|one list of scores"):
        Classifier(lambda _: answer, size=(2, 2))


def test_it_loads_no_runtime():
    loaded = python("sp.ImageClassifier(lambda p: [1.0], size=(2, 2)); print(*sys.modules)").stdout.split()
    assert "streamproc.models.function" in loaded
    assert not {"ai_edge_litert", "onnx", "onnxruntime", "huggingface_hub"} & set(loaded)


def test_functions_and_ready_classifiers_in_a_pipeline(colours):
    ready, frames = Classifier(colours, groups={"warm": ["red"]}), [solid(255, 0, 0)]
    own = {"model": means, "size": "8x8", "labels": list("abc")}
    assert [top(r) for r in sp.Pipeline({"classifier": ready}, source=frames)] == ["warm"]
    regions = {"x": {"rect": [0, 0, 8, 8], "classifier": ready}, "y": [0, 0, 4, 4]}
    assert [top(r) for r in sp.Pipeline({"classifier": own, "regions": regions}, source=frames)] == [
        "warm",
        "a",
    ]
    regions["x"]["classifier"] = own
    assert [top(r) for r in sp.Pipeline({"classifier": ready, "regions": regions}, source=frames)] == [
        "a",
        "warm",
    ]
    regions["x"]["classifier"] = {"max_results": 1}
    for bad in {"classifier": {"model": ready, "max_results": 1}}, {"classifier": ready, "regions": regions}:
        with pytest.raises(sp.ConfigError, match="ready ImageClassifier cannot be changed: pass max_results"):
            list(sp.Pipeline(bad, source=frames))


def test_a_section_lists_its_files_and_keeps_optimize_unset(colours):
    (config := colours.with_name("config.json")).write_text("{}")
    section = Section(model=colours, labels=colours.with_name("labels.txt"))
    assert files_of(section.arguments()) == [colours, config, colours.with_name("labels.txt")]
    assert files_of({"labels": "hf://owner/repo/config.json"}) == files_of({"model": means}) == []
    assert "optimize" not in section.for_region_of(Section()).given()
    assert section.for_region_of(Section(optimize=False)).given()["optimize"] is False
