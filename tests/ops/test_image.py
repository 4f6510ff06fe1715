import random

import cv2
import numpy as np
import pytest
from skimage import data

import streamproc as sp
from streamproc import ops
from streamproc.ops.fusion import Fused, fuse
from streamproc.ops.image import Bgr
from tests.frames.test_orientation import as_pillow_shows

PHOTO = np.ascontiguousarray(data.chelsea()[60:210, 120:320])


def random_chain(rng, source, *, geometry_only):
    chain = []
    for _ in range(rng.randint(1, 6)):
        now = sp.ImageProcessor(chain).output(source)
        width, height = now.size
        x, y = rng.randrange(width // 3 + 1), rng.randrange(height // 3 + 1)
        size = rng.randint(16, 220), rng.randint(16, 220)
        choices = [
            ops.Crop(
                (
                    x,
                    y,
                    rng.randint((width - x + 1) // 2, width - x),
                    rng.randint((height - y + 1) // 2, height - y),
                )
            ),
            ops.CropOrPad(size),
            ops.Rot90(rng.randint(-2, 5)),
            ops.Flip(rng.choice(["horizontal", "vertical"])),
        ]
        if not geometry_only:
            resize = ops.Resize(
                size, rng.choice(["stretch", "crop", "pad"]), rng.choice(["area", "bilinear"])
            )
            per_channel = [rng.uniform(0, 30) for _ in range(now.shape[2])]
            choices += [
                resize,
                resize,
                ops.Grayscale(),
                ops.Rgb(),
                Bgr(),
                ops.Cast("uint8", round=rng.random() < 0.5),
            ]
            choices += [ops.Normalize(per_channel, 1.25), ops.Quantize(1.5, 3), ops.Dequantize(0.75, 9)]
        chain.append(rng.choice(choices))
    return chain


@pytest.mark.parametrize("geometry_only", [True, False])
def test_fused_equals_step_by_step(geometry_only):
    """The steps run in NumPy and OpenCV, and the fused chain in the kernels."""
    rng, single_calls = random.Random(7), 0
    for _ in range(300):
        orientation = rng.randint(1, 8)
        frame = sp.Frame.from_array(PHOTO, orientation=orientation)
        chain = random_chain(rng, frame.descriptor, geometry_only=geometry_only)
        expected = as_pillow_shows(PHOTO, orientation)
        for operator in chain:
            expected = operator.apply(expected)
        processor = sp.ImageProcessor(chain)
        found, stated = processor.process(frame), processor.output(frame.descriptor)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype) == (stated.shape, stated.dtype)
        assert np.abs(found - expected.astype(float)).mean() <= (0 if geometry_only else 1), processor
        single_calls += len(fuse(chain, frame.descriptor)) == 1
    assert single_calls >= (295 if geometry_only else 150)


def test_a_yuv_frame_is_cropped_exactly_as_its_rgb_is():
    rng = random.Random(8)
    for _ in range(50):
        stored = cv2.cvtColor(PHOTO, cv2.COLOR_RGB2YUV_YV12)
        frame = sp.Frame.from_array(stored, "yv12", orientation=rng.randint(1, 8))
        processor = sp.ImageProcessor(random_chain(rng, frame.descriptor, geometry_only=True))
        assert np.array_equal(processor.process(frame), processor.process(sp.to_rgb(frame))), processor


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([ops.Rot90()], np.rot90(PHOTO)),
        ([ops.Rot90(-1), ops.Flip("vertical")], np.flipud(np.rot90(PHOTO, -1))),
        ([ops.Crop((10, 20, 30, 40))], PHOTO[20:60, 10:40]),
        ([ops.CropOrPad((197, 153))], np.pad(PHOTO[:, 1:198], ((1, 2), (0, 0), (0, 0)))),
        ([ops.Resize((100, 75), filter="nearest"), ops.Flip()], PHOTO[1::2, 1::2][:, ::-1]),
        ([Bgr()], PHOTO[..., ::-1]),
        ([Bgr(), Bgr()], PHOTO),
        ([ops.Arrange("nchw")], PHOTO.transpose(2, 0, 1)),
        ([lambda rgb: 255 - rgb, ops.Flip()], 255 - PHOTO[:, ::-1]),
        ([lambda rgb: rgb[..., 0], ops.Rot90(2)], PHOTO[::-1, ::-1, :1]),
        ([], PHOTO),
    ],
)
def test_against_numpy(chain, expected):
    before = PHOTO.copy()
    found = sp.ImageProcessor(chain).process(PHOTO)
    assert np.array_equal(found, expected) and not np.shares_memory(found, PHOTO)
    out = np.empty(expected.shape, np.uint8)
    assert sp.ImageProcessor(chain).process(PHOTO, out=out) is out and np.array_equal(out, expected)
    assert np.array_equal(PHOTO, before)


@pytest.mark.parametrize("format", ["rgb", "bgr", "gray", "nv21", "i420", "yuyv"])
@pytest.mark.parametrize("size", [(200, 150), (64, 64)])
def test_bgr_is_one_call_and_numbers_follow_the_channels_where_they_stand(format, size):
    frame, resize = sp.convert(sp.Frame.from_array(PHOTO), format), ops.Resize(size, "pad")
    rgb = sp.to_tensor(frame, size, fit="pad")
    chain = [resize, ops.Rgb(), ops.Normalize([10, 20, 30], 1), Bgr(), ops.Normalize(0, [1, 2, 4])]
    (fused,) = fuse(chain, frame.descriptor)
    assert np.allclose(fused.apply(frame), (rgb - [10, 20, 30])[..., ::-1] / [1, 2, 4], atol=1e-3)


@pytest.mark.parametrize(
    ("chain", "calls"),
    [
        (
            [ops.Crop((0, 0, 9, 9)), ops.Rot90(), ops.Resize((4, 4)), ops.Grayscale(), ops.Normalize(1, 2)],
            [5],
        ),
        ([ops.Resize((8, 8)), ops.Flip(), ops.Resize((4, 4)), ops.Flip()], [2, 2]),
        ([ops.Quantize(2, 0), ops.Cast("uint8", round=True), ops.Flip()], [2, 1]),
    ],
)
def test_what_ends_a_fused_run(chain, calls):
    steps = fuse(chain, sp.Descriptor((20, 10), "nv21", 6))
    assert all(isinstance(step, Fused) for step in steps)
    assert [len(step.operators) for step in steps] == calls


def test_points_and_rectangles_map_back_to_their_pixels():
    rng = random.Random(9)
    y, x = np.mgrid[:150, :200]
    coordinates = np.dstack([x, y, np.full_like(x, 255)]).astype(np.uint8)
    for _ in range(200):
        chain = random_chain(rng, sp.Descriptor((200, 150)), geometry_only=True)
        chain.insert(len(chain), ops.Resize((64, 48), rng.choice(["stretch", "crop", "pad"]), "nearest"))
        processor = sp.ImageProcessor(chain)
        found = processor.process(coordinates)
        for row, column in np.argwhere(found[..., 2] == 255)[::301]:
            point = processor.inverse_transform((column + 0.5, row + 0.5), (200, 150))
            assert np.abs(np.subtract(point, found[row, column, :2] + 0.5)).max() <= 0.501
    turned = sp.ImageProcessor([ops.Rot90(), ops.Resize((75, 100))])
    assert turned.inverse_transform((0, 0, 10, 20), (200, 150)) == sp.Rect(160, 0, 40, 20)


@pytest.mark.parametrize(
    ("chain", "words"),
    [
        ([ops.Rot90(), ops.Crop((0, 0, 200, 150))], "leaves the 150x200 upright picture"),
        ([ops.Grayscale(), ops.Normalize([1, 2, 3], 1)], "3 channels"),
        ([ops.Arrange("nchw"), ops.Flip()], "channels last"),
        ([np.ravel, ops.Flip()], "expected a .height, width"),
    ],
)
def test_a_chain_that_cannot_apply_says_why(chain, words):
    with pytest.raises(sp.ArgumentError, match=words):
        sp.ImageProcessor(chain).process(PHOTO)
