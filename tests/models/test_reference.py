"""Real models, against what TFLite Support answers."""

import json
from itertools import islice

import av
import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from streamproc.models.backends import shared_pool
from streamproc.models.litert.rewrite import FORMS, rewrite
from streamproc.models.opening import open_model
from streamproc.models.pool import Placement
from streamproc.models.trials import agree
from tests.models.helpers import Classifier
from tests.support import SHARED, shared

QUANTISED = ["mobilenet_v1_uint8", "mobilenet_v2_uint8_logits_bare"]
MODELS = ["mobilenet_v1_float", "mobilenet_v1_float_bare", "mobilenet_v1_float_calibrated", *QUANTISED]

# How a picture is stored under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def photo(name):
    return np.asarray(Image.open(shared(f"images/{name}")).convert("RGB"))


def test_every_expected_case():
    cases = json.loads(shared("expected.json").read_text(encoding="utf-8"))
    assert cases
    for case in cases:
        classifier = Classifier(shared(f"models/{case['model']}"), filter="bilinear", **case["options"])
        found = classifier.classify(sp.Frame.from_array(photo(case["image"])), case["roi"]).categories
        expected = case["categories"][0]
        assert len(found) == len(case["categories"])
        assert vars(found[0]) == expected | {"score": pytest.approx(expected["score"], abs=0.05)}


@pytest.mark.parametrize("name", MODELS)
def test_the_burger_in_every_orientation(name):
    labels = shared("models/imagenet_1001.txt") if "bare" in name else None
    classifier, burger = Classifier(shared(f"models/{name}.tflite"), labels=labels), photo("burger.jpg")
    for format in "nv21", "yv12":
        for orientation, store in STORED.items():
            frame = sp.convert(sp.Frame.from_array(store(burger).copy(), orientation=orientation), format)
            top = classifier.classify(frame).categories[0]
            assert (top.label, top.index) == ("cheeseburger", 934)
            assert 0.5 < top.score <= 1


@pytest.mark.parametrize(("name", "step"), list(zip(QUANTISED, [1, 3], strict=True)))
def test_rewritten_forms_keep_the_top_label_on_video(name, step, tmp_path):
    path = shared(f"models/{name}.tflite")
    model, original, forms = open_model(path), Classifier(path), []
    for form in FORMS:
        data, (_, mark, labels) = rewrite(model.data, form), model.data.rpartition(b"PK\x03\x04")
        (rewritten := tmp_path / f"{form}.tflite").write_bytes(data + (mark and mark + labels))
        assert agree(shared_pool(model, Placement()), shared_pool(model.with_data(data), Placement()))
        forms.append(Classifier(rewritten))
    same = []
    with av.open(shared("video/cockatoo.mp4")) as video:
        for frame in map(sp.Frame.from_av, islice(video.decode(video=0), 0, None, step)):
            if (top := original.classify(frame).categories[0]).score > 0.5:
                same.append([form.classify(frame).categories[0].index == top.index for form in forms])
    assert len(same) > 5
    assert np.mean(same, axis=0).min() >= 0.95


RGB = ["red", "green", "blue"]


@pytest.mark.parametrize(
    ("model", "labels", "picture", "label", "score"),
    [
        ("one_sigmoid", ["cat", "dog"], "blue.png", "dog", 0.993),
        ("one_sigmoid", ["bird", "none"], "blue.png", "none", 0.993),
        ("rescales_itself", RGB, "blue.png", "blue", 0.997),
        ("two_signatures", RGB, "blue.png", "blue", 0.997),
        ("features_then_scores", RGB, "blue.png", "blue", 0.997),
        ("lstm", None, "nine.bmp", "9", 0.996),
        (
            "../data/models/mobilenet_v1_float_bare",
            SHARED / "faults/labels_1000.json",
            "../data/images/burger.jpg",
            "cheeseburger",
            0.99,
        ),
    ],
)
def test_models_from_other_converters(model, labels, picture, label, score):
    classifier = Classifier(shared(f"../faults/{model}.tflite"), labels=labels)
    top = classifier.classify(shared(f"../faults/{picture}")).categories[0]
    assert (top.label, top.score) == (label, pytest.approx(score, abs=0.005))
