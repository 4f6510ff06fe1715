"""Image files as phones, scanners and editors save them."""

import io
import random
import struct
import subprocess
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from streamproc.errors import SourceError
from streamproc.frames.picture_file import PictureFile
from streamproc.frames.pictures import read_picture, to_frame
from tests.kernels.reference import UPRIGHT
from tests.support import need

pillow_heif.register_heif_opener()

BLOCKS = np.random.default_rng(3).integers(30, 226, (2, 3, 3), np.uint8).repeat(32, 0).repeat(32, 1)
NOISE = np.random.default_rng(4).integers(0, 256, (96, 128, 3), np.uint8)


def saved(image, format, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def rgb(picture, **options):
    frame = read_picture(picture, **options) if isinstance(picture, bytes) else picture
    assert frame.orientation == 1
    return frame.planes[0][..., ::-1].astype(int)


def same_blocks(got, expected):
    return got.shape == expected.shape and np.abs(got - expected)[16::32, 16::32].max() <= 8


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_turn_and_mirror(format):
    for orientation, turn in UPRIGHT.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        fast = {"HEIF": {"enc_params": {"preset": "ultrafast"}}, "AVIF": {"speed": 10}}.get(format, {})
        data = saved(BLOCKS, format, exif=exif.tobytes(), **fast)
        assert same_blocks(rgb(data), turn(BLOCKS)), orientation
        assert same_blocks(rgb(to_frame(Image.open(io.BytesIO(data)))), turn(BLOCKS)), orientation
        if format not in ("TIFF", "HEIF"):
            assert same_blocks(rgb(data, upright=False), BLOCKS), orientation


def test_damaged_exif_data_leaves_the_picture():
    assert same_blocks(rgb(saved(BLOCKS, "PNG", exif=b"Exif\0\0nonsense")), BLOCKS)


def test_a_heic_is_its_main_picture_with_all_its_tiles():
    large, other = BLOCKS.repeat(2, 0).repeat(2, 1), Image.new("L", (64, 64))
    data = saved(
        other,
        "HEIF",
        save_all=True,
        append_images=[Image.fromarray(large)],
        primary_index=1,
        tile_size=64,
        thumbnails=[32],
    )
    assert b"grid" in data and len(PictureFile(data)) == 1 and same_blocks(rgb(data), large)


def test_a_jpeg_with_a_second_picture_is_one_picture():
    data = saved(BLOCKS, "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))])
    (frame,) = PictureFile(data).frames()
    assert same_blocks(rgb(frame), BLOCKS)


def test_an_ordinary_jpeg_has_the_pixels_that_opencv_gives():
    data = saved(NOISE.repeat(5, 0).repeat(5, 1), "JPEG", icc_profile=srgb_profile())
    assert np.abs(rgb(data) - cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)).max() <= 1


def test_what_is_transparent_is_white():
    ink = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255], [0, 0, 0, 51]]], np.uint8))
    for data in (
        saved(ink, "PNG"),
        saved(ink.convert("LA"), "PNG"),
        saved(ink.quantize(), "PNG"),
        saved(ink, "WEBP", lossless=True),
        saved(ink, "TIFF"),
    ):
        assert rgb(data)[0].tolist() == [[255] * 3, [0] * 3, [204] * 3]
    keyed = np.array([[0, 9]], np.uint8)
    for data in (saved(keyed, "PNG", transparency=0), saved(keyed, "GIF", transparency=0)):
        assert rgb(data)[0].tolist() == [[255] * 3, [9] * 3]


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def display_p3_profile():
    """Display P3 has sRGB's curves, with these primaries (as XYZ, adapted to D50)."""
    primaries = {
        b"rXYZ": (0.51512, 0.2412, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.1571, 0.06657, 0.78407),
    }
    profile = bytearray(srgb_profile().replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be")))
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def test_a_wide_gamut_picture_is_converted_to_srgb():
    red = Image.new("RGB", (16, 16), (234, 51, 35))  # sRGB's pure red, in Display P3
    for image, format in (red, "PNG"), (red.convert("RGBA"), "PNG"), (red, "HEIF"):
        data = saved(
            image, format, icc_profile=display_p3_profile(), quality=-1, matrix_coefficients=0, chroma=444
        )
        assert rgb(data)[8, 8] == pytest.approx([255, 0, 0], abs=4)
    assert rgb(saved(red, "PNG", icc_profile=b"nonsense"))[8, 8].tolist() == [234, 51, 35]


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bit_pictures_that_use_only_their_low_bits_are_not_black(suffix, bits, caplog):
    for picture in NOISE, NOISE[..., :1]:
        data = cv2.imencode(suffix, picture[..., ::-1].astype(np.uint16) << (bits - 8))[1].tobytes()
        assert np.abs(rgb(data) - picture).max() == 0
    assert len(caplog.records) == 2 * (bits < 16)


def test_a_jpeg_needs_no_end_marker_but_all_its_rows(caplog):
    whole = saved(NOISE, "JPEG")
    assert np.array_equal(rgb(whole[:-2]), rgb(whole)) and not caplog.text
    with pytest.raises(SourceError, match="cut off"):
        read_picture(whole[: len(whole) * 9 // 10])
    whole = saved(NOISE, "JPEG", progressive=True)
    assert np.array_equal(rgb(whole[:-2]), rgb(whole)) and "may be cut off" in caplog.text


@pytest.mark.parametrize("format", ["WEBP", "PNG", "AVIF", "TIFF"])
def test_every_frame_of_an_animation_and_every_page(format):
    first, *rest = (Image.new("RGB", (16, 16), (level,) * 3) for level in range(0, 240, 20))
    file = PictureFile(saved(first, format, save_all=True, append_images=rest, duration=250, lossless=True))
    frames = list(file.frames())
    assert len(file) == 12 and [rgb(f)[8, 8, 0] for f in frames] == pytest.approx(range(0, 240, 20), abs=3)
    timed = format != "TIFF"
    assert [frame.timestamp for frame in frames] == [n / 4 if timed else None for n in range(12)]
    assert file.fps == (4 if timed else None)


def test_a_preview_in_a_tiff_is_not_a_page():
    preview = Image.new("RGB", (8, 8))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    (frame,) = PictureFile(saved(BLOCKS, "TIFF", save_all=True, append_images=[preview])).frames()
    assert same_blocks(rgb(frame), BLOCKS)


def claiming(width, height):
    """A small JPEG whose header states another size."""
    data = bytearray(saved(BLOCKS, "JPEG"))
    struct.pack_into(">2H", data, data.index(b"\xff\xc0") + 5, height, width)
    return bytes(data)


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(SourceError, match=r"up\.jpg: it is 16000x16000, and the limit is 50 million pixels"):
        read_picture(claiming(16000, 16000), name="up.jpg", most_pixels=50_000_000)
    assert len(PictureFile(claiming(16320, 12240))) == 1  # a phone's 200 megapixels


def test_running_out_of_memory_is_not_called_damage():
    need(sys.platform == "linux", "needs Linux's limit on memory")
    program = (
        "import resource, sys, psutil; from streamproc.frames.picture_file import PictureFile;"
        "file = PictureFile(sys.stdin.buffer.read()); most = psutil.Process().memory_info().vms + 10**8;"
        "resource.setrlimit(resource.RLIMIT_AS, (most, most)); next(file.frames())"
    )
    run = subprocess.run([sys.executable, "-c", program], input=claiming(12000, 9000), capture_output=True)
    assert run.stderr.decode().endswith("SourceError: cannot read the picture: out of memory\n")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF"])
def test_random_damage_gives_a_picture_or_a_source_error(format):
    chance, whole = random.Random(5), saved(BLOCKS, format)
    for _ in range(25):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(1, len(whole))])])
        data[chance.randrange(min(len(data), 400))] = chance.randrange(256)
        try:
            assert read_picture(bytes(data), name="x", most_pixels=10**6).width
        except SourceError as error:
            assert str(error).startswith("cannot read x: ") and "\n" not in str(error)
