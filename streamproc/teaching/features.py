"""The graphs that turn a picture into features. Each gives one row, made of the blocks listed beside it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from streamproc.frames import PixelFormat
from streamproc.models.litert.resnet import build_resnet18
from streamproc.models.model import Model
from streamproc.ops import Normalize
from streamproc.teaching.builder import Tensor, TfliteBuilder
from streamproc.teaching.dinov2 import dinov2_layers

SIDE = 126  # of the built-in networks' input: nine of DINOv2's patches
EDITION = 3  # raise it whenever features change, so that cached networks and examples are made again

LOOK, LAYOUT, COLOUR, LIGHT = "look", "layout", "colour", "light"


class Block(NamedTuple):
    name: str
    kind: str  # LOOK is what is there, and is scaled to a length of 1; LAYOUT is where it is
    size: int
    share: float = 1.0  # of its network's blocks of this kind
    tells_scenes: bool = False  # whether it is used to find novel pictures and copies


# Middle layers know shape and texture, which the last has mostly traded for the name of the thing.
RESNET_BLOCKS = (
    Block("stage 2", LOOK, 128, 0.1),
    Block("stage 3", LOOK, 256, 0.3, True),
    Block("stage 3 spread", LOOK, 256, 0.25),
    Block("stage 4", LOOK, 512, 0.35, True),
    Block("stage 3 layout", LAYOUT, 512),
)
DINOV2_BLOCKS = (
    Block("layer 8", LOOK, 384, 1 / 6),
    Block("layer 8 spread", LOOK, 384, 1 / 6),
    Block("layer 10 token", LOOK, 384, 1 / 6),
    Block("layer 12 token", LOOK, 384, 1 / 6, True),
    Block("layer 12", LOOK, 384, 1 / 6, True),
    Block("layer 12 spread", LOOK, 384, 1 / 6),
    Block("layer 8 layout", LAYOUT, 768),
)
PIXEL_BLOCKS = Block(COLOUR, COLOUR, 54), Block(LIGHT, LIGHT, 2)

_CELLS = 42  # a side, for colour and light: a small lamp fills one, and noise averages out


def resnet_features(weights: Path) -> bytes:
    net = TfliteBuilder(build_resnet18(weights, [], SIDE))
    stages = [op.outputs[0] for op in net.graph.ops if op.name == "ADD"][1::2]  # each has two shortcuts
    _, second, third, fourth = (net.reshape(stage, -1, stage.shape[3]) for stage in stages)
    blocks = (
        _mean(net, second),
        _mean(net, third),
        net.deviation(third),
        _mean(net, fourth),
        _layout(net, third),
    )
    return net.finish(net.join(blocks, axis=1))


def dinov2_features(weights: Path) -> bytes:
    net = TfliteBuilder()
    layers = dinov2_layers(net, net.input((1, SIDE, SIDE, 3)), load_file(weights))
    middle, last = (net.cut(layer, 0, 1, layer.shape[0] - 1) for layer in (layers[7], layers[11]))
    tokens = [net.cut(layer, 0, 0, 1) for layer in (layers[9], layers[11])]
    blocks = _mean(net, middle), net.deviation(middle), *tokens, _mean(net, last), net.deviation(last)
    return net.finish(net.join([*blocks, _layout(net, middle)], axis=1))


def pixel_features(model: Model, normalize: Normalize) -> bytes:
    """What networks are trained to overlook, from the input of `model`, whatever its type and layout.

    Colour is the strongest cast towards each of six hues in each ninth of the picture, after taking off
    the whole picture's cast, which changes with the daylight. Light is brightness and contrast.
    """
    net, picture = TfliteBuilder(), model.picture
    (width, height), depth = picture.size, 1 if picture.format is PixelFormat.GRAY else 3
    x = net.input(model.shape, picture.dtype, picture.quantization)
    if picture.layout == "nchw":
        x = net.transpose(net.reshape(x, 1, depth, height, width), 0, 2, 3, 1)
    x = net.pool(
        "AVERAGE_POOL_2D",
        net.reshape(x, 1, height, width, depth),
        *(max(1, side // _CELLS) for side in (height, width)),
    )
    if x.shape[1:3] != (_CELLS, _CELLS):
        x = net.resize(x, _CELLS)
    std, mean = (
        np.resize(np.array(values, float), depth) / 255 for values in (normalize.std, normalize.mean)
    )
    levels = net.dense(net.reshape(x, -1, depth), np.resize(np.diag(std), (3, depth)), np.resize(mean, 3))
    opposites = np.eye(3) - np.roll(np.eye(3), 1, axis=1)  # red less green, and so on
    casts = net.dense(net.binary("SUB", levels, _mean(net, levels)), np.vstack([opposites, -opposites]))
    colour = net.pool("MAX_POOL_2D", net.reshape(casts, 1, _CELLS, _CELLS, 6), _CELLS // 3, _CELLS // 3)
    grey = net.reduce("MEAN", levels, 1)
    return net.finish(net.join([net.reshape(colour, 1, -1), _mean(net, grey), net.deviation(grey)], axis=1))


def _mean(net: TfliteBuilder, rows: Tensor) -> Tensor:
    return net.reduce("MEAN", rows, 0)


def _layout(net: TfliteBuilder, rows: Tensor) -> Tensor:
    """How far right and how far down each feature lies. `rows` are a square's cells, in reading order."""
    side = round(rows.shape[0] ** 0.5)
    ramp = np.linspace(-1, 1, side)
    ramps = np.stack([np.tile(ramp, side), np.repeat(ramp, side)]) / ramp.std()
    moments = [_mean(net, net.binary("MUL", rows, each[:, None])) for each in ramps]
    return net.unit(net.join(moments, axis=1), of=_mean(net, rows))
