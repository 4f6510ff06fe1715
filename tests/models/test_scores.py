"""Activation, calibration, selection and heads."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamproc as sp
from tests.models.helpers import Classifier, chosen, labels_of, scores, softmax, solid
from tests.support.models import CALIBRATION, LABELS, Net, colour_model, head, linear_model, metadata

PIXEL = np.array([3, 2, 1])
RAW = {"mean": 0, "std": 1}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def answering(path, values, **options):
    """Classifies as if a model had given `values`."""
    linear_model(path, np.outer(values, [1, 0, 0]))
    classifier = Classifier(path, activation="none", **RAW, **options)
    return classifier.infer(lambda tensor: tensor.fill(1))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ({}, softmax(PIXEL)),
        ({"ending": "SOFTMAX"}, softmax(PIXEL)),
        ({"ending": "LOG_SOFTMAX"}, softmax(PIXEL)),
        ({"ending": "LOGISTIC"}, sigmoid(PIXEL)),
        ({"ending": "NEG"}, softmax(-PIXEL)),  # only running it shows that these are logits
        ({"ending": "RELU_0_TO_1"}, [1, 1, 1]),  # and that these are not
        ({"ending": "SOFTMAX", "dtype": "uint8", "output_quantization": (1 / 256, 0)}, softmax(PIXEL)),
        ({"dtype": "int8", "output_quantization": (0.1, 3)}, softmax(PIXEL)),
    ],
)
def test_auto_gives_probabilities_and_never_activates_twice(path, model, expected):
    assert_allclose(
        scores(Classifier(linear_model(path, **model), **RAW), solid(*PIXEL)), expected, atol=3e-3
    )


def test_logits_that_happen_to_look_like_probabilities_are_still_logits(path):
    classifier = Classifier(linear_model(path), mean=0, std=6)
    assert_allclose(scores(classifier, solid(*PIXEL)), softmax(PIXEL / 6), atol=1e-5)


def test_a_lone_logit_gets_a_sigmoid(path):
    classifier = Classifier(linear_model(path, [[1, -1, 0]]), **RAW)
    assert_allclose(scores(classifier, solid(*PIXEL)), sigmoid(1), atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("activation", "expected"), [("softmax", [1, 0, 0]), ("SIGMOID", [1, 0.5, 0])])
def test_a_given_activation_survives_huge_logits(path, activation, expected):
    classifier = Classifier(linear_model(path), mean=100, std=0.125, activation=activation)
    found = scores(classifier, solid(255, 100, 0))
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("code", "transform"), [(0, lambda x: x), (1, np.log), (2, lambda x: np.log(x / (1 - x)))]
)
def test_calibration(path, code, transform):
    linear_model(
        path,
        np.eye(3)[[0, 1, 2, 2]],
        metadata=metadata([0], [10], [head(files=[("c.csv", CALIBRATION, None)], calibration=(code, 0.125))]),
        files={"c.csv": "0.9,1.5,0.25\r\n0.8,2,-1,0.15\r\n1,1,0,0.5\r\n\r\n"},
    )
    expected = [
        0.9 * sigmoid(1.5 * transform(0.3) + 0.25),
        0.8 * sigmoid(2 * transform(0.2) - 1),
        0.125,
        0.125,
    ]
    assert_allclose(scores(Classifier(path), solid(*PIXEL)), expected, atol=1e-5)


def test_selection_matches_sorting_everything(tmp_path):
    random, names = np.random.default_rng(0), list("abcdefghijkl")
    for case in range(60):
        values = random.integers(-4, 5, len(names)) / 4  # with many ties
        limit, threshold = int(random.choice([-1, 1, 3, 50])), random.choice([None, -0.5, 0, 0.75])
        some = random.choice(names, random.integers(1, 12)).tolist()
        lists = random.choice([{}, {"allow": some}, {"deny": some}])
        kept = [name in lists.get("allow", names) and name not in lists.get("deny", ()) for name in names]
        result = answering(
            tmp_path / f"{case}.tflite",
            values,
            labels=names,
            max_results=limit,
            score_threshold=threshold,
            **lists,
        )
        order = sorted(range(len(names)), key=lambda index: -values[index])
        order = [i for i in order if kept[i] and (threshold is None or values[i] >= threshold)]
        expected = [sp.Category(names[i], "", values[i], i) for i in order]
        assert result.categories == expected[: limit if limit > 0 else None]
        assert result.heads[0].scores.tolist() == (values * kept).tolist()


def test_a_score_equal_to_the_threshold_stays(path):
    linear_model(path)
    classifier = Classifier(path, activation="none", score_threshold=0.7)

    def fill(tensor):
        tensor.fill(0)
        tensor[0, 0] = np.float32([0.7, 0.69, 0.8]) * 64  # their mean is exact

    assert labels_of(classifier.infer(fill)) == ["2", "0"]


def test_a_given_threshold_overrides_the_metadata(path):
    linear_model(path, ending="SOFTMAX", metadata=metadata([0], [1], [head(threshold=0.5)]))
    assert labels_of(Classifier(path).classify(solid(*PIXEL))) == ["0"]
    assert labels_of(Classifier(path, score_threshold=0).classify(solid(*PIXEL))) == ["0", "1", "2"]


def test_repeated_names_stay_distinct(path):
    result = answering(path, [0.25, 1, 0.5], labels=["crane", "duck", "crane"], allow="crane")
    assert [(c.label, c.index) for c in result.categories] == [("crane", 2), ("crane", 0)]


@pytest.mark.parametrize(("locale", "name"), [("en", "Red"), ("ja", "赤"), ("JA_jp", "赤"), ("fr", "")])
def test_display_names(path, locale, name):
    files = [("ids", LABELS, None), ("en", LABELS, "en"), ("ja", LABELS, "ja")]
    texts = {"ids": "r\ng\nb", "en": "Red\nGreen\nBlue\n", "ja": "赤\n\n青\n"}
    linear_model(path, metadata=metadata([0], [1], [head(files=files)]), files=texts)
    top = Classifier(path, locale=locale).classify(solid(*PIXEL)).categories[0]
    assert (top.label, top.display_name) == ("r", name)


def test_several_heads(path):
    heads = [head("colour", [("a", LABELS, None)]), head("light", [("b", LABELS, None)])]
    files = {"a": "red\ngreen\nblue", "b": "dark\nbright"}
    linear_model(path, np.eye(3), [[0, 0, 0], [1, 1, 1]], metadata=metadata([0], [1], heads), files=files)
    result = Classifier(path, deny=["red", "dark"]).classify(solid(*PIXEL))
    assert [(h.name, h.index, labels_of(h)) for h in result.heads] == [
        ("colour", 0, ["green", "blue"]),
        ("light", 1, ["bright"]),
    ]
    assert result.categories == result.heads[0].categories
    assert_allclose(result.heads[1].scores, [0, softmax([0, 6])[1]], atol=1e-5)


def test_results_are_frozen_and_outlive_the_next_frame(colours):
    classifier = Classifier(colours)
    result = classifier.classify(solid(255, 0, 0))
    classifier.classify(solid(0, 0, 255))
    assert result.heads[0].scores[0] > 0.999
    assert not result.heads[0].scores.flags.writeable
    assert pickle.loads(pickle.dumps(result)) == result
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.heads = ()


def test_an_output_that_is_not_a_number_is_an_error(path):
    classifier = Classifier(linear_model(path, ending="LOG"), activation="none")
    with pytest.raises(sp.ModelError, match="holds nan"):
        classifier.classify(solid(255, 0, 0))


def test_scores_on_a_one_by_one_map(path):
    net = Net()
    picture = net.tensor((1, 1, 1, 3))
    net.save(path, [picture], [net.softmax(picture)])
    assert_allclose(scores(Classifier(path, **RAW), solid(*PIXEL)), softmax(PIXEL), atol=1e-5)


def test_an_roi_is_in_the_upright_picture(colours):
    upright = np.zeros((20, 40, 3), np.uint8)
    upright[:, :20, 0], upright[:, 20:, 2] = 255, 255
    frame, classifier = sp.Frame.from_array(np.rot90(upright).copy(), orientation=6), Classifier(colours)
    assert classifier.classify(frame, (0, 0, 20, 20)).categories[0].label == "red"
    assert classifier.classify(frame, roi=[25, 5, 15, 15]).categories[0].label == "blue"
    with pytest.raises(ValueError, match="leaves the 40x20 upright picture"):
        classifier.classify(frame, (0, 0, 20, 40))


def test_describe_is_plain_data(path):
    classifier = Classifier(colour_model(path))
    sections = json.loads(json.dumps(classifier.describe()))
    assert [(row["role"], row["shape"]) for row in sections["Tensors"]] == [
        ("input", "1x32x32x3"),
        ("output", "1x3"),
    ]
    assert sections["Labels"] == [{"head": "colour", "classes": "3", "labels": "red, green, blue"}]
    assert {"property": "runs on", "value": "CPU, 1 thread"} in sections["Model"]
    assert chosen(classifier, "Scores")["activation"] == ("none", "the model ends in SOFTMAX")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_results": 0}, "max_results must be"),
        ({"max_results": 1.5}, "max_results must be"),
        ({"score_threshold": "high"}, "score_threshold must be a number"),
        ({"allow": ["red"], "deny": ["blue"]}, "exclude each other"),
        ({"allow": ["gren"]}, "allow names 'gren'.*did you mean 'green'"),
        ({"deny": ["Red"]}, "deny names 'Red'.*did you mean 'red'"),
        ({"allow": [1]}, "allow must be a list of labels"),
        ({"labels": {0: "a"}}, "labels must be a path or a list"),
        ({"preset": "imagnet"}, "did you mean 'imagenet'"),
        ({"std": 0}, "std must not be zero"),
        ({"mean": 0, "std": 0}, "std must not be zero"),
        ({"mean": (1, 2)}, "mean must be one number or three"),
        ({"fit": "fill"}, "fit must be one of"),
        ({"filter": "cubic"}, "filter must be one of"),
        ({"activation": "relu"}, "activation must be one of"),
        ({"locale": None}, "locale must be text"),
        ({"device": "tpu"}, "device must be one of"),
        ({"threads": 0}, "threads must be"),
        ({"optimize": "no"}, "optimize must be"),
        ({"delegate_options": {"a": 1}}, "along with delegate"),
        ({"delegate": "lib.so", "device": "gpu"}, "leave out device"),
    ],
)
def test_bad_options(colours, options, message):
    with pytest.raises(sp.ArgumentError, match=message):
        Classifier(colours, **options)
