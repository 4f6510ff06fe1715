"""What a picture or a tensor will be, known before there is one."""

from dataclasses import dataclass

from streamproc.errors import choose
from streamproc.frames.formats import MATRICES, PixelFormat
from streamproc.frames.geometry import Size, as_pixel_aspect, as_size
from streamproc.frames.orientation import Orientation


@dataclass(frozen=True)
class Descriptor:
    """Everything about a frame, or an image tensor, but its values.

    A tensor is upright, and RGB, BGR or GRAY. `size` is as stored, before `orientation` is applied.
    `pixel_aspect` is a stored pixel's width over its height: 2 for video that is shown twice as wide.
    """

    size: Size
    format: PixelFormat = PixelFormat.RGB
    orientation: Orientation = Orientation.TOP_LEFT
    matrix: str = "bt601"
    full_range: bool = False
    dtype: str = "uint8"
    layout: str = "nhwc"
    quantization: tuple[float, int] | None = None
    pixel_aspect: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            size=as_size(self.size),
            format=PixelFormat(self.format),
            orientation=Orientation(self.orientation),
            matrix=choose("matrix", self.matrix, MATRICES),
            layout=choose("layout", self.layout, ("nhwc", "nchw")),
            pixel_aspect=as_pixel_aspect(self.pixel_aspect),
        )

    def __hash__(self) -> int:
        """Hashes only the fields that differ most often, since every kernel call looks a descriptor up."""
        return hash((self.size, self.format, self.orientation))

    @property
    def upright_size(self) -> Size:
        """The size as a person sees the picture."""
        return self.orientation.map_size(self.size)

    @property
    def upright_pixel_aspect(self) -> float:
        """A pixel's width over its height, once the picture is upright."""
        return 1 / self.pixel_aspect if self.orientation.moves[0] else self.pixel_aspect

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the upright array, with no batch axis."""
        (width, height), depth = self.upright_size, 1 if self.format is PixelFormat.GRAY else 3
        return (depth, height, width) if self.layout == "nchw" else (height, width, depth)

    def __str__(self) -> str:
        words = [f"{self.size[0]}x{self.size[1]}", str(self.format)]
        if self.format.is_yuv:
            words += [self.matrix, "full" if self.full_range else "limited"]
        if self.orientation != 1:
            words.append(f"orientation {self.orientation:d}")
        if self.pixel_aspect != 1:
            words.append(f"pixel aspect {self.pixel_aspect:.4g}")
        if self.dtype != "uint8" or self.quantization:
            words.append(self.dtype)
        if self.layout != "nhwc":
            words.append(self.layout)
        if self.quantization:
            words.append("(scale {:.6g}, zero point {})".format(*self.quantization))
        return " ".join(words)
