"""The kernel that changes a picture's format: read a block of pixels, apply a formula, write it.

A block is 32 or 64 pixels by one or two rows. Its even and its odd columns are a register each, so that
half-width chroma lines up with both, and LLVM computes a term that pixels share only once.
Samples are held as uint16, times 256. Formulas work in int16 with six bits of fraction.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamproc.frames import PixelFormat
from streamproc.frames.formats import PlaneLayout, layouts
from streamproc.kernels.colour import Matrix, Space
from streamproc.kernels.moves import prefetch_lines
from streamproc.kernels.program import CACHE_LINE, Plane
from streamproc.kernels.vector import (
    Vec,
    copy,
    full,
    interleave,
    load,
    loop,
    pack,
    register_bytes,
    stack,
    store,
    when,
    where,
)

FRACTION_BITS = 6
ONE = 1 << FRACTION_BITS
GAIN = 256 * ONE  # ((sample * 256) * (factor * GAIN)) >> 16 is sample * factor * ONE

Pixel = dict[str, Vec]  # by channel: r, g, b and a, or y, u and v
Formula = Callable[[Pixel, str, list[list[Vec]]], Vec]


def _centred(sample: Vec) -> Vec:
    """The sample minus 128, as int16."""
    return (sample ^ 0x8000).view(np.int16)


def keep(pixel: Pixel, channel: str, factors: list[list[Vec]]) -> Vec:
    """The formula within one colour space. It rounds, as the pixel may be a mean."""
    return (pixel[channel] + 128 >> 8).view(np.int16)


def decode(pixel: Pixel, channel: str, factors: list[list[Vec]]) -> Vec:
    """The formula from YUV to RGB, in which red has no U and blue no V."""
    from_y, from_u, from_v, bias = factors[0][0], *factors["rgb".index(channel)][1:3], factors[0][3]
    u, v = _centred(pixel["u"]), _centred(pixel["v"])
    chroma = {
        "r": v.high_product(from_v),
        "g": u.high_product(from_u) + v.high_product(from_v),
        "b": u.high_product(from_u) * 2,
    }[channel]
    return pixel["y"].high_product(from_y).view(np.int16).saturating_add(chroma + bias) >> FRACTION_BITS


def encode(pixel: Pixel, channel: str, factors: list[list[Vec]]) -> Vec:
    """The formula from RGB to YUV. The signs are the same for every matrix, so the factors have none."""
    *weights, bias = factors["yuv".index(channel)]
    red, green, blue = (pixel[c].high_product(w).view(np.int16) for c, w in zip("rgb", weights, strict=True))
    return {"y": red + green + blue, "u": blue - red - green, "v": red - green - blue}[
        channel
    ] + bias >> FRACTION_BITS


def recode(pixel: Pixel, channel: str, factors: list[list[Vec]]) -> Vec:
    """The formula from one matrix or range of YUV to another."""
    *weights, bias = factors["yuv".index(channel)]
    y, u, v = (_centred(pixel[c]).high_product(w) for c, w in zip("yuv", weights, strict=True))
    return y + u + v + bias >> FRACTION_BITS


FORMULAS: dict[str, Formula] = {"keep": keep, "decode": decode, "encode": encode, "recode": recode}


def formula_for(source: Space, target: Space) -> str:
    return "keep" if source == target else "decode" if not target else "encode" if not source else "recode"


def fixed_point(matrix: Matrix, formula: str) -> NDArray[np.int16]:
    """A colour matrix as the factors of a formula: three weights and a bias for each channel."""
    centre = {"decode": (0, 128, 128, 1), "recode": (128, 128, 128, 1)}.get(formula, (0, 0, 0, 1))
    weights = abs(matrix[:, :3]) if formula == "encode" else matrix[:, :3]
    # Half a level rounds the result, and a step makes up for the products, which are truncated.
    factors = np.column_stack([weights * GAIN, (matrix @ centre + 0.5) * ONE + 1])
    if formula == "decode":
        factors[2, 1] /= 2  # blue takes up to 2.14 times U, which int16 cannot hold
    return factors.round().astype(np.int16)


class Row(NamedTuple):
    """A row of one plane, under row `y` of a block."""

    address: Vec
    layout: PlaneLayout
    y: int
    block: int  # its width in pixels

    @property
    def block_bytes(self) -> int:
        return self.block // 2 * len(self.samples)

    @property
    def samples(self) -> list[tuple[str, list[tuple[int, int]]]]:
        """For each byte under a pair of columns: its channel, and the (x, y) of the pixels it covers."""
        letters, across, down = self.layout
        letters *= 2 // across
        return [
            (letter, [(x, self.y + y) for x in columns for y in range(down)])
            for n, letter in enumerate(letters)
            for columns in [(0, 1) if letters.count(letter) == 1 else (letters[:n].count(letter),)]
        ]


def recolour(
    source: Sequence[Plane],
    target: Sequence[Plane],
    table: Plane,
    width: Vec,
    height: Vec,
    *,
    formats: tuple[PixelFormat, PixelFormat],
    formula: str,
) -> None:
    """Chroma is repeated where the target has more of it, and averaged where it has less."""
    factors = [[load(table.row(row) + 2 * n, np.int16) for n in range(4)] for row in range(3)]
    tall = max(layout.down for format in formats for layout in layouts(format))
    block = 32 if formats[1] is PixelFormat.I444 else register_bytes()  # its many rows are slower wide

    def rows(planes: Sequence[Plane], format: PixelFormat, top: Vec) -> list[Row]:
        """The rows of one block. With an odd height, the last row is used twice."""
        return [
            Row(plane.row((top + y).min(height - 1) // layout.down), layout, y, block)
            for plane, layout in zip(planes, layouts(format), strict=True)
            for y in range(0, tall, layout.down)
        ]

    for top in loop(height, tall):
        for reading, writing in _blocks(rows(source, formats[0], top), rows(target, formats[1], top), width):
            pixels = _read(reading)
            for row in reading:
                prefetch_lines(row.address + 8 * CACHE_LINE, row.block_bytes)
            for row in writing:
                values = [
                    _value(_mean([pixels[place] for place in covered]), channel, FORMULAS[formula], factors)
                    for channel, covered in row.samples
                ]
                prefetch_lines(row.address + 12 * CACHE_LINE, row.block_bytes)
                store(row.address, _as_bytes(values))


def _value(pixel: Pixel, channel: str, formula: Formula, factors: list[list[Vec]]) -> Vec:
    if channel == "a":
        return (
            keep(pixel, "a", factors)
            if "a" in pixel
            else full(next(iter(pixel.values())).lanes, 255, np.int16)
        )
    return formula(pixel, channel, factors)


def _mean(pixels: list[Pixel]) -> Pixel:
    """The mean of the pixels. It is exact, since each sample's low bits are zero."""
    if len(pixels) == 1:
        return pixels[0]
    first, second = _mean(pixels[::2]), _mean(pixels[1::2])
    return {channel: first[channel].average(second[channel]) for channel in first}


def _read(rows: list[Row]) -> dict[tuple[int, int], Pixel]:
    pixels: dict[tuple[int, int], Pixel] = {}
    for row in rows:
        vectors = _as_samples(load(row.address, np.uint8, row.block_bytes), row.block)
        for (channel, covered), vector in zip(row.samples, vectors, strict=True):
            for place in covered:
                pixels.setdefault(place, {})[channel] = vector
    for pixel in pixels.values():
        if pixel.keys() == {"y"}:
            pixel.update(dict.fromkeys("rgb", pixel["y"]))
    return pixels


def _as_samples(data: Vec, block: int) -> list[Vec]:
    """Interleaved bytes as vectors of samples. Two at a time are the halves of 16-bit lanes."""
    if data.lanes == block // 2:
        return [data.astype(np.uint16) << 8]
    ways = data.lanes // block
    pairs = [data[n::ways].view(np.uint16) for n in range(ways)]
    return [pair << 8 for pair in pairs] + [pair & 0xFF00 for pair in pairs]


def _as_bytes(values: list[Vec]) -> Vec:
    """Vectors of int16, clamped and interleaved."""
    if len(values) == 1:
        return values[0].clamp(0, 255).astype(np.uint8)
    ways = len(values) // 2
    if ways == 3:  # blending words is cheaper than blending bytes
        return interleave([pack(*values[n : n + 2]).view(np.uint16) for n in (0, 2, 4)])
    return interleave([pack(even, odd) for even, odd in zip(values[:ways], values[ways:], strict=True)])


def _blocks(reading: list[Row], writing: list[Row], width: Vec) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield the rows of each block. A last partial block runs through the same loop, copied to the stack."""
    rows, block = reading + writing, reading[0].block
    whole, ragged = width // block, width & block - 1
    tails = [row.address + whole * row.block_bytes for row in rows]
    lengths = [(ragged + across - 1) // across * len(letters) for _, (letters, across, _), *_ in rows]
    copies = [stack(row.block_bytes + 4) for row in rows]
    for lap in loop(ragged.min(1) + 1):
        with when(lap > 0):
            for row, tail, length, spare in zip(reading, tails, lengths, copies, strict=False):
                copy(spare, tail, length)
                _repeat_last_pixel(spare + length, row.layout)
        starts = [where(lap > 0, spare, row.address) for row, spare in zip(rows, copies, strict=True)]
        for n in loop(where(lap > 0, lap, whole)):
            moved = [
                row._replace(address=at + n * row.block_bytes) for row, at in zip(rows, starts, strict=True)
            ]
            yield moved[: len(reading)], moved[len(reading) :]
        with when(lap > 0):
            for tail, length, spare in [*zip(tails, lengths, copies, strict=True)][len(reading) :]:
                copy(tail, spare, length)


def _repeat_last_pixel(end: Vec, layout: PlaneLayout) -> None:
    """Duplicate an odd last column, so that averaging the pair keeps its colour."""
    if layout.across == 1:
        store(end, load(end - len(layout.letters), np.uint8, len(layout.letters)))
