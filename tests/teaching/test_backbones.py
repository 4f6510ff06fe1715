"""The built-in backbones, which these tests really download."""

import json
import os
import subprocess
import zipfile

import cv2
import numpy as np
import pytest
import skimage.data
from ai_edge_litert.interpreter import Interpreter
from safetensors.numpy import load_file

import streamproc as sp
from streamproc.models.hub import download
from streamproc.models.litert.builder import TfliteBuilder
from streamproc.teaching import taught_classifier, write_demo_examples
from streamproc.teaching.backbones import DINOV2_WEIGHTS
from streamproc.teaching.dinov2 import dinov2_layers
from tests.support import shared
from tests.teaching import scenes
from tests.teaching.helpers import best, scores

# Every 64th value of some tokens, by layer, from transformers 5.27.1's Dinov2Model on PyTorch 2.13.
PUBLISHED = {
    (12, 0): [-1.0726, -4.0796, 3.8331, 0.6022, 1.2546, 4.8954],
    (12, 1): [-1.2804, -4.3249, 2.4215, 0.9074, 0.8669, 3.9945],
    (12, 9): [-1.4934, -3.7939, 1.4283, 0.6513, 0.6291, 4.7712],
    (12, 41): [-0.954, -5.6851, 1.8563, 1.171, 0.3683, 4.15],
    (12, 81): [-1.7371, -3.658, 1.5893, 0.4758, 0.6846, 4.9811],
    (8, 20): [-0.4293, 1.1233, -0.5998, 1.4183, 0.7705, 0.4041],  # after layer_norm with no gain or bias
}

MEDIAPIPE = """
import json, sys, mediapipe as mp, numpy as np
options = mp.tasks.vision.ImageClassifierOptions(mp.tasks.BaseOptions(sys.argv[1]))
with mp.tasks.vision.ImageClassifier.create_from_options(options) as classifier:
    for picture in np.load(sys.argv[2]):
        found = classifier.classify(mp.Image(mp.ImageFormat.SRGB, picture)).classifications[0].categories
        print(json.dumps({each.category_name: each.score for each in found}))
"""


def plain_litert(model, *tensors):
    """The outputs for each tensor, with nothing of ours in between."""
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    (input,) = interpreter.get_input_details()
    for tensor in tensors:
        interpreter.set_tensor(input["index"], np.float32(tensor[None]))
        interpreter.invoke()
        yield [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def test_dinov2_gives_what_its_publishers_code_does():
    net = TfliteBuilder()
    layers = dinov2_layers(net, net.input((1, 126, 126, 3)), load_file(download(DINOV2_WEIGHTS)))
    y, x = np.mgrid[:126, :126]
    picture = np.dstack([np.sin(x / 5 + y / 17) * 2, np.cos(x * y / 400), (x // 20 + y // 30) % 2 * 2.0 - 1])
    (outputs,) = plain_litert(net.finish(*layers), picture)
    for (layer, token), values in PUBLISHED.items():
        assert outputs[layer - 1][token, ::64] == pytest.approx(values, abs=1e-3)


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    """Examples by day and under infrared, the model that both backbones make of them, and new pictures."""
    folder, rng = tmp_path_factory.mktemp("door"), np.random.default_rng(0)
    for label, name in ("closed", "0 closed"), ("open", "1 très ouvert"):
        for index in range(6):
            scenes.save(folder / name / f"{index}.jpg", scenes.door(label, rng, infrared=index % 2))
    model = sp.train(folder, folder / "door.tflite", "both").model
    pictures = [scenes.door(label, rng, infrared) for label in ("closed", "open") for infrared in (0, 1)]
    pictures.append(skimage.data.coffee())
    return (
        folder,
        model,
        np.array([cv2.resize(each, (126, 126), interpolation=cv2.INTER_AREA) for each in pictures]),
    )


def test_a_class_may_have_two_looks_and_the_file_answers_as_the_live_classifier_does(door, caplog):
    folder, model, pictures = door
    exported, live = sp.ImageClassifier(model, threads=1), taught_classifier(folder, "both", threads=1)
    assert [best(exported, each) for each in pictures] == ["0 closed"] * 2 + ["1 très ouvert"] * 2 + [None]
    for picture in pictures:
        assert scores(live, picture) == pytest.approx(scores(exported, picture), abs=1e-4)
    assert not caplog.messages  # nothing was assumed


def test_a_plain_interpreter_gives_the_same_answers(door):
    _, model, pictures = door
    assert zipfile.ZipFile(model).read("labels.txt").decode() == "0 closed\n1 très ouvert\n"
    tensors = pictures / 127.5 - 1
    ours = sp.ImageClassifier(model, threads=1)
    for picture, ((theirs,),) in zip(pictures, plain_litert(model.read_bytes(), *tensors), strict=True):
        assert theirs == pytest.approx(scores(ours, picture), abs=1e-3)


def test_mediapipe_gives_the_same_answers(door, tmp_path):
    if not (python := os.environ.get("STREAMPROC_MEDIAPIPE")):
        pytest.skip("set STREAMPROC_MEDIAPIPE to a Python that has mediapipe, which brings its own OpenCV")
    _, model, pictures = door
    np.save(tmp_path / "pictures.npy", pictures)
    lines = subprocess.check_output([python, "-c", MEDIAPIPE, model, tmp_path / "pictures.npy"]).splitlines()
    ours = sp.ImageClassifier(model, threads=1)
    for picture, line in zip(pictures, lines, strict=True):
        assert json.loads(line) == pytest.approx(
            dict(zip(ours.labels, scores(ours, picture), strict=True)), abs=1e-3
        )


def test_a_covered_lens_night_and_glare_are_unknown_but_keep_a_top_label(door, rng):
    classifier = sp.ImageClassifier(door[1], threads=1)
    noise = rng.normal(0, 3, (240, 320, 3))
    for picture in 0 * noise, 12 + noise, 128 + noise, 255 + noise, 0.05 * scenes.door("open", rng) + noise:
        assert 0 < scores(classifier, np.clip(picture, 0, 255).astype(np.uint8)).max() < 0.05


@pytest.mark.parametrize("scene", [scenes.lamp, scenes.arrow, scenes.ball])
def test_classes_may_differ_only_in_colour_or_in_left_and_right(scene, folder, rng):
    classifier = taught_classifier(scenes.write_examples(folder, scene, 8), "resnet18", threads=1)
    labels = scenes.SCENES[scene] * 5
    assert tuple(best(classifier, scene(label, rng)) for label in labels) == labels


def test_the_demos_examples_teach_two_of_its_three_photos(folder):
    assert write_demo_examples(folder) and not write_demo_examples(folder)
    classifier = taught_classifier(folder, threads=1)
    photos = skimage.data.chelsea(), skimage.data.coffee(), skimage.data.stereo_motorcycle()[0]
    assert [best(classifier, photo) for photo in photos] == ["cat", "coffee", None]
    assert classifier.runs_on.endswith("backbone resnet18")  # the cheapest, as any would do


def test_real_pictures_choose_the_backbone_that_suits_them(folder):
    for name in "glass", "metal", "plastic":
        (folder / name).mkdir(parents=True)
        for file in sorted(shared(f"classes/waste/train/{name}").iterdir())[:12]:
            (folder / name / file.name).symlink_to(file)
    report = sp.train(folder, None)
    assert "dinov2-small" in report.backbone and "resnet18" in report.reason
    assert report.interval[0] < report.accuracy < report.interval[1] < 1
    classifier = taught_classifier(folder, threads=1)
    others = [
        shared(f"classes/{name}/00{n}.jpg")
        for name in ("hands/train/rock", "parking/train/free")
        for n in range(4)
    ]
    assert {best(classifier, file) for file in others} == {None}
