"""What a whole pipeline makes of a video file: pixels that are not square, and the names of what it saves."""

from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from tests.sources.helpers import ffmpeg
from tests.support.scenes import BLUE, RED, write_clip

# Shown as 320x180, with a red square in the middle and blue beside it. Stored at half that width.
SQUEEZED = "-f lavfi -i color=blue:s=320x180:r=10:d=1,drawbox=70:0:180:180:red:fill,scale=160:180,setsar=2"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squeezed")
    ffmpeg(SQUEEZED, "-pix_fmt yuv420p", folder / "a.mp4")
    ffmpeg("-i", folder / "a.mp4", folder / "a.y4m")  # its clips must be encoded
    return folder


def red_part(rgb):
    """The width and height of what is red, as shares of the picture."""
    red = (rgb[..., 0] > 128) & (rgb[..., 2] < 128)
    return red.any(axis=0).mean(), red.any(axis=1).mean()


def shape_shown(path):
    with av.open(path) as file:
        stream = file.streams.video[0]
        return stream.width * (stream.sample_aspect_ratio or 1) / stream.height


@pytest.mark.parametrize("name", ["a.mp4", "a.y4m"])
def test_the_crop_the_recording_and_the_clip_have_the_shape_that_is_shown(model, videos, tmp_path, name):
    sinks = [{"save_input": tmp_path / "in.png"}, {"record": tmp_path / "out.mp4"}, {"clips": tmp_path / "c"}]
    sp.Pipeline(
        {"source": videos / name, "classifier": {"model": model, "fit": "crop"}, "sinks": sinks}
    ).run()
    assert red_part(np.asarray(Image.open(tmp_path / "in.png"))) == (1, 1)
    (clip,) = (tmp_path / "c").glob("*.mp4")
    assert [shape_shown(tmp_path / "out.mp4"), shape_shown(clip)] == pytest.approx([16 / 9] * 2)


def test_regions_stay_in_stored_pixels_and_turns_are_allowed_for(model, videos, tmp_path):
    config = {
        "source": videos / "a.mp4",
        "preprocess": [{"rotate": 90}],
        "regions": {"square": [0, 35, 180, 90]},
        "classifier": {"model": model, "fit": "pad"},
        "sinks": [{"save_input": tmp_path / "in.png"}],
    }
    sp.Pipeline(config).run()
    assert red_part(np.asarray(Image.open(tmp_path / "in.png"))) == (1, 1)


def test_a_frames_own_pixel_aspect_counts_however_it_lies():
    stored = np.full((90, 80, 3), BLUE, np.uint8)
    stored[:, 17:63] = RED
    frame = replace(sp.Frame.from_array(stored), pixel_aspect=2)
    for each in frame, sp.orient(frame, 6):
        for roi in None, (0, 0, 80, 90):
            assert red_part(sp.to_tensor(each, (32, 32), roi=roi, fit="crop")) == (1, 1)
            assert red_part(sp.to_tensor(each, (32, 32), roi=roi, fit="pad")) == (18 / 32, 18 / 32)
    with pytest.raises(sp.ArgumentError, match="pixel_aspect must be a number from"):
        replace(frame, pixel_aspect=0)


def test_snapshots_and_clips_name_the_file_and_the_place_in_it(model, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "day 1", "day 2":
        write_clip(tmp_path / f"in/{name}.mp4", [RED] * 30 + [BLUE] * 30, (64, 48), gop=10)
    sinks = [
        {"snapshots": tmp_path / "out"},
        {"clips": {"folder": tmp_path / "c", "before": 0, "after": 0.1}},
    ]
    config = {"source": tmp_path / "in", "classifier": {"model": model}, "sinks": sinks}
    with sp.Pipeline(config) as pipeline:
        turns = [result.time % 3 for result in pipeline if result.state == "blue"][:1]
    expected = [f"day_{n}_0h00m{f'{turns[0]:06.3f}'.replace('.', 's')}.main.blue" for n in (1, 2)]
    for folder in "out/changes", "c":
        names = sorted(file.stem.partition("Z_")[2] for file in (tmp_path / folder).glob("*.blue.*"))
        assert names == expected
