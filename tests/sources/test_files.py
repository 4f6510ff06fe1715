import random
import threading
import time
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pillow_heif
import psutil
import pytest
from PIL import Image, ImageOps

from streamproc.errors import SourceError
from streamproc.frames import PixelFormat
from streamproc.names import natural_key
from streamproc.sources import media_files
from tests.sources.helpers import centre, ffmpeg, pattern, read, rising, source

H264 = "-c:v libx264 -preset ultrafast"
BRICK = (200, 60, 40)
PILLOW_TURNS = dict(zip(range(2, 9), (0, 3, 1, 5, 4, 6, 2), strict=True))  # EXIF code to Image.Transpose


def solid(size="64x48"):
    return f"-f lavfi -i color=0xC83C28:s={size}:r=10,format=rgb24 -frames:v 2"


def upright(frame):
    """The first plane, turned by Pillow."""
    image = Image.fromarray(frame.planes[0])
    return np.asarray(image.transpose(PILLOW_TURNS[frame.orientation]) if frame.orientation > 1 else image)


def times(captures):
    return [capture.time for capture in captures]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    file = tmp_path_factory.mktemp("clip") / "clip.mp4"
    ffmpeg(pattern(10, "66x50"), "-c:v libx264 -bf 2", file)
    return file


def test_every_frame_arrives_as_ffmpeg_decodes_it(clip, caplog):
    with closing(source(clip)) as file:
        assert str(file.open()) == "66x50 I420 bt601 limited"
        assert (file.live, file.lends, file.fps, file.length, file.files) == (False, False, 10, 10, (clip,))
        captures = list(file.captures(threading.Event()))
    assert b"".join(capture.frame.tobytes() for capture in captures) == ffmpeg("-i", clip, "-f rawvideo -")
    assert times(captures) == pytest.approx(np.arange(10) / 10)
    assert {capture.source for capture in captures} == {str(clip)} and not caplog.text


@pytest.mark.parametrize(
    "name", ["a.mkv", "a.avi", "a.ts", "a.flv", "a.mov", "a.h264", "a.mpg", "a.wmv", "a.gif"]
)
def test_a_sound_file_of_any_container_gives_no_warning(tmp_path, caplog, name):
    sound = "" if name in ("a.h264", "a.gif") else "-f lavfi -i sine=d=2"
    ffmpeg(sound, pattern(25, fps=25).replace(" -frames:v 25", ":d=1"), tmp_path / name)
    captures = read(tmp_path / name)
    assert len(captures) == 25 and captures[-1].time == pytest.approx(0.96, abs=0.05) and rising(captures)
    assert not caplog.text


def test_a_clip_trimmed_by_an_edit_list(clip, tmp_path, caplog):
    ffmpeg("-ss 0.5 -i", clip, "-c copy", tmp_path / "trimmed.mp4")
    assert times(read(tmp_path / "trimmed.mp4")) == pytest.approx(np.arange(5) / 10)
    assert not caplog.text


@pytest.mark.parametrize(
    ("encoding", "format"),
    [
        (f"{H264} -pix_fmt yuv422p", "I422"),
        (f"{H264} -pix_fmt yuv444p", "I444"),
        (f"{H264} -pix_fmt yuv420p10le", "I420"),
        (f"{H264} -pix_fmt yuvj420p", "I420"),
        (f"{H264} -vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv420p", "I420"),
        (f"{H264} -vf scale=out_color_matrix=bt2020 -colorspace bt2020nc -pix_fmt yuv420p10le", "I420"),
        (f"{H264} -vf scale=out_range=pc -color_range pc -pix_fmt yuv422p10le", "I422"),
        ("-c:v prores_ks -pix_fmt yuv422p10le", "I422"),
        ("-c:v ffv1 -pix_fmt yuv411p", "I422"),
        ("-c:v ffv1 -pix_fmt gbrp10le", "RGB"),
        ("-c:v libx264rgb", "RGB"),
        ("-c:v mjpeg -q:v 1 -s 1280x720 -pix_fmt yuvj420p", "I420"),
        (f"{H264} -vf scale=1280:720:out_color_matrix=bt709 -pix_fmt yuv420p", "I420"),  # untagged
        (f"{H264} -vf scale=1280:720:out_color_matrix=bt709 -pix_fmt yuv420p10le", "I420"),
        (f"{H264} -s 1280x720 -colorspace smpte170m -pix_fmt yuv420p", "I420"),
    ],
)
def test_colour_survives(tmp_path, encoding, format):
    ffmpeg(solid(), encoding, tmp_path / "a.mkv")
    frame = read(tmp_path / "a.mkv")[0].frame
    assert frame.format == format and centre(frame) == pytest.approx(BRICK, abs=4)


@pytest.mark.parametrize("encoding", ["gray", "gray10le", "gray -vf scale=out_range=tv -color_range tv"])
def test_grey_is_full_range(tmp_path, encoding):
    ffmpeg(solid().replace("C83C28", "E6E6E6"), "-c:v ffv1 -pix_fmt", encoding, tmp_path / "a.mkv")
    frame = read(tmp_path / "a.mkv")[0].frame
    assert frame.format == "GRAY" and centre(frame)[0] == pytest.approx(230, abs=2)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_and_mirror_tags(tmp_path, degrees, mirror):
    stored = np.random.default_rng(1).integers(0, 256, (72, 64), np.uint8)
    with av.open(tmp_path / "phone.mp4", "w") as file:
        stream = file.add_stream("libx264", 10, {"qp": "0"}, width=64, height=48, pix_fmt="yuv420p10le")
        stream.set_display_rotation(degrees, hflip=mirror)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(stored, "yuv420p")) + stream.encode(None))
    expected = np.rot90(stored[:48], degrees // 90)[:, :: -1 if mirror else 1]
    assert upright(read(tmp_path / "phone.mp4")[0].frame) == pytest.approx(expected, abs=1)
    assert read(tmp_path / "phone.mp4", orientation=1)[0].frame.orientation == 1


def test_given_tags_and_rate_replace_the_files_own(clip):
    captures = read(clip, orientation=8, matrix="bt2020", full_range=True, fps=50)
    assert {str(capture.frame.descriptor) for capture in captures} == {"66x50 I420 bt2020 full orientation 8"}
    assert times(captures) == pytest.approx(np.arange(10) / 50)


def test_variable_frame_rate(tmp_path, caplog):
    stamps = [500, 540, 580, 1500, 1510, 4000]
    with av.open(tmp_path / "a.mkv", "w") as file:
        stream = file.add_stream("ffv1", width=16, height=16, time_base=Fraction(1, 1000))
        for stamp in stamps:
            frame = av.VideoFrame(16, 16)
            frame.pts = stamp
            file.mux(stream.encode(frame))
    assert times(read(tmp_path / "a.mkv")) == pytest.approx((np.array(stamps) - 500) / 1000)
    assert not caplog.text


def test_a_bare_stream_is_timed_by_its_own_rate(tmp_path):
    ffmpeg(pattern(6, fps=60), H264, tmp_path / "a.h264")
    assert times(read(tmp_path / "a.h264")) == pytest.approx(np.arange(6) / 60)


def test_size_and_format_change_mid_stream(tmp_path):
    parts = [("64x48", "yuv420p"), ("128x96", "yuv420p10le"), ("32x32", "yuv444p")]
    joined = b"".join(
        ffmpeg(pattern(5, size), H264, "-pix_fmt", format, "-f mpegts -") for size, format in parts
    )
    (tmp_path / "a.ts").write_bytes(joined)
    captures = read(tmp_path / "a.ts")
    expected = [(64, "I420")] * 5 + [(128, "I420")] * 5 + [(32, "I444")] * 5
    assert [(capture.frame.width, capture.frame.format) for capture in captures] == expected
    assert times(captures) == pytest.approx(np.arange(15) / 10)


def test_joined_transport_streams_have_no_gap(tmp_path):
    parts = [ffmpeg(pattern(5), H264, f"-output_ts_offset {start} -f mpegts -") for start in (0, 3600)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert times(read(tmp_path / "a.ts")) == pytest.approx(np.arange(10) / 10)


@pytest.fixture(scope="module", params=["mp4", "mkv", "ts", "avi"])
def long_clip(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("long") / f"long.{request.param}"
    ffmpeg(pattern(100, "320x240"), H264, "-g 10", "-movflags faststart" * (request.param == "mp4"), file)
    return file


def test_a_damaged_stretch_is_passed_over(long_clip, tmp_path, caplog):
    data = bytearray(long_clip.read_bytes())
    start, length = len(data) // 2, len(data) // 20
    data[start : start + length] = random.Random(1).randbytes(length)
    (file := tmp_path / long_clip.name).write_bytes(data)
    captures = read(file)
    assert len(captures) >= 75 and rising(captures)
    assert captures[-1].frame.tobytes() == read(long_clip)[-1].frame.tobytes()
    assert len(caplog.records) == 1 and f"{file} is damaged" in caplog.text


def test_a_cut_off_end_gives_what_is_there(long_clip, tmp_path, caplog):
    data = long_clip.read_bytes()
    (file := tmp_path / long_clip.name).write_bytes(data[: len(data) * 6 // 10])
    count = len(read(file))
    assert 50 <= count <= 65
    assert (
        len(caplog.records) == 1 and f"{file} is cut off" in caplog.text and f" {count} frames" in caplog.text
    )
    read(file, 3 * count, loop=True)
    assert len(caplog.records) == 2  # not again on every lap


def test_a_cut_off_y4m(tmp_path, caplog):
    (tmp_path / "a.y4m").write_bytes(ffmpeg(pattern(5), "-f yuv4mpegpipe -")[:-100])
    assert len(read(tmp_path / "a.y4m")) == 4 and "cut off" in caplog.text


def test_random_damage_gives_frames_or_a_source_error(long_clip, tmp_path):
    chance, file, readable = random.Random(2), tmp_path / long_clip.name, 0
    for _ in range(30):
        data = bytearray(long_clip.read_bytes()[: chance.randrange(100, 60000)])
        for _ in range(chance.randrange(12)):
            data[chance.randrange(min(len(data), 3000))] = chance.randrange(256)
        file.write_bytes(data)
        try:
            readable += len(captures := read(file))
            assert rising(captures)
        except SourceError as error:
            assert str(file) in str(error) and "\n" not in str(error)
    assert readable


def test_files_that_cannot_be_read_name_the_cause(tmp_path, clip):
    ffmpeg("-f lavfi -i sine=d=0.1", tmp_path / "sound.wav")
    (tmp_path / "folder").mkdir()
    for name, data in {
        "empty.mp4": b"",
        "cut.mp4": clip.read_bytes()[:2000],
        "notes.txt": b"some words\n" * 500,
        "bad.jpg": b"some words",
        "dump.yuv": bytes(5000),
        "dump.nv21": bytes(5000),
    }.items():
        (tmp_path / name).write_bytes(data)
    for name, message in {
        "missing.mp4": "No such file",
        "x" * 300: "too long",
        "empty.mp4": "it is empty",
        "cut.mp4": "cut off before its index",
        "notes.txt": "no video",
        "sound.wav": "no video",
        "bad.jpg": "not an image",
        "dump.yuv": "--raw WxH:FORMAT",
        "dump.nv21": "--raw WxH:FORMAT",
        "folder": "holds no images or videos",
    }.items():
        with pytest.raises(SourceError, match=f"{name}.*{message}"):
            source(tmp_path / name).open()


@pytest.mark.parametrize("name", ["12:30 café 100%d.mp4", "pipe:0", "demo", "0", "-"])
def test_a_path_is_always_a_file(clip, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(clip.read_bytes())
    assert len(read(Path(name), 11)) == 10


def test_loops_keep_time_rising_and_leak_nothing(clip):
    descriptors = psutil.Process().num_fds()
    assert times(read(clip, 305, loop=True)) == pytest.approx(np.arange(305) / 10)
    assert psutil.Process().num_fds() <= descriptors


def test_realtime_keeps_pace_and_does_not_burst_after_a_stall(clip):
    with closing(source(clip, realtime=True, fps=25)) as file:
        file.open()
        captures = file.captures(threading.Event())
        next(captures)
        time.sleep(0.4)
        resumed = time.monotonic()
        after = list(islice(captures, 6))
    assert file.live and after[-1].clock - resumed > 0.19  # load can only make it later


def test_stop_ends_a_file(clip):
    with closing(source(clip, loop=True)) as file:
        file.open()
        captures = file.captures(stop := threading.Event())
        next(captures)
        stop.set()
        assert list(captures) == []


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    file, exif = tmp_path / f"photo.{suffix.upper()}", Image.Exif()
    exif[0x0112] = orientation
    stored = np.random.default_rng(3).integers(0, 256, (2, 3, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    Image.fromarray(stored).save(file, exif=exif, lossless=True, subsampling=0, quality=100)
    (capture,) = read(file)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
    assert np.abs(upright(capture.frame)[..., ::-1] - expected).max() <= 2
    replaced = read(file, orientation=3)[0].frame
    assert np.abs(upright(replaced)[..., ::-1] - stored[::-1, ::-1].astype(int)).max() <= 3


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "jpg")])
def test_images_of_any_mode(tmp_path, mode, suffix):
    image = Image.new("RGB", (9, 7), (204, 51, 0)).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    colour = centre(read(tmp_path / f"a.{suffix}")[0].frame)
    assert colour == pytest.approx(image.convert("RGB").getpixel((0, 0)), abs=3)


def test_an_image_past_the_size_limit(tmp_path):
    Image.new("L", (20000, 2)).save(tmp_path / "wide.png")
    with pytest.raises(SourceError, match=r"wide\.png.*16384"):
        read(tmp_path / "wide.png")


def test_a_folder_plays_in_natural_order_past_what_it_cannot_read(tmp_path, clip, caplog):
    names = ["a.png", "a1.png", "A2.JPG", "a3.mp4", "a9.jpg", "a10.png"]
    for name in ["a.png", "a1.png", "A2.JPG", "a10.png", "._a1.png"]:
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "a3.mp4").write_bytes(clip.read_bytes())
    (tmp_path / "a9.jpg").write_text("broken")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "sub.png").mkdir()
    assert [file.name for file in media_files(tmp_path)] == names
    captures = read(str(tmp_path), 28, loop=True)
    lap = [*names[:3], *["a3.mp4"] * 10, "a10.png"]
    assert [Path(capture.source).name for capture in captures] == lap * 2 and rising(captures)
    assert len(caplog.records) == 1 and "a9.jpg" in caplog.text


def test_a_folder_knows_its_files_and_fails_if_none_can_be_read(tmp_path):
    for name in ("1.png", "2.png"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    with closing(source(tmp_path)) as folder:
        folder.open()
    assert folder.length == 2 and folder.files == (tmp_path / "1.png", tmp_path / "2.png")
    for file in folder.files:
        file.write_text("broken")
    with pytest.raises(SourceError, match="none of the 2 files"):
        read(tmp_path, loop=True)


def test_raw_files(tmp_path, caplog):
    data, raw = random.Random(4).randbytes(27 * 3 + 5), ((5, 3), PixelFormat.NV21)
    (tmp_path / "dump").write_bytes(data)
    for uri in (tmp_path / "dump", tmp_path):
        captures = read(uri, raw=raw, fps=20)
        assert b"".join(capture.frame.tobytes() for capture in captures) == data[:-5]
        assert times(captures) == pytest.approx([0, 0.05, 0.1]) and "5 spare bytes" in caplog.text
    with pytest.raises(SourceError, match="has 86 bytes, and a frame of 1280x720 NV21 takes 1,382,400"):
        read(tmp_path / "dump", raw=((1280, 720), PixelFormat.NV21))


def test_an_animation_plays_at_its_own_pace(tmp_path):
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 100, 200))
    first.save(tmp_path / "a.webp", save_all=True, append_images=rest, duration=[100, 400, 100])
    assert times(read(tmp_path / "a.webp", 5, loop=True)) == pytest.approx([0, 0.1, 0.5, 0.6, 0.7])


def test_a_folder_reads_or_counts_every_file_that_might_be_a_picture(tmp_path, clip, caplog):
    for name in ("1.jfif", "2.jp2", "3.tga", "4.qoi"):
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    for name in ("IMG_1.AAE", "Thumbs.db", "@eaDir/preview.jpg", "__MACOSX/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("not a picture")
    assert [Path(capture.source).name for capture in read(tmp_path, recursive=True)] == ["1.jfif", "2.jp2"]
    assert len(caplog.records) == 1 and "left out 2 of the files" in caplog.text and "3.tga" in caplog.text


def test_natural_order_suits_files_classes_and_paths():
    for names in (
        ["a.png", "a1.png", "A2.JPG", "a10.3gp", "a10 (2).jpg", "b"],
        ["0.5", "1", "1.5", "1.10", "2", "closed", "half open", "Open"],
        ["day 2/9.jpg", "day 2/10.jpg", "day 10/1.jpg"],
    ):
        assert sorted(map(Path, reversed(names)), key=natural_key) == list(map(Path, names))


def test_a_heic_by_another_name_is_not_taken_for_its_first_tile(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (256, 128))).save(tmp_path / "photo", tile_size=64)
    with pytest.raises(SourceError, match=r"photo: it is a HEIC .* ends in \.heic"):
        read(tmp_path / "photo")
    assert read((tmp_path / "photo").rename(tmp_path / "photo.HEIC"))[0].frame.size == (256, 128)


@pytest.mark.parametrize("name", ["a.h264", "a.y4m"])
def test_an_impossible_rate_is_replaced(tmp_path, caplog, name):
    if name == "a.y4m":
        (tmp_path / name).write_bytes(ffmpeg(pattern(6), "-f yuv4mpegpipe -").replace(b"F10:", b"F1000000:"))
    else:
        ffmpeg(pattern(6), H264, "-bsf:v h264_metadata=tick_rate=2000000", tmp_path / name)
    assert times(read(tmp_path / name, fps=10)) == pytest.approx(np.arange(6) / 10) and not caplog.text
    assert times(read(tmp_path / name)) == pytest.approx(np.arange(6) / 30)
    assert "claims 1,000,000 frames a second" in caplog.text and "--fps" in caplog.text


def test_the_pixel_aspect_is_the_containers_or_else_the_codecs(tmp_path):
    parts = [ffmpeg(pattern(3), f"-vf setsar={sar}", H264, "-f mpegts -") for sar in ("2", "3/4", "90")]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    aspects = [capture.frame.pixel_aspect for capture in read(tmp_path / "a.ts")]
    assert list(dict.fromkeys(aspects)) == [2, 0.75, 1]
    (tmp_path / "b.ts").write_bytes(parts[0])
    ffmpeg("-i", tmp_path / "b.ts", "-c copy -aspect 2", tmp_path / "b.mp4")
    assert {capture.frame.pixel_aspect for capture in read(tmp_path / "b.mp4")} == {1.5}
