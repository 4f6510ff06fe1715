"""What goes in: kinds of picture, the order of channels, models that normalise for themselves, and ZIPs."""

import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_allclose
from PIL import Image

import streamproc as sp
from tests.models.helpers import Classifier, chosen, scores, solid
from tests.support.models import COLOURS, Net, linear_model, metadata

COLOUR = np.array([200, 100, 30])


@pytest.fixture
def means(path):
    return Classifier(linear_model(path), mean=0, std=1, activation="none")


def test_a_path_an_image_and_an_array_are_the_same_picture(means, tmp_path):
    upright = np.zeros((16, 32, 3), np.uint8)
    upright[:, :16] = COLOUR
    image, exif = Image.fromarray(upright), Image.Exif()
    exif[0x0112] = 6
    image.save(plain := tmp_path / "фото.png")
    image.rotate(90, expand=True).save(
        turned := tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0
    )
    with Image.open(turned) as opened:
        for picture in (
            plain,
            str(plain),
            turned,
            opened,
            image,
            image.quantize(),
            image.convert("CMYK"),
            upright,
        ):
            assert_allclose(means.classify(picture, (0, 0, 16, 16)).heads[0].scores, COLOUR, atol=2)
    assert_allclose(scores(means, upright[..., ::-1]), COLOUR[::-1] / 2, atol=0.1)


def test_grey_deep_and_transparent_pictures(means):
    grey, ink = np.full((4, 4), 77, np.uint8), np.full((4, 4, 4), (0, 0, 255, 51), np.uint8)
    for picture in grey, grey[..., None], Image.fromarray(grey), Image.fromarray(grey * np.uint16(257)):
        assert_allclose(scores(means, picture), [77] * 3, atol=0.01)
    for picture in ink, Image.fromarray(ink):
        assert_allclose(scores(means, picture), [204, 204, 255], atol=0.01)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ("none.jpg", "cannot read none.jpg: No such file"),
        (__file__, "damaged, or not an image"),
        ("rtsp://user:secret@127.0.0.1/a", "not fetched from a URL"),
        (None, "as OpenCV gives"),
        (np.zeros((4, 4, 3)), "uint8, not of float64"),
        (np.zeros((3, 8, 8), np.uint8), r"\(height, width, 3\)"),
        (Image.new("F", (2, 2)), "mode F"),
        (["a.jpg"], "a Frame, a path, a PIL image or an array, not list"),
    ],
    ids=lambda value: "",
)
def test_bad_pictures(means, picture, message):
    with pytest.raises(sp.StreamprocError, match=message) as caught:
        means.classify(picture)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("format", ["rgb", "bgr", "nv21"])
def test_bgr_reverses_the_channels_after_normalising(path, format):
    options = {"mean": (10, 20, 30), "std": (1, 2, 4), "activation": "none"}
    classifier = Classifier(linear_model(path), channels="BGR", **options)
    expected = ((COLOUR - options["mean"]) / options["std"])[::-1]
    assert_allclose(scores(classifier, sp.convert(solid(*COLOUR), format)), expected, atol=1.5)
    assert chosen(classifier, "Preprocessing")["channels"] == ("bgr", "argument")


def rescaling(path, *steps, quantization=None, **saving):
    """Gives its input after `steps`, each an operator and a constant. "Q" rounds to int8 and back."""
    net = Net()
    x = picture = net.tensor((1, 1, 1, 3), "uint8" if quantization else "float32", quantization)
    x = net.op("DEQUANTIZE", [x]) if quantization else x
    for code, value in steps:
        if code == "Q":
            x = net.op("DEQUANTIZE", [net.op("QUANTIZE", [x], dtype="int8", quantization=value)])
        elif code == "CONV_2D":
            layer = [x, net.constant(value * np.eye(3).reshape(3, 1, 1, 3)), net.constant([0, 0, 0])]
            x = net.op(code, layer, options=schema.Conv2DOptionsT(strideW=1, strideH=1))
        else:
            x = net.op(code, [x, net.constant(value)])
    return net.save(path, [picture], [x], **saving)


@pytest.mark.parametrize(
    ("steps", "quantization", "expected"),
    [
        ([("MUL", 1 / 127.5), ("ADD", -1)], None, COLOUR / 127.5 - 1),  # Keras' MobileNetV3
        ([("MUL", 1 / 127.5), ("ADD", -1)], (1.0, 0), COLOUR / 127.5 - 1),
        ([("DIV", 255), ("SUB", [0.5, 0.4, 0.3]), ("MUL", 4)], None, (COLOUR / 255 - [0.5, 0.4, 0.3]) * 4),
        ([("SUB", [124, 117, 104])], None, COLOUR - [124, 117, 104]),  # Caffe
        ([("CONV_2D", 1 / 255)], None, COLOUR / 255),  # the division is folded into the weights
        ([("Q", (1.0, -128))], None, COLOUR),
        ([("MUL", 2), ("SUB", 1)], None, COLOUR / 127.5 - 1),  # TensorFlow Hub's take 0 to 1
        ([("Q", (1 / 255, -128))], None, COLOUR / 255),
    ],
)
def test_a_model_that_normalises_is_not_normalised_twice(path, caplog, steps, quantization, expected):
    rescaling(path, *steps, quantization=quantization)
    assert_allclose(scores(Classifier(path, activation="none"), solid(*COLOUR)), expected, atol=1e-2)
    assert "twice" not in caplog.text
    Classifier(path, preset="imagenet")
    assert "from preset imagenet would normalise them twice: set mean=0 and std=" in caplog.text


def test_metadata_that_would_normalise_twice_is_warned_of(path, caplog):
    Classifier(rescaling(path, ("DIV", 255), metadata=metadata([127.5], [127.5])))
    assert "from metadata would normalise them twice: set mean=0 and std=1" in caplog.text


@pytest.mark.parametrize("steps", [[("MUL", 1.1), ("ADD", -0.1)], [("CONV_2D", 0.3)], [("Q", (1 / 128, 0))]])
def test_other_first_steps_change_nothing(path, steps):
    assert chosen(Classifier(rescaling(path, *steps)), "Preprocessing")["std"][0] == "127.5"


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("folder", ["", "converted_tflite/"])
def test_teachable_machines_download_runs_as_it_is(path, folder, caplog):
    files = {
        f"{folder}model_unquant.tflite": linear_model(path, ending="SOFTMAX").read_bytes(),
        f"{folder}labels.txt": "0 red\n1 green\n2 blue\n",
        f"__MACOSX/{folder}._model_unquant.tflite": b"\0",
    }
    classifier = Classifier(zipped(path.with_name("converted_tflite (1).zip"), files))
    assert (classifier.labels, classifier.preprocess[0].fit, caplog.messages) == (COLOURS, "crop", [])
    assert classifier.classify(solid(0, 0, 255)).categories[0].label == "blue"


def test_other_zips(path, colours):
    for files, message in [
        ({"keras_model.h5": "", "labels.txt": ""}, "export the model as TensorFlow Lite"),
        ({"a.tflite": "", "b.onnx": ""}, "a ZIP of 2 models"),
        ({"a.tflite": "<html>"}, "web page"),
    ]:
        with pytest.raises(sp.ModelError, match=message):
            Classifier(zipped(path, files))
    path.write_bytes(zipped(path, {"a.tflite": colours.read_bytes()}).read_bytes()[:-40])
    with pytest.raises(sp.ModelError, match="a ZIP, but truncated"):
        Classifier(path)
