"""Turns a Pillow image of any mode into a frame that shows what a picture viewer would."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from streamproc.errors import ArgumentError, SourceError
from streamproc.frames.frame import Frame

_STRIP_PIXELS = 1 << 17  # a picture is converted in strips, so that no second full-size copy is made
_SENSOR_BITS = (8, 10, 12, 14)  # cameras store these unscaled in 16-bit files
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turn whatever goes wrong into a SourceError. Pillow's plugins raise a dozen types for a bad file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            cause = "out of memory"
        elif isinstance(error, ArgumentError | Image.DecompressionBombError):
            cause = str(error)
        elif isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        elif "truncated" in str(error).lower():
            cause = "it is damaged: its end is cut off"
        else:
            cause = "it is damaged, or not an image"
        raise SourceError(f"cannot read {name}: {cause}") from None


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation of a loaded image. Pillow has already applied a TIFF's or a HEIC's."""
    with suppress(Exception):  # damaged EXIF data does not spoil the pixels
        if (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TRANSPOSES:
            return int(orientation)
    return 1


def frame_of(image: Image.Image, orientation: int) -> tuple[Frame, str | None]:
    """An 8-bit BGR frame, turned upright, in sRGB and laid over white; and a warning, if there is one."""
    warning = None
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise ArgumentError(
                f"an image of mode {image.mode} has no fixed range: convert it to 8 or 16 bits"
            )
        pixels, warning = to_8_bits(values)
        image = Image.fromarray(pixels)
    if orientation != 1:
        image = image.transpose(_TRANSPOSES[orientation])
    width, height = image.size
    bgr, rows = np.empty((height, width, 3), np.uint8), max(1, _STRIP_PIXELS // max(width, 1))
    for top in range(0, height, rows):
        strip = _as_srgb(image.crop((0, top, width, min(top + rows, height))))
        bgr[top : top + rows] = np.frombuffer(strip.tobytes("raw", "BGR"), np.uint8).reshape(-1, width, 3)
    return Frame.from_array(bgr, "bgr"), warning


def to_8_bits(values: NDArray[Any]) -> tuple[NDArray[np.uint8], str | None]:
    """Reduce 16-bit samples. Those that use only the low bits would be black, so they are brightened.

    >>> to_8_bits(np.array([0, 2048, 4095]))[0].tolist()
    [0, 128, 255]
    """
    used = int(values.max()).bit_length() or 16
    bits = next((bits for bits in _SENSOR_BITS if used <= bits), 16)
    warning = f"16-bit pictures that use only their low {bits} bits are brightened to fill the range"
    return (values >> (bits - 8)).astype(np.uint8), warning if bits < 16 else None


def _as_srgb(image: Image.Image) -> Image.Image:
    alpha, profile = None, image.info.get("icc_profile")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if isinstance(profile, bytes) and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha) if alpha else image


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> Any:
    """From an ICC profile, such as a phone's Display P3, to sRGB. None if it is sRGB, or cannot be used."""
    from PIL import ImageCms

    with suppress(OSError, ValueError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if not (source.profile.profile_description or "").startswith("sRGB"):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
