"""A frame from a still picture: a file, a Pillow image or an array."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from streamproc.errors import ArgumentError, SourceError
from streamproc.frames.frame import Frame

_EXIF_ORIENTATION = 0x0112


def read_picture(path: Path, upright: bool = True) -> Frame:
    """An image file, turned as its EXIF tag says if `upright`."""
    import cv2

    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    except cv2.error:
        pixels = None
    if pixels is None:
        raise SourceError(f"cannot read {path}: it is damaged, or not an image")
    return Frame.from_array(pixels, "bgr")


def to_frame(picture: Any) -> Frame:
    """A frame, a path, a Pillow image, or a uint8 array of RGB, RGBA or grey."""
    if isinstance(picture, Frame):
        return picture
    if isinstance(picture, str | os.PathLike):
        if "://" in str(picture):  # it is not quoted, since it may hold a password
            raise ArgumentError("a picture is not fetched from a URL: give a path")
        return read_picture(Path(os.path.expanduser(picture)))  # noqa: PTH111 (pathlib's may raise)
    if hasattr(picture, "getexif"):
        return _from_pillow(picture)
    if picture is None or hasattr(picture, "__array__"):
        return _from_array(picture)
    raise ArgumentError(f"expected a Frame, a path, a PIL image or an array, not {type(picture).__name__}")


def _from_pillow(image: Any) -> Frame:
    try:
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip it
            pixels = (np.asarray(image) >> 8).astype(np.uint8)
        elif image.mode in ("I", "F"):
            raise ArgumentError(
                f"a PIL image of mode {image.mode} has no fixed range: convert it to L or RGB"
            )
        else:
            clear = image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info
            pixels = np.asarray(image.convert("RGBA" if clear else "RGB"))
        orientation = image.getexif().get(_EXIF_ORIENTATION)
    except OSError as error:  # Pillow decodes only now
        raise SourceError(f"cannot read the PIL image: {error}") from None
    return _from_array(pixels, orientation if orientation in range(1, 9) else 1)


def _from_array(array: Any, orientation: int = 1) -> Frame:
    """What is transparent is laid over white."""
    shape = np.shape(array)
    if shape[2:] == (4,) and (array := np.asarray(array)).dtype == np.uint8:
        ink = (255 - array[..., :3]).astype(np.uint16) * array[..., 3:]
        array = (255 - (ink + 127) // 255).astype(np.uint8)
    format = "gray" if len(shape) == 2 or shape[2:] == (1,) else "rgb"
    return Frame.from_array(array, format, orientation=orientation)
