"""The head: all that teaching learns, as one small graph from a backbone's outputs to scores.

A running pipeline and an exported file both use this graph, so they cannot disagree.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamproc.models.embedder import Embedder
from streamproc.models.litert.builder import TfliteBuilder
from streamproc.models.model import Model, Tensor
from streamproc.models.pool import Placement
from streamproc.ops.base import Array
from streamproc.teaching import ridge
from streamproc.teaching.backbones import Backbone
from streamproc.teaching.choice import Hyperparameters, block_shares, choose
from streamproc.teaching.examples import Examples, scene_features
from streamproc.teaching.features import LIGHT, LOOK
from streamproc.teaching.unknown import UnknownTest, fit_unknown_test

_SHARPNESS = 12.0  # times the logarithm of the number of classes, since more of them share the score
_NOVELTY_SLOPE, _LIGHT_SLOPE = 30.0, 1500.0  # logits for the whole limit, and for black to white
_LEAST_LOGIT = -12.0  # scores stop short of 0, so that they keep their order


@dataclass(frozen=True)
class TaughtHead:
    labels: tuple[str, ...]
    choice: Hyperparameters
    graph: bytes  # it takes all the extractors' features, as a grey picture that is one row high
    held_out: Array | None

    def start(self) -> Embedder:
        """An embedder whose vector is the scores. The graph is not parsed again, which would take 15 ms."""
        size = sum(block.size for block in self.choice.backbone.blocks)
        model = Model("head", [Tensor("features", (1, 1, size, 1), "float32")], (), None)
        model.format, model.data, model.outputs = "tflite", self.graph, (Tensor("scores", (), "float32"),)
        return Embedder(model, Placement(backend="litert"))


def fit_head(
    examples: Examples, features: ridge.Features, backbone: Backbone, judge: bool = False
) -> TaughtHead:
    """Fit a head to two classes or more. With `judge`, the result has each example's held-out outputs."""
    choice = choose(examples, features, backbone)
    backbone = choice.backbone
    folds = examples.folds if judge and choice.held_out is None else None
    linear = ridge.fit(features, block_shares(backbone, choice.emphasis), examples.classes, folds)
    low, high = np.mean([network.novelty for network in backbone.networks], axis=0)
    judged = examples.separate[examples.classes] > 1
    light = features[LIGHT].astype(float)
    unknown = fit_unknown_test(scene_features(backbone, features), light, examples.folds, judged, (low, high))
    held_out = choice.held_out if folds is None else linear.held_out
    return TaughtHead(examples.labels, choice, _graph(backbone, linear, unknown), held_out)


def _graph(backbone: Backbone, linear: ridge.Linear, unknown: UnknownTest) -> bytes:
    """The scores are a softmax, times a factor that falls from 1 to 0 for a novel, dark or blank picture."""
    net, blocks = TfliteBuilder(), {}
    size, start = sum(block.size for block in backbone.blocks), 0
    row = net.reshape(net.input((1, 1, size, 1)), 1, -1)
    for block in backbone.blocks:
        values, start = net.slice(row, 1, start, block.size), start + block.size
        blocks[block.name] = net.unit(values) if block.kind == LOOK else values

    gain = _SHARPNESS * math.log(len(linear.bias))
    features = net.join([blocks[name] for name in linear.weights], axis=1)
    logits = net.dense(features, gain * np.hstack(list(linear.weights.values())), gain * linear.bias)

    scene = [blocks[block.name] for block in backbone.blocks if block.identifies_scene]
    explained = net.sum_of_squares(net.dense(net.unit(net.join(scene, axis=1)), unknown.basis))
    slopes = np.array([_NOVELTY_SLOPE / unknown.limit, _LIGHT_SLOPE, _LIGHT_SLOPE])
    least = np.array([1 - unknown.limit, *unknown.least_light])
    tests = net.dense(net.join([explained, blocks[LIGHT]], axis=1), np.diag(slopes), -slopes * least)
    worst = net.binary("MAXIMUM", net.reduce("REDUCE_MIN", tests, 1), _LEAST_LOGIT)
    scores = net.binary("MUL", net.softmax(logits), net.op("LOGISTIC", [worst]))
    scores.set_name("scores")
    return net.finish(scores)
