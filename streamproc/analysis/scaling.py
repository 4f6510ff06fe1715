"""Scales what was drawn on a picture of one size to the size that the picture has now."""

from typing import NamedTuple

from streamproc.analysis.spec import StreamSpec
from streamproc.errors import ArgumentError, ConfigError
from streamproc.frames import Rect, Size, as_rect
from streamproc.frames.geometry import Outline, scaled_rect


class Scale(NamedTuple):
    """Each method takes the `key` that an error should name."""

    drawn: Size
    now: Size

    def rect(self, key: str, rect: tuple[int, int, int, int]) -> Rect:
        try:
            return scaled_rect(as_rect(rect, self.drawn, "the rectangle"), self.drawn, self.now)
        except ArgumentError as error:
            raise ConfigError(f"{key}: {error}") from None

    def outline(self, key: str, points: Outline) -> Outline:
        (width, height), now = self.drawn, self.now
        for x, y in points:
            if x > width or y > height:
                picture = f"{width}x{height} upright picture"
                raise ConfigError(f"{key}: the point [{x:g}, {y:g}] is outside the {picture}")
        return tuple((x * now[0] / width, y * now[1] / height) for x, y in points)

    def length(self, pixels: int | None) -> int | None:
        return pixels and max(1, round(pixels * max(self.now) / max(self.drawn)))


class Shapes(NamedTuple):
    """A stream's regions and lines, in pixels of the picture as it is now."""

    rects: dict[str, Rect]
    polygons: dict[str, Outline]
    lines: dict[str, Outline]

    @classmethod
    def of(cls, spec: StreamSpec, scale: Scale) -> "Shapes":
        shapes = cls({}, {}, {n: scale.outline(named("lines", n), line) for n, line in spec.lines.items()})
        for name, region in spec.regions.items():
            if name is not None and region.rect:
                if region.polygon:
                    shapes.polygons[name] = scale.outline(named("regions", name), region.polygon)
                shapes.rects[name] = scale.rect(f"node {named('regions', name)!r}", region.rect)
        return shapes


def named(kind: str, region: str | None) -> str:
    """The name of a region's node, and of its key in an error."""
    return kind if region is None else f"{kind}[{region}]"
