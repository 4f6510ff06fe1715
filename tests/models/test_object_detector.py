"""`ObjectDetector` and `Detector`: pictures, labels, `allow`, and a real YOLOX."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import streamproc as sp
from streamproc.models.detector import Detector
from streamproc.models.labels import coco
from streamproc.ops.filling import Filler
from tests.support import shared
from tests.support.detectors import fixed_onnx

BLANK = np.zeros((64, 96, 3), np.uint8)


def seeing(tmp_path, *rows, names=coco.NAMES):
    """An end-to-end model of 96 by 64 pixels. A row is left, top, right, bottom, score and label."""
    output = [[(*row[:5], names.index(row[5])) for row in (*rows, (0, 0, 0, 0, 0, names[0]))]]
    return fixed_onnx(
        tmp_path / "m.onnx", {"output0": output}, properties={"task": "detect", "names": str([*names])}
    )


@pytest.fixture
def yard(tmp_path):
    labels = "person", "cat", "dog", "truck", "teddy bear"
    return seeing(
        tmp_path, *((10 * n, 0, 10 * n + 8, 30, 0.9 - n / 20, each) for n, each in enumerate(labels))
    )


@pytest.mark.parametrize(
    ("allow", "labels"),
    [
        (None, ["person", "cat", "dog", "truck", "teddy bear"]),
        ("cat", ["cat"]),
        ([" Person ", "VEHICLE"], ["person", "truck"]),
        (["animal", "teddy  bear"], ["cat", "dog", "teddy bear"]),
        (["16"], ["dog"]),
        ([], []),
    ],
)
def test_allow(yard, allow, labels):
    assert [each.label for each in sp.ObjectDetector(yard, allow).detect(BLANK)] == labels


def test_a_label_comes_before_a_group_and_a_group_needs_a_member(tmp_path):
    path = seeing(tmp_path, names=("Animal", "cat", "Person"))
    assert Detector(path, allow=["animal", "person"]).allowed == {"Animal", "Person"}
    with pytest.raises(sp.ArgumentError, match="has no label 'vehicle'"):
        Detector(path, allow=["vehicle"])


def test_a_threshold_and_labels_of_ones_own(yard):
    found = sp.ObjectDetector(yard, threshold=0.84, labels=[f"n{n}" for n in range(80)]).detect(BLANK)
    assert found == [
        sp.Detection(sp.Rect(0, 0, 8, 30), "n0", pytest.approx(0.9)),
        sp.Detection(sp.Rect(10, 0, 8, 30), "n15", pytest.approx(0.85)),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 50}, "from 0 to 1, not 50"),
        ({"threshold": "high"}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"allow": ["persno"]}, "did you mean 'person'"),
        ({"allow": ["animals"]}, "did you mean 'animal'"),
        ({"allow": 3}, "a label or a list of labels"),
        ({"labels": ["a", "b"]}, "2 labels, but the detector has 80"),
        ({"model": print}, "a path or a name"),
    ],
)
def test_mistakes(yard, options, cause):
    with pytest.raises(sp.StreamprocError, match=cause):
        sp.ObjectDetector(**{"model": yard} | options)


def test_following_keeps_one_label_for_one_thing(tmp_path):
    path = seeing(
        tmp_path, (0, 0, 50, 50, 0.9, "car"), (1, 0, 50, 50, 0.8, "truck"), (0, 0, 30, 50, 0.7, "dog")
    )

    def labels(**options):
        return [found.category.label for found in Detector(path, **options).detect(lambda _: None, 0.5)]

    assert labels() == ["car", "dog"] and labels(allow=["truck"]) == ["truck"]
    assert len(sp.ObjectDetector(path).detect(BLANK)) == 3


def test_boxes_are_upright_and_inside_the_picture(tmp_path):
    path = seeing(tmp_path, (20, 8, 48, 99, 0.9, "cat"), (0, 0, 30, 64, 0.8, "dog"))  # the dog is all padding
    detector, stored = sp.ObjectDetector(path), np.zeros((64, 128, 3), np.uint8)
    turned = sp.Frame.from_array(stored, "rgb", orientation=6)
    Image.fromarray(stored.swapaxes(0, 1)).save(file := tmp_path / "tall.png")
    # Each call has its own image, since Pillow cannot load one from two threads at once.
    pictures = [each for _ in range(3) for each in (turned, file, Image.open(file), stored[:, :, 0].T)]
    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(detector.detect, pictures):
            assert [each.box for each in found] == [(0, 16, 32, 112)]


@pytest.mark.parametrize("size", [(10, 150), (200, 31), (96, 64), (77, 78)])
def test_the_letterbox_of_any_rectangle_is_undone(tmp_path, size):
    """The model's box is wherever the filler put the rectangle, less two pixels on each side."""
    tensor, white = np.empty((3, 64, 96), np.float32), np.full((200, 300, 3), 255, np.uint8)
    fill = partial(Filler(Detector(seeing(tmp_path)).preprocess), sp.Frame.from_array(white, "rgb"))
    rows, columns = np.nonzero(fill(sp.Rect(5, 7, *size), tensor)[0] > 0.9)
    edges = columns.min() + 1, rows.min() + 1, columns.max(), rows.max()
    (tmp_path / "other").mkdir()
    (found,) = Detector(seeing(tmp_path / "other", (*edges, 0.9, "cat"))).detect(
        lambda _: None, 0.5, size[0] / size[1]
    )
    across, down = 1 / (np.ptp(columns) + 1), 1 / (np.ptp(rows) + 1)
    assert found.edges == pytest.approx((across, down, 1 - across, 1 - down), abs=1e-5)


def test_cocos_names_agree_with_the_ssds_own():
    own = Detector(shared("models/ssd_mobilenet_v1_uint8.tflite")).labels
    assert tuple("" if name.isdigit() else name for name in own) == coco.by_class(90)


def yolox_by_numpy(path, bgr, threshold):
    """Rows of x, y, width, height, score and class, with OpenCV's resizing and suppression."""
    ratio = 416 / max(bgr.shape)
    small = cv2.resize(bgr, (int(bgr.shape[1] * ratio), int(bgr.shape[0] * ratio)))
    canvas = np.full((416, 416, 3), 114, np.float32)
    canvas[: small.shape[0], : small.shape[1]] = small
    rows = onnxruntime.InferenceSession(path).run(None, {"images": canvas.transpose(2, 0, 1)[None]})[0][0]
    cells = np.array([(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)])
    centres, sides = rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])
    boxes = np.hstack([centres - sides / 2, sides]) * cells[:, 2:] / ratio
    scores, classes = rows[:, 4] * rows[:, 5:].max(axis=1), rows[:, 5:].argmax(axis=1)
    return np.column_stack([boxes, scores, classes])[
        cv2.dnn.NMSBoxesBatched(boxes, scores, classes, threshold, 0.45)
    ]


@pytest.mark.parametrize("file", ["yolox_nano.onnx", "yolox_nano_float16.tflite"])
def test_a_real_yolox_agrees_with_opencv_and_numpy(file):
    bgr = cv2.resize(cv2.imread(str(shared("images/multi_objects.jpg"))), (832, 376))
    expected = yolox_by_numpy(str(shared("models/yolox_nano.onnx")), bgr, 0.3)
    found = sp.ObjectDetector(shared(f"models/{file}"), threshold=0.3).detect(sp.Frame.from_array(bgr, "bgr"))
    assert len(found) >= 2 and [each.label for each in found] == [coco.NAMES[int(n)] for n in expected[:, 5]]
    np.testing.assert_allclose([each.box for each in found], expected[:, :4], atol=2)
    np.testing.assert_allclose([each.score for each in found], expected[:, 4], atol=0.02)
