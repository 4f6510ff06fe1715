"""The default model through every backend, and its groups and embedding."""

import cv2
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from streamproc.models.groups import BUILT_IN_GROUPS
from streamproc.models.hub import RESNET_WEIGHTS, download
from tests.models.helpers import Classifier, scores, softmax
from tests.support.onnx_models import resnet18_onnx


@pytest.fixture(scope="module")
def resnet(default_model):
    return Classifier(optimize=False)


def test_litert_onnx_and_a_function_agree(resnet, tmp_path):
    """The function runs OpenCV's own network engine."""
    weights = load_file(download(RESNET_WEIGHTS))
    net = cv2.dnn.readNetFromONNX(str(file := resnet18_onnx(tmp_path / "resnet18.onnx", weights)))

    def function(picture):
        net.setInput(picture.transpose(2, 0, 1)[None].copy())
        return net.forward()

    options = {"preset": "imagenet", "fit": "stretch", "labels": resnet.labels}
    onnx, wrapped = Classifier(file, **options), Classifier(function, size=(224, 224), **options)
    for photo, label in (skimage.data.chelsea(), "Egyptian cat"), (skimage.data.coffee(), "espresso"):
        expected = scores(resnet, photo)
        for classifier in resnet, onnx, wrapped:
            result = classifier.classify(photo)
            assert result.categories[0].label == label
            assert_allclose(result.heads[0].scores, expected, atol=1e-3)
    for classifier in resnet, onnx:
        logits = weights["fc.weight"] @ classifier.embed(photo) + weights["fc.bias"]
        assert_allclose(softmax(logits), expected, atol=1e-3)


def test_a_cat_is_the_sum_of_its_breeds(resnet):
    photo, grouped = (
        skimage.data.chelsea(),
        Classifier(optimize=False, groups=["cat", "dog", "bird", "vehicle"]),
    )
    breeds = ["tabby", "tiger cat", "Persian cat", "Siamese cat", "Egyptian cat"]
    top = grouped.classify(photo).categories[0]
    expected = scores(resnet, photo)[[resnet.labels.index(breed) for breed in breeds]].sum()
    assert (top.label, top.score) == ("cat", pytest.approx(expected, abs=1e-5))
    assert not {"tabby", "beagle", "robin", "minivan"} & set(grouped.labels)
    assert {"lion", "timber wolf", "sea lion", "crane"} <= set(grouped.labels)  # the crane that lifts


@pytest.mark.parametrize("background", [[], ["background"]])
def test_built_in_groups_fit_any_imagenet_model(resnet, background):
    labels = [*background, *(f"{label}, a synonym" for label in resnet.labels)]
    members = {
        "bear": "ice bear", "bicycle": "mountain bike", "bird": "albatross", "boat": "canoe",
        "bus": "school bus", "car": "jeep", "cat": "Egyptian cat", "dog": "Chihuahua", "fish": "tench",
        "fox": "grey fox", "insect": "lycaenid", "motorcycle": "moped", "rabbit": "hare",
        "snake": "sidewinder", "spider": "wolf spider", "truck": "pickup", "vehicle": "tractor",
    }  # fmt: skip
    assert members.keys() == BUILT_IN_GROUPS.keys()
    for name, member in members.items():
        answer = np.arange(len(labels)) == labels.index(f"{member}, a synonym")
        for groups, label in (name, name), ({"mine": [name, "pizza"]}, "mine"):
            classifier = Classifier(
                lambda _, a=answer: a, size=(2, 2), labels=labels, groups=groups, activation="none"
            )
            assert classifier.classify(np.zeros((2, 2), np.uint8)).categories[0].label == label
