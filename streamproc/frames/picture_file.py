"""Image files, decoded by Pillow: a still, the frames of an animation, or the pages of a TIFF."""

import io
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile

from streamproc.errors import ArgumentError
from streamproc.frames import pillow
from streamproc.frames.frame import Frame
from streamproc.frames.geometry import MAX_SIDE, as_size

MOST_BYTES = 2 << 30

# Pillow has other formats, but they are rare, and one of them starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000", "SUN")
_ANIMATED = ("PNG", "GIF", "WEBP", "AVIF")  # the other pictures in a JPEG or a HEIC are previews and the like
_END_OF_JPEG = b"\xff\xd9"
_TIFF_SUBFILE_TYPE, _TIFF_PREVIEW_OR_MASK = 254, 0b101


class PictureFile:
    """An image file, or its bytes. Its format is told from its contents. Any fault is a SourceError.

    With `upright`, pictures are turned as their EXIF tag says. `name` is what errors call the file.
    A picture of more than `most_pixels` is refused before it is decoded.
    """

    def __init__(
        self,
        file: Path | bytes,
        upright: bool = True,
        *,
        name: str | None = None,
        most_pixels: int = MAX_SIDE**2,
    ) -> None:
        self.warning: str | None = None  # about the frames that have been read so far
        self._name = name or (str(file) if isinstance(file, Path) else "the picture")
        self._upright, self._most_pixels = upright, most_pixels
        with pillow.decoding(self._name):
            if isinstance(file, Path) and file.stat().st_size > MOST_BYTES:
                raise ArgumentError(f"an image file may have at most {MOST_BYTES >> 30} GiB")
            self._data = file.read_bytes() if isinstance(file, Path) else file
            self._image = _open(self._data)
            self._check_size()
            self._complete_jpeg()
            self._pages = _pages(self._image)
            self.fps = self._rate()

    def __len__(self) -> int:
        return len(self._pages)

    def frames(self) -> Generator[Frame, None, str | None]:
        """Each picture, and at the end the `warning`. Only an animation's frames have timestamps."""
        seconds = 0.0
        with closing(self._image) as image:
            for page in self._pages:
                with pillow.decoding(self._name):
                    image.seek(page)
                    frame = self._decode()
                if len(self) > 1 and (milliseconds := image.info.get("duration")):
                    frame = replace(frame, timestamp=seconds)
                    seconds += milliseconds / 1000
                if page == self._pages[-1]:
                    image.close()  # its pixels need not be held while the frame is classified
                yield frame
        return self.warning

    def _rate(self) -> float | None:
        """An animation's frames a second, going by its first frame."""
        if len(self) == 1 or self._image.format not in _ANIMATED:
            return None
        self._image.seek(self._pages[0])
        self._image.load()  # some formats tell a frame's duration only now
        milliseconds = self._image.info.get("duration")
        return 1000 / milliseconds if milliseconds else None

    def _check_size(self) -> None:
        width, height = as_size(self._image.size, "a picture")
        if width * height > self._most_pixels:
            limit = f"{self._most_pixels / 1e6:.3g} million pixels"
            raise ArgumentError(f"it is {width}x{height}, and the limit is {limit}")

    def _complete_jpeg(self) -> None:
        """Some cameras leave out the end marker. Supplying one would also hide a picture that is cut off."""
        image, file = self._image, self._image.fp
        if image.format == "JPEG" and file and self._data.find(_END_OF_JPEG, file.tell()) < 0:
            file.seek(0, io.SEEK_END)
            if image.info.get("progressive"):  # these cannot be decoded without the marker
                file.write(_END_OF_JPEG)
                self.warning = f"{self._name} has no end marker, so it may be cut off"
            else:  # the decoder only needs a few bytes to read ahead
                file.write(bytes(16))

    def _decode(self) -> Frame:
        image = self._image
        self._check_size()
        deep_colour = image.mode == "RGB" and len(self) == 1 and ";16" in str(image.tile[:1])
        image.load()
        if deep_colour and image.format in ("PNG", "TIFF") and np.max(image.getextrema()) < 64:
            return self._decode_dark_colour()
        frame, warning = pillow.frame_of(image, pillow.orientation_of(image) if self._upright else 1)
        self.warning = warning or self.warning
        return frame

    def _decode_dark_colour(self) -> Frame:
        """Pillow keeps only the high byte of 16-bit colour, and this picture is in the low bits."""
        import cv2

        flags = (
            cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | (0 if self._upright else cv2.IMREAD_IGNORE_ORIENTATION)
        )
        values = cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)
        pixels, self.warning = pillow.to_8_bits(np.asarray(values))
        return Frame.from_array(pixels, "bgr")


def _open(data: bytes) -> ImageFile.ImageFile:
    """This is `Image.open` without its limit on pixels, which is global and refuses some phones' photos."""
    Image.preinit()
    for format in _FORMATS:
        if format not in Image.OPEN:
            _load_other_formats()
        opener, accepts = Image.OPEN[format]
        if accepts and accepts(data[:16]) is True:
            with suppress(SyntaxError):  # how a plugin declines a file. AVIF and HEIF can begin alike
                return opener(io.BytesIO(data), "")
    raise ValueError("no format fits")


@cache
def _load_other_formats() -> None:
    import pillow_heif

    Image.init()
    pillow_heif.register_heif_opener()


def _pages(image: ImageFile.ImageFile) -> list[int] | range:
    """The numbers of the pictures that a person would say the file has."""
    if image.format in _ANIMATED:  # an animated PNG may begin with a still for viewers that cannot play it
        return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))
    pages = []
    if image.format == "TIFF":
        for page in range(getattr(image, "n_frames", 1)):
            image.seek(page)
            if not image.getexif().get(_TIFF_SUBFILE_TYPE, 0) & _TIFF_PREVIEW_OR_MASK:
                pages.append(page)
    return pages or [image.tell()]
