"""The rows of the kernel benchmark: our call, and the best ways that we know to do it with each peer.

Every contender writes into buffers made beforehand.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import cv2
import numpy as np
import skimage.data

import streamproc as sp
from benchmarks.libyuv import BILINEAR, BOX, Run, bind, swscale

Size = tuple[int, int]
SIDE = 224


@dataclass
class Case:
    """All the runners leave their answer in `result`, where it is compared before they are timed."""

    name: str
    target: float  # times as fast as the fastest of `peers`, at 1080p
    ours: Run
    peers: dict[str, Run]
    result: np.ndarray
    tolerance: float = 0  # for the mean difference between a peer's answer and ours
    others: dict[str, Run] = field(default_factory=dict)  # timed and reported, but no peer


def chain(*steps: Run) -> Run:
    def run() -> None:
        for step in steps:
            step()

    return run


def empty(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.uint8)


@cache
def photograph(size: Size) -> sp.Frame:
    return sp.Frame.from_array(cv2.resize(skimage.data.coffee(), size, interpolation=cv2.INTER_CUBIC))


def packed(format: str, size: Size, orientation: int = 1) -> tuple[sp.Frame, np.ndarray]:
    """A frame of the photograph, and the same memory as OpenCV shapes it."""
    memory = np.frombuffer(sp.convert(photograph(size), format).tobytes(), np.uint8).copy()
    shape = {"RGB": (-1, size[0], 3), "YUYV": (-1, size[0], 2)}.get(format, (-1, size[0]))
    return sp.Frame.from_buffer(memory, *size, format, orientation=orientation), memory.reshape(shape)


def yuv(frame: sp.Frame) -> list[np.ndarray]:
    """The planes in libyuv's order."""
    return [frame.planes[n] for n in (0, 2, 1)] if frame.format == "YV12" else list(frame.planes)


def rotated_i420(
    frame: sp.Frame, planes: list[np.ndarray], size: Size, degrees: int
) -> tuple[Run, list[np.ndarray]]:
    """libyuv's turn of these planes into new Y, U and V. A negative height reads them upside down."""
    y, u, v = turned = yuv(packed("I420", (abs(size[1]), size[0]))[0])
    if len(planes) == 3:
        return bind("I420Rotate", *planes, y, u, v, *size, degrees), turned
    chroma = (v, u) if frame.format == "NV21" else (u, v)
    return bind("NV12ToI420Rotate", *planes, y, *chroma, *size, degrees), turned


def to_rgb(format: str, size: Size) -> Case:
    (frame, array), rgb = packed(format, size), empty(size[1], size[0], 3)
    planar = len(frame.planes) == 3
    peers = {
        "libyuv": bind(f"{'I420' if planar else format}ToRAW", *yuv(frame), rgb, *size),
        "OpenCV": partial(cv2.cvtColor, array, getattr(cv2, f"COLOR_YUV2RGB_{format}"), rgb),
        "swscale": swscale(yuv(frame), "yuv420p" if planar else format.lower(), rgb),
    }
    others = {"copying the output": partial(np.copyto, rgb, sp.to_rgb(frame))}
    return Case(f"{format} to RGB", 1.5, partial(sp.to_rgb, frame, out=rgb), peers, rgb, 2, others)


def to_rgb_against_libyuv(size: Size) -> Case:
    case = to_rgb("NV21", size)
    peers = {"libyuv": case.peers["libyuv"]}
    return replace(case, name="NV21 to RGB, against libyuv", target=2, peers=peers, others={})


def to_turned_rgb(format: str, size: Size) -> Case:
    frame, rgb = packed(format, size, 6)[0], empty(*size, 3)
    rotate, turned = rotated_i420(frame, yuv(frame), size, 90)
    peers = {"libyuv": chain(rotate, bind("I420ToRAW", *turned, rgb, *size[::-1]))}
    return Case(f"{format} to RGB, quarter turn", 1.5, partial(sp.to_rgb, frame, out=rgb), peers, rgb, 2)


def opencv_turn(plane: np.ndarray, out: np.ndarray, orientation: int) -> Run:
    if orientation <= 4:
        return partial(cv2.flip, plane, {2: 1, 3: -1, 4: 0}[orientation], out)
    if orientation in (6, 8):
        code = cv2.ROTATE_90_CLOCKWISE if orientation == 6 else cv2.ROTATE_90_COUNTERCLOCKWISE
        return partial(cv2.rotate, plane, code, out)
    transpose = partial(cv2.transpose, plane, out)
    return transpose if orientation == 5 else chain(transpose, partial(cv2.flip, out, -1, out))


def libyuv_turn(frame: sp.Frame, out: sp.Frame) -> Run:
    (width, height), orientation = frame.size, frame.orientation
    signed = -height if orientation in (3, 4, 5, 7) else height
    degrees = 90 if orientation in (5, 6) else 270
    if frame.format == "RGB":
        if orientation == 4:
            return bind("CopyPlane", *frame.planes, *out.planes, width * 3, signed)
        if orientation < 4:
            return bind("RGB24Mirror", *frame.planes, *out.planes, width, signed)
        before, after = empty(height, width, 4), empty(width, height, 4)  # it turns no three-byte format
        return chain(
            bind("RAWToARGB", *frame.planes, before, width, height),
            bind("ARGBRotate", before, after, width, signed, degrees),
            bind("ARGBToRAW", after, *out.planes, height, width),
        )
    family = "NV12" if frame.format == "NV21" else "I420"
    if orientation <= 4:
        return bind(
            family + ("Copy" if orientation == 4 else "Mirror"), *frame.planes, *out.planes, width, signed
        )
    if family == "I420":
        return bind("I420Rotate", *frame.planes, *out.planes, width, signed, degrees)
    v, u = empty(2, width // 2, height // 2)
    return chain(
        bind("NV12ToI420Rotate", *frame.planes, out.planes[0], v, u, width, signed, degrees),
        bind("MergeUVPlane", v, u, out.planes[1], height // 2, width // 2),
    )


def orient(format: str, orientation: int, size: Size) -> Case:
    frame = packed(format, size, orientation)[0]
    out, memory = packed(format, frame.descriptor.upright_size)
    opencv = (opencv_turn(*pair, orientation) for pair in zip(frame.planes, out.planes, strict=True))
    peers = {"libyuv": libyuv_turn(frame, out), "OpenCV": chain(*opencv)}
    return Case(f"orient {format} from {orientation}", 1.0, partial(sp.orient, frame, out=out), peers, memory)


def yuyv_to_rgb(size: Size) -> Case:
    (frame, array), rgb = packed("YUYV", size), empty(size[1], size[0], 3)
    argb, i422 = empty(size[1], size[0], 4), packed("I422", size)[0].planes
    peers = {
        "libyuv": chain(bind("YUY2ToI422", array, *i422, *size), bind("I422ToRAW", *i422, rgb, *size)),
        "libyuv by ARGB": chain(bind("YUY2ToARGB", array, argb, *size), bind("ARGBToRAW", argb, rgb, *size)),
        "OpenCV": partial(cv2.cvtColor, array, cv2.COLOR_YUV2RGB_YUY2, rgb),
    }
    return Case("YUYV to RGB", 1.0, partial(sp.to_rgb, frame, out=rgb), peers, rgb, 2)


def rgb_to_i420(size: Size) -> Case:
    (frame, rgb), (out, array) = packed("RGB", size), packed("I420", size)
    peers = {
        "libyuv": bind("RAWToI420", rgb, *out.planes, *size),
        "OpenCV": partial(cv2.cvtColor, rgb, cv2.COLOR_RGB2YUV_I420, array),
    }
    return Case("RGB to I420", 1.0, partial(sp.convert, frame, "i420", out=out), peers, array, 1)


def to_tensor(filter: str, peer: str, size: Size) -> Case:
    """A sideways NV21 frame to a model's input, from -1 to 1."""
    frame, array = packed("NV21", size, 6)
    tensor, rgb, mean = np.zeros((SIDE, SIDE, 3), np.float32), empty(SIDE, SIDE, 3), np.float32(127.5)
    if peer == "libyuv":
        small = packed("NV21", (SIDE, SIDE))[0].planes
        rotate, turned = rotated_i420(frame, list(small), (SIDE, SIDE), 90)
        mode, target = (BILINEAR, 1.5) if filter == "bilinear" else (BOX, 1.2)
        steps = [bind("NV12Scale", *frame.planes, *size, *small, SIDE, SIDE, mode), rotate]
        steps.append(bind("I420ToRAW", *turned, rgb, SIDE, SIDE))
    else:
        stored, upright = empty(size[1], size[0], 3), empty(*size, 3)
        mode, target = cv2.INTER_LINEAR if filter == "bilinear" else cv2.INTER_AREA, 20
        steps = [
            partial(cv2.cvtColor, array, cv2.COLOR_YUV2RGB_NV21, stored),
            partial(cv2.rotate, stored, cv2.ROTATE_90_CLOCKWISE, upright),
            partial(cv2.resize, upright, (SIDE, SIDE), rgb, interpolation=mode),
        ]
    steps += [partial(np.subtract, rgb, mean, tensor), partial(np.multiply, tensor, 1 / mean, tensor)]
    ours = partial(sp.to_tensor, frame, (SIDE, SIDE), filter=filter, mean=127.5, std=127.5, out=tensor)
    name = f"NV21, quarter turn, to 224x224 float, {filter}, against {peer}"
    return Case(name, target, ours, {peer: chain(*steps)}, tensor, (6 if peer == "libyuv" else 1) / 127.5)


def cases() -> Iterator[Callable[[Size], Case]]:
    formats = ["NV21", "NV12", "YV12", "I420"]
    yield to_rgb_against_libyuv
    yield from (partial(to_rgb, format) for format in formats)
    yield from (partial(to_turned_rgb, format) for format in formats)
    yield from (partial(orient, format, n) for format in ("NV21", "YV12", "RGB") for n in range(2, 9))
    yield from (yuyv_to_rgb, rgb_to_i420)
    yield from (partial(to_tensor, f, peer) for f in ("bilinear", "area") for peer in ("libyuv", "OpenCV"))
