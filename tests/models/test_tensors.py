"""Each layout and type, against models that give back the mean of each channel of their input."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamproc as sp
from tests.models.helpers import Classifier, chosen, scores, solid
from tests.support.models import linear_model, metadata, ultralytics_files

COLOUR = np.array([200, 100, 30])
IMAGENET = (COLOUR / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
LAYOUTS = {"nhwc": {"shape": (1, 6, 10, 3)}, "nchw": {"shape": (1, 3, 6, 10), "axes": (2, 3)}}


def seen(path, frame=None, **options):
    return scores(Classifier(path, activation="none", **options), frame or solid(*COLOUR))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "quantization"),
    [("float32", None), ("float16", None), ("uint8", (0.02, 120)), ("int8", (0.03, -7))],
)
def test_every_layout_and_type_is_given_the_normalised_picture(path, layout, dtype, quantization):
    linear_model(
        path, dtype=dtype, quantization=quantization, output_quantization=quantization, **LAYOUTS[layout]
    )
    classifier = Classifier(path, mean=(100, 110, 120), std=(51, 61, 71), activation="none")
    expected = (COLOUR - [100, 110, 120]) / [51, 61, 71]
    if quantization:
        expected = np.rint(expected / quantization[0]) * quantization[0]
    assert_allclose(scores(classifier, solid(*COLOUR)), expected, atol=1e-3)
    assert (classifier.input.size, classifier.input.layout, classifier.input.dtype) == (
        (10, 6),
        layout,
        dtype,
    )
    for source in sp.Descriptor((64, 48), "nv21", 6), sp.Descriptor((5, 5), "gray"):
        assert sp.ImageProcessor(classifier.preprocess).output(source) == classifier.input


@pytest.mark.parametrize(
    ("shape", "axes"), [((1, 6, 10, 1), (1, 2)), ((1, 1, 6, 10), (2, 3)), ((1, 6, 10), (1, 2))]
)
def test_grey_models(path, shape, axes):
    linear_model(path, [[1.0]], shape=shape, axes=axes)
    assert_allclose(seen(path, mean=0, std=1), COLOUR @ [0.299, 0.587, 0.114], atol=0.6)
    assert Classifier(path, preset="imagenet").input.size == (10, 6)
    with pytest.raises(ValueError, match="mean must be one number for a grey model"):
        Classifier(path, mean=(1, 2, 3))


@pytest.mark.parametrize("depth", [1, 3])
def test_classify_gives_what_the_published_chain_does(path, depth):
    linear_model(path, shape=(1, depth, 6, 10), axes=(2, 3), dtype="int8", quantization=(0.02, 3))
    picture = sp.Frame.from_array(
        np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8), orientation=6
    )
    for fit, format, roi in product(
        ["stretch", "crop", "pad"], ["rgb", "gray", "nv21"], [None, (3, 1, 10, 6), (0, 0, 5, 29)]
    ):
        classifier, frame = Classifier(path, fit=fit, activation="none"), sp.convert(picture, format)
        tensor = sp.ImageProcessor([sp.ops.Crop(roi or (0, 0, 20, 30)), *classifier.preprocess]).process(
            frame
        )
        expected = (tensor.mean(axis=(1, 2)) - 3) * 0.02
        assert_allclose(classifier.classify(frame, roi).heads[0].scores, expected, atol=1e-4)


def test_a_grey_frame_feeds_a_colour_model(path):
    frame = sp.Frame.from_array(np.full((9, 9), 77, np.uint8), "gray")
    assert_allclose(seen(linear_model(path), frame, mean=0, std=1), [77] * 3, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "size"), [((-1, 6, 10, 3), (10, 6)), ((4, 6, 10, 3), (10, 6)), ((-1, -1, -1, 3), (224, 224))]
)
def test_open_sizes_and_batches(path, shape, size):
    assert_allclose(seen(linear_model(path, shape=shape), mean=0, std=1), COLOUR, atol=0.05)
    assert Classifier(path).input.size == size


@pytest.mark.parametrize(
    ("model", "expected", "fit"),
    [
        (LAYOUTS["nhwc"], COLOUR / 127.5 - 1, "stretch"),
        (LAYOUTS["nchw"], IMAGENET, "crop"),
        ({"dtype": "uint8"}, COLOUR, "stretch"),
        ({"dtype": "int8"}, COLOUR - 128, "stretch"),
        ({"dtype": "uint8", "quantization": (1 / 128, 128)}, COLOUR / 128 - 1, "stretch"),
        ({"dtype": "int8", "quantization": (1 / 255, -128)}, COLOUR / 255, "stretch"),
        ({"dtype": "int8", "quantization": (0.01866, -14)}, np.rint(IMAGENET / 0.01866) * 0.01866, "crop"),
    ],
)
def test_a_bare_model_gets_what_is_usual_for_its_kind(path, model, expected, fit):
    assert_allclose(seen(linear_model(path, **model)), expected, atol=1e-3)
    value, origin = chosen(Classifier(path), "Preprocessing")["fit"]
    assert value == fit
    assert origin.startswith("assumed")


def test_arguments_override_presets_and_presets_metadata(path):
    linear_model(path, metadata=metadata([10, 20, 30], [2]))
    assert_allclose(seen(path), (COLOUR - [10, 20, 30]) / 2, atol=1e-3)
    assert_allclose(seen(path, preset="Teachable-Machine"), COLOUR / 127.5 - 1, atol=1e-3)
    assert_allclose(seen(path, preset="imagenet"), IMAGENET, atol=1e-3)
    assert_allclose(seen(path, preset="ultralytics", mean=5), (COLOUR - 5) / 255, atol=1e-3)
    assert chosen(Classifier(path), "Preprocessing")["std"] == ("2", "metadata")
    assert chosen(Classifier(path, preset="ultralytics", mean=5), "Preprocessing") == {
        "mean": ("5", "argument"),
        "std": ("255", "preset ultralytics"),
        "fit": ("crop", "preset ultralytics"),
        "filter": ("area", "default"),
    }


def test_metadata_meant_for_raw_bytes_does_not_saturate_the_input(path):
    linear_model(path, dtype="uint8", quantization=(1 / 128, 128), metadata=metadata([0], [1]))
    assert_allclose(seen(path), COLOUR / 128 - 1, atol=1e-3)


def test_bytes_with_no_scale_stay_pixels_under_a_preset(path):
    assert_allclose(seen(linear_model(path, dtype="uint8"), preset="teachable-machine"), COLOUR, atol=1e-3)


@pytest.mark.parametrize(("fit", "expected"), [("stretch", 60), ("crop", 120), ("pad", 30)])
def test_fits(path, fit, expected):
    picture = np.zeros((8, 16, 3), np.uint8)
    picture[:, 4:12] = 120
    found = seen(linear_model(path), sp.Frame.from_array(picture), mean=0, std=1, fit=fit)
    assert_allclose(found, [expected] * 3, atol=0.01)


@pytest.mark.parametrize(
    "files",
    [
        ultralytics_files(["a", "b", "c"]),
        {"temp_meta.txt": str({"task": "classify", "names": {2: "c", 0: "a", 1: "b"}})},
    ],
)
def test_an_ultralytics_model_needs_no_options(path, files, caplog):
    classifier = Classifier(linear_model(path, files=files, **LAYOUTS["nchw"]), activation="none")
    assert classifier.labels == ("a", "b", "c")
    assert_allclose(scores(classifier, solid(*COLOUR)), COLOUR / 255, atol=1e-3)
    assert chosen(classifier, "Preprocessing")["fit"][0] == "stretch"
    assert not caplog.messages


@pytest.mark.parametrize(("width", "fit"), [(8, "crop"), (16, "stretch")])
def test_ultralytics_crops_only_to_a_square(path, width, fit):
    for files, preset in (ultralytics_files("abc"), None), (None, "ultralytics"):
        classifier = Classifier(linear_model(path, shape=(1, 8, width, 3), files=files), preset=preset)
        assert classifier.preprocess[0].fit == fit


def test_assumptions_are_said_once_with_their_options(path, caplog):
    linear_model(path)
    Classifier(path, labels=["a", "b", "c"], preset="imagenet")
    assert not caplog.messages
    Classifier(path)
    Classifier(path, max_results=1)
    pixels, labels = caplog.messages
    assert all(word in pixels for word in ("mean=127.5", "std=127.5", "fit=stretch", "preset"))
    assert "set labels" in labels
