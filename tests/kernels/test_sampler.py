import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from streamproc import ArgumentError, Frame, Orientation, Rect, to_rgb
from streamproc.kernels.sampler import Sampler
from streamproc.kernels.sampling import DTYPES, FILTERS, Sampling
from tests.kernels.reference import COLOURS, FORMATS, GREY, noise, random_rect, random_sampling, sampled


def cropping(orientation, roi, **options):
    return Sampling(
        Orientation(orientation), roi, roi.size, Rect(0, 0, *roi.size), (0, 0), roi.size, **options
    )


@pytest.mark.parametrize("format", FORMATS)
def test_random_samplings_match_the_steps_taken_one_by_one(format):
    random = np.random.default_rng(FORMATS.index(format))
    for seed in range(60):
        matrix, full_range = COLOURS[seed % len(COLOURS)]
        size = random.integers(1, random.choice([6, 150]), 2).tolist()
        frame = noise(format, size, seed, seed % 3, matrix=matrix, full_range=full_range)
        sampling = random_sampling(random, size)
        sampler = Sampler(frame.descriptor, sampling)
        out = np.full(sampler.shape, 99, sampling.dtype)
        assert sampler(frame, out) is out
        expected = sampled(frame, sampling)
        # Noise is the worst case for weights in 256ths, and YUV's matrix doubles the error.
        rounding = 0.5 if "int" in sampling.dtype else 0.25 if sampling.dtype == "float16" else 0
        error, level = abs(out - expected) - rounding, max(map(abs, sampling.scale))
        assert error.max() <= 2.5 * level, sampling
        assert error.size < 100 or error.mean() <= 0.4 * level, sampling


@pytest.mark.parametrize("format", FORMATS)
def test_with_no_resampling_it_is_exactly_a_crop_of_to_rgb(format):
    random = np.random.default_rng(1)
    for seed in range(64):
        frame = noise(format, random.integers(1, 150, 2).tolist(), seed, orientation=seed % 8 + 1)
        x, y, width, height = roi = random_rect(random, frame.descriptor.upright_size)
        rgb = to_rgb(frame)[y : y + height, x : x + width]

        def sample(frame=frame, roi=roi, filter=FILTERS[seed % 3], **options):
            return Sampler(frame.descriptor, cropping(frame.orientation, roi, filter=filter, **options))(
                frame
            )

        assert np.array_equal(sample(), rgb), (frame, roi)
        assert np.array_equal(sample(channels="bgr"), rgb[..., ::-1])
        assert np.array_equal(sample(layout="nchw", dtype="float32"), np.moveaxis(rgb, 2, 0))
        assert abs(sample(channels="gray")[..., 0] - rgb @ GREY).max() <= 0.501


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_grey_is_moved_exactly(dtype):
    frame = noise("gray", (70, 40))
    found = Sampler(frame.descriptor, cropping(6, Rect(3, 1, 30, 60), channels="gray", dtype=dtype))(frame)
    assert np.array_equal(found[..., 0], np.rot90(frame.planes[0], -1)[1:61, 3:33])


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_round_and_clamp_as_numpy_does(dtype):
    frame = noise("rgb", (128, 64))
    for exponent in (-30, -24, -20, -14, -7, -1, 0, 8, 9, 40):
        scale = tuple(np.float32([1, -1, 1 + 2**-11]) * np.float32(2.0**exponent))
        found = Sampler(frame.descriptor, cropping(1, Rect(0, 0, 128, 64), dtype=dtype, scale=scale))(frame)
        expected = frame.planes[0] * scale
        if "int" in dtype:
            expected = expected.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        with np.errstate(over="ignore"):
            assert np.array_equal(found, expected.astype(dtype)), exponent


def test_each_frame_is_read_with_its_own_colour_and_strides():
    first = noise("nv12", (50, 40))
    sampling = replace(cropping(1, Rect(0, 0, 20, 20), dtype="float32"), roi=Rect(0, 0, 40, 40))
    sampler = Sampler(first.descriptor, sampling)
    for frame in (
        first,
        noise("nv12", (50, 40), 1, padding=7, matrix="bt709", full_range=True, orientation=3),
    ):
        assert abs(sampler(frame) - sampled(frame, sampling)).max() < 0.01


@pytest.mark.parametrize("roi", [Rect(1, 1, 224, 224), Rect(0, 0, 480, 640)])
def test_it_allocates_nothing_large_when_given_out(roi):
    frame = noise("nv21", (640, 480))
    sampler = Sampler(frame.descriptor, replace(cropping(6, Rect(0, 0, 224, 224), dtype="float32"), roi=roi))
    out = sampler(frame)
    tracemalloc.start()
    try:
        sampler(frame, out)
        assert tracemalloc.get_traced_memory()[1] < 20_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("other", [noise("nv12", (8, 6)), noise("nv21", (6, 8))])
def test_another_size_or_format_is_refused(other):
    sampler = Sampler(noise("nv21", (8, 6)).descriptor, cropping(1, Rect(0, 0, 4, 4)))
    with pytest.raises(ArgumentError, match="expected a frame of 8x6 NV21"):
        sampler(other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"roi": Rect(5, 0, 4, 4)}, "leaves the 8x6"),
        ({"orientation": 6, "roi": Rect(4, 0, 4, 4)}, "leaves the 6x8"),
        ({"keep": Rect(1, 0, 4, 4)}, "part kept"),
        ({"at": (0, 1)}, "part placed"),
        ({"at": (-1, 0)}, "part placed"),
        ({"size": (16385, 4)}, "16384"),
        ({"scale": (1, 1)}, "three finite"),
        ({"offset": (0, 0, float("nan"))}, "three finite"),
        ({"dtype": "int32"}, "dtype"),
    ],
)
def test_a_bad_sampling_is_refused(change, message):
    with pytest.raises(ArgumentError, match=message):
        Sampler(noise("nv21", (8, 6)).descriptor, replace(cropping(1, Rect(0, 0, 4, 4)), **change))


def test_frames_of_one_kind_may_change_their_strides():
    frames = [noise("nv21", (70, 40), 1, padding) for padding in (0, 0, 9, 0)]
    sampler = Sampler(frames[0].descriptor, cropping(1, Rect(0, 0, 70, 40)))
    for threads in (1, 2):
        for frame in frames:
            packed = Frame.from_buffer(frame.tobytes(), 70, 40, "nv21")
            assert np.array_equal(sampler(frame, threads=threads), to_rgb(packed))


def test_each_thread_of_a_resampling_has_its_taps():
    frame = noise("i420", (300, 200))
    sampler = Sampler(frame.descriptor, replace(cropping(1, Rect(0, 0, 90, 70)), roi=Rect(0, 0, 300, 200)))
    assert np.array_equal(sampler(frame, threads=3), sampler(frame))
