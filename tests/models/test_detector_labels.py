"""The label files that people pair with detectors."""

import json
from functools import partial

import numpy as np
import pytest
import skimage.data

import streamproc as sp
from streamproc.models.detector import Detector
from streamproc.models.labels.detectors import fit_to_detector
from streamproc.models.labels.files import parse_labels
from streamproc.ops.filling import Filler
from tests.support import shared


def fitted(text, classes, suffix=".txt"):
    return fit_to_detector(parse_labels(text.encode(), "labels", suffix, gaps=True), classes, "labels")


def pbtxt(pairs):
    return "".join(
        f'item {{\n  name: "/m/{n}"\n  id: {n}\n  display_name: "{name}"\n}}\n' for n, name in pairs
    )


def lines(pairs):
    return "".join(f"{number}  {name}\n" for number, name in pairs)


def test_the_ssd_sees_a_cat_with_every_usual_file(tmp_path):
    model = shared("models/ssd_mobilenet_v1_uint8.tflite")
    own = (first := Detector(model)).labels
    real = {index: name for index, name in enumerate(own) if not name.isdigit()}
    from_1, ninety = {n + 1: name for n, name in real.items()}, [real.get(n, "???") for n in range(90)]
    files = {
        "background.txt": "\n".join(["???", *ninety]),
        "paper.txt": "\n".join(["unlabeled", *ninety, "hair brush"]),
        "blanks.txt": "\n".join(real.get(n, "") for n in range(90)),
        "gaps.txt": lines(real.items()),
        "gaps from 1.txt": lines(from_1.items()),
        "numbered background.txt": lines([(0, "background"), *from_1.items()]),
        "coco.names": "\n".join(real.values()),
        "81.txt": "\n".join(["__background__", *real.values()]),
        "80 numbered.txt": lines(enumerate(real.values())),
        "map.pbtxt": pbtxt(from_1.items()),
        "map.json": json.dumps([{"id": n, "name": name} for n, name in from_1.items()]),
        "map.csv": "id,name\n" + "".join(f"{n},{name}\n" for n, name in real.items()),
    }
    fill = partial(Filler(first.preprocess), sp.Frame.from_array(np.asarray(skimage.data.chelsea())), None)
    assert len(real) == 80
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        detector = Detector(model, tmp_path / name, allow=["cat"])
        assert detector.labels == own, name
        assert detector.detect(fill, 0.3)[0].category.label == "cat"


@pytest.mark.parametrize(
    ("text", "classes", "labels"),
    [
        ("cat\ndog", 2, "cat dog"),
        ("cat\n\ndog", 2, "cat dog"),
        ("labels\ncat\ndog", 2, "cat dog"),
        ("cat\ndog\nbackground", 2, "cat dog"),
        ("background\ncat", 2, "background cat"),
        ("???\ncat", 1, "cat"),
        ("0 cat\n2 dog", 3, "cat 1 dog"),
        ("1 cat\n2 dog", 90, "cat dog"),  # it was trained with the example's number of classes
        ("0 background\n1 cat\n3 dog", 3, "cat 1 dog"),
        ("cat\ndog", None, "cat dog"),
        ("0 background\n2 dog", None, "background 1 dog"),
        (
            "# mine\nitem { id: 2, name: 'b\\303\\251}' }\nitem: {name:'a#' id:1 keypoints {id: 7}}",
            2,
            "a# bé}",
        ),
    ],
)
def test_what_fits(text, classes, labels):
    assert fitted(text, classes) == tuple(labels.split())


@pytest.mark.parametrize(
    ("text", "classes", "cause"),
    [
        ("cat\ndog", 3, "2 labels, but the detector has 3 classes.*number each line"),
        ("cat\ndog\nfox", 2, "3 labels, but the detector has 2"),
        ("0 cat\n5 dog", 3, "6 labels, but the detector has 3"),
        ("0 cat\n2 dog\n2 fox", 3, "none has the number 1"),
        ("0 cat\n999999999 dog", 3, "none has the number 1"),
        ("???\ncat\ndog", None, "whether '\\?\\?\\?' or 'cat' is its class 0"),
        ("1 cat\n2 dog", None, "whether it counts its classes from 0 or 1"),
        ("item { id: 1 }", 1, "nothing where the name of a label should be"),
        ("item { id: 1 name: 'a'", 1, "cut off"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(text, classes, cause):
    with pytest.raises(sp.ModelError, match=cause):
        fitted(text, classes)
