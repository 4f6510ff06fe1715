"""A frame from a picture: a file, its bytes, a Pillow image or an array."""

import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from streamproc.errors import ArgumentError
from streamproc.frames.frame import Frame
from streamproc.frames.geometry import MAX_SIDE

log = logging.getLogger(__name__)


def read_picture(
    file: Path | bytes, upright: bool = True, *, name: str | None = None, most_pixels: int = MAX_SIDE**2
) -> Frame:
    """The first picture in an image file or in its bytes, as BGR. `PictureFile` explains the arguments."""
    from streamproc.frames.picture_file import PictureFile

    opened = PictureFile(file, upright, name=name, most_pixels=most_pixels)
    with closing(opened.frames()) as frames:
        frame = next(frames)
    if opened.warning:
        log.warning("%s", opened.warning)
    return frame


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
    from streamproc.frames import pillow

    with pillow.decoding("the PIL image"):
        image.load()
    frame, warning = pillow.frame_of(image, pillow.orientation_of(image))
    if warning:
        log.warning("%s", warning)
    return frame


def _from_array(array: Any) -> Frame:
    """Transparent pixels are laid over white."""
    shape = np.shape(array)
    if shape[2:] == (4,) and (array := np.asarray(array)).dtype == np.uint8:
        ink = (255 - array[..., :3]).astype(np.uint16) * array[..., 3:]
        array = (255 - (ink + 127) // 255).astype(np.uint8)
    return Frame.from_array(array, "gray" if len(shape) == 2 or shape[2:] == (1,) else "rgb")
