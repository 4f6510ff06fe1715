"""Finished pictures at other sizes, and as image files."""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from streamproc.frames import Size

Rgb = NDArray[np.uint8]  # (height, width, 3)


def fitted(size: Size, box: Size) -> Size:
    """The largest size of the same shape that fits in `box`."""
    scale = min(box[0] / size[0], box[1] / size[1])
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def resized(rgb: Rgb, size: Size) -> Rgb:
    """The picture at another size. Halving first keeps text smooth, at a tenth of the cost of INTER_AREA."""
    picture: NDArray[Any] = rgb
    while picture.shape[1] >= 2 * size[0] and picture.shape[0] >= 2 * size[1]:
        picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2))
    if picture.shape[1::-1] != size:
        picture = cv2.resize(picture, size)
    return picture


def shrunk(rgb: Rgb, longest_side: int) -> Rgb:
    """The picture, made smaller if a side of it is longer than this."""
    size = rgb.shape[1], rgb.shape[0]
    return resized(rgb, fitted(size, (longest_side, longest_side))) if max(size) > longest_side else rgb


def with_square_pixels(rgb: Rgb, pixel_aspect: float) -> Rgb:
    """The picture in the shape that a player would show it in. One side grows, so no detail is lost."""
    height, width = rgb.shape[:2]
    return resized(rgb, (round(width * max(pixel_aspect, 1)), round(height / min(pixel_aspect, 1))))


def encoded(rgb: Rgb, suffix: str, quality: int = 90) -> bytes:
    """The picture as an image file of this kind, such as ".png". `quality` is JPEG's."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def decoded(jpeg: bytes) -> Rgb:
    """A picture that `still` made."""
    return cast(Rgb, cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))


def still(rgb: Rgb) -> bytes:
    """A JPEG that is good enough to train on."""
    return encoded(rgb, ".jpg", 92)
