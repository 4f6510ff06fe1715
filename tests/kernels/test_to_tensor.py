from functools import cache

import cv2
import numpy as np
import pytest

from streamproc import ArgumentError, Frame, convert, to_rgb, to_tensor
from streamproc.kernels.program import Program
from streamproc.kernels.sampling import FILTERS
from tests.kernels.reference import FORMATS, GREY, STORED, noise, weights

INTERPOLATIONS = {"area": cv2.INTER_AREA, "bilinear": cv2.INTER_LINEAR}


@cache
def photograph(name):
    return getattr(pytest.importorskip("skimage.data"), name)()


def solid(rgb, size=(40, 20)):
    return Frame.from_array(np.full((size[1], size[0], 3), rgb, np.uint8))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("filter", INTERPOLATIONS)
def test_photographs_match_convert_then_resize(format, filter):
    for orientation, name, size in [
        (1, "coffee", (224, 224)),
        (6, "chelsea", (96, 128)),
        (3, "astronaut", (256, 256)),
        (8, "coffee", (700, 500)),
    ]:
        stored = Frame.from_array(STORED[orientation](photograph(name)), orientation=orientation)
        frame = convert(stored, format)
        expected = cv2.resize(
            to_rgb(frame).astype(np.float32),
            size,
            interpolation=INTERPOLATIONS[filter] if size[0] < 700 else cv2.INTER_LINEAR,
        )
        assert abs(to_tensor(frame, size, filter=filter) - expected).mean() < 0.4


def test_nearest_picks_the_pixel_under_each_centre():
    frame = noise("rgb", (90, 30))
    assert np.array_equal(to_tensor(frame, (30, 6), filter="nearest"), frame.planes[0][2::5, 1::3])
    assert np.array_equal(to_tensor(frame, (180, 30), filter="nearest"), frame.planes[0].repeat(2, 1))


@pytest.mark.parametrize("format", ["NV21", "I420", "YUYV", "I444"])
def test_area_averages_chroma(format):
    stripes = np.tile([[(160, 60, 60)] * 2 + [(60, 90, 160)] * 6], (64, 8, 1)).astype(np.uint8)
    for picture in (stripes, stripes.swapaxes(0, 1)):
        frame = convert(Frame.from_array(picture), format)
        assert abs(to_tensor(frame, (8, 8)) - to_rgb(frame).mean(axis=(0, 1))).max() < 0.6


@pytest.mark.parametrize("size", [(3, 5000), (5000, 3), (900, 700)])
def test_area_averages_however_many_pixels(size):
    frame = noise("gray", size)
    expected = weights("area", size[1], 2) @ frame.planes[0] @ weights("area", size[0], 2).T
    assert abs(to_tensor(frame, (2, 2), channels="gray")[..., 0] - expected).max() < 0.05


@pytest.mark.parametrize("filter", FILTERS)
def test_flat_colour_stays_flat(filter):
    for size in [(7, 3), (33, 17), (301, 299), (1, 1)]:
        found = to_tensor(solid((255, 1, 77), (200, 150)), size, filter=filter)
        assert abs(found - (255, 1, 77)).max() < 0.002


def test_fits():
    frame = noise("rgb", (40, 20))
    assert np.array_equal(to_tensor(frame, (20, 20), fit="crop"), frame.planes[0][:, 10:30])
    padded = to_tensor(solid(200), (10, 10), fit="pad", mean=100, std=100)[:, 0, 0]
    assert padded == pytest.approx([-1] * 2 + [1] * 5 + [-1] * 3)


def test_the_roi_is_upright_and_nothing_outside_it_bleeds_in():
    upright = np.zeros((30, 50, 3), np.uint8)
    upright[5:15, 20:45] = 255
    for orientation, store in STORED.items():
        frame = Frame.from_array(store(upright).copy(), orientation=orientation)
        for size in [(4, 4), (60, 60)]:
            assert to_tensor(frame, size, roi=(20, 5, 25, 10)).min() > 254.99


def test_normalisation_follows_the_order_of_the_channels():
    found = to_tensor(
        solid((10, 20, 30)), (3, 2), mean=[1, 2, 3], std=np.array([1, 2, 4]), channels="BGR", layout="nchw"
    )
    assert found.shape == (3, 2, 3)
    assert found[:, 0, 0] == pytest.approx([29, 9, 1.75], abs=1e-4)


def test_grey():
    found = to_tensor(solid((10, 200, 90)), (3, 2), channels="gray", std=255)
    assert found.shape == (2, 3, 1)
    assert found == pytest.approx(np.full((2, 3, 1), GREY @ (10, 200, 90) / 255), abs=1e-5)


@pytest.mark.parametrize(
    ("dtype", "zero_point", "expected"), [("uint8", 128, [0, 101, 255]), (np.int8, 0, [-128, -27, 127])]
)
def test_quantisation(dtype, zero_point, expected):
    found = to_tensor(
        solid((0, 101, 255)), (5, 5), mean=127.5, std=127.5, quantization=(1 / 128, zero_point), dtype=dtype
    )
    assert found.dtype == dtype and (found == expected).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": (0, 4)}, "size"),
        ({"size": 224}, "size"),
        ({"size": (16385, 1)}, "16384"),
        ({"roi": (30, 0, 20, 20)}, "leaves"),
        ({"roi": (0, 0, 0, 5)}, "empty"),
        ({"fit": "fill"}, "fit must be one of"),
        ({"filter": "cubic"}, "filter must be one of"),
        ({"layout": "chw"}, "layout must be one of"),
        ({"channels": "rgba"}, "channels must be one of"),
        ({"dtype": np.float64}, "dtype must be one of"),
        ({"mean": (1, 2)}, "mean must be one or three"),
        ({"mean": {"r": 1}}, "mean must be numbers"),
        ({"size": [4.5, 4]}, "size"),
        ({"mean": "half"}, "mean must be numbers"),
        ({"mean": float("inf")}, "mean must be"),
        ({"std": (1, 0, 1)}, "zero"),
        ({"std": 1e-320}, "finite"),
        ({"std": (1, 2, 3), "channels": "gray"}, "for gray"),
        ({"quantization": (0, 0)}, "quantization"),
        ({"quantization": 0.5}, "quantization"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        to_tensor(solid(0), **{"size": (4, 4), **arguments})


def test_a_new_roi_is_not_planned_for(monkeypatch):
    frame = noise("rgb", (90, 60))
    to_tensor(frame, (10, 10), roi=(0, 0, 5, 5))
    monkeypatch.delattr(Program, "add")
    expected = frame.planes[0][7:27, 41:81].reshape(10, 2, 10, 4, 3).mean(axis=(1, 3))
    assert abs(to_tensor(frame, (10, 10), roi=[41, 7, 40, 20]) - expected).max() < 0.01


@pytest.mark.parametrize("size", [(16384, 2), (2, 16384), (16383, 3)])
@pytest.mark.parametrize("filter", FILTERS)
def test_the_longest_sides_do_not_overflow(size, filter):
    ramp = np.broadcast_to((np.arange(max(size)) // 65).astype(np.uint8), sorted(size))
    frame = Frame.from_array(
        np.array(ramp if size[0] > size[1] else ramp.T, order="C"), "gray", orientation=3
    )
    for length in (16381, 100):
        scaled = (length, 2) if size[0] > size[1] else (2, length)
        found = to_tensor(frame, scaled, filter=filter, channels="gray")[..., 0]
        centres = (np.arange(length)[::-1] + 0.5) * max(size) / length
        assert abs((found if size[0] > size[1] else found.T) - (centres / 65 - 0.5)).max() < 0.6
