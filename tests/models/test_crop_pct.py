"""A repository may trim a picture's edges. The reference is Pillow: resize, then cut out the middle."""

import json

import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from tests.models.helpers import Classifier
from tests.support.onnx_models import linear_onnx

TIMM = {"input_size": [3, 24, 24], "mean": [0], "std": [1], "crop_pct": 0.75}
RAMPS = np.dstack([*np.meshgrid(np.arange(256), np.arange(128) * 2), np.zeros((128, 256))]).astype(np.uint8)


def reference(picture, resized):
    x, y = ((side - 24) // 2 for side in resized)
    return np.array(Image.fromarray(picture).resize(resized, Image.BOX).crop((x, y, x + 24, y + 24))) / 255


@pytest.mark.parametrize(
    ("file", "config", "options", "resized"),
    [
        ("config", {"pretrained_cfg": TIMM}, {}, (64, 32)),
        ("config", {"pretrained_cfg": TIMM | {"crop_mode": "squash"}}, {}, (32, 32)),
        ("config", {"pretrained_cfg": TIMM}, {"fit": "crop"}, (48, 24)),
        ("preprocessor_config", {"size": {"shortest_edge": 24}, "crop_pct": 0.75}, {}, (64, 32)),
        ("preprocessor_config", {"size": {"shortest_edge": 32}, "crop_size": 24}, {}, (64, 32)),
    ],
)
def test_the_model_is_given_what_its_publisher_gives_it(tmp_path, file, config, options, resized):
    path = linear_onnx(tmp_path / "model.onnx", shape=(1, 3, 24, 24))
    (tmp_path / f"{file}.json").write_text(json.dumps(config))
    classifier = Classifier(path, activation="none", **options)
    given = sp.ImageProcessor(classifier.preprocess).process(sp.Frame.from_array(RAMPS))
    assert np.abs(given.reshape(3, 24, 24).transpose(1, 2, 0) - reference(RAMPS, resized)).max() < 0.01

    framed = np.random.default_rng(0).integers(0, 256, (150, 300, 3), np.uint8)
    whole = classifier.classify(framed[10:138, 20:276].copy()).heads[0].scores
    assert classifier.classify(framed, (20, 10, 256, 128)).heads[0].scores == pytest.approx(whole, abs=1e-6)
