"""The head: all that teaching learns, as one small graph from a backbone's outputs to scores.

A running pipeline and an exported file both use this graph, so they cannot disagree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from streamproc.ops.base import Array
from streamproc.teaching import ridge
from streamproc.teaching.backbones import Backbone
from streamproc.teaching.builder import Tensor, TfliteBuilder
from streamproc.teaching.choice import Hyperparameters, choose, mix
from streamproc.teaching.examples import Examples, Outputs, telling
from streamproc.teaching.features import LIGHT, LOOK
from streamproc.teaching.unknown import Familiar, learn_familiar

_SHARPNESS = 12.0  # times the logarithm of the number of classes, since more of them share the score
_NOVELTY_SLOPE, _LIGHT_SLOPE = 30.0, 1500.0  # logits for the whole limit, and for black to white
_LEAST_LOGIT = -12.0  # scores stop short of 0, so that they keep their order


@dataclass(frozen=True)
class TaughtHead:
    labels: tuple[str, ...]
    choice: Hyperparameters
    graph: bytes  # it has one input for each extractor of the chosen backbone
    held_out: Array | None

    def runner(self) -> Callable[[Sequence[Array]], Array]:
        """From the extractors' outputs to scores. One caller at a time."""
        interpreter = Interpreter(model_content=self.graph, num_threads=1)
        interpreter.allocate_tensors()
        inputs, (output,) = interpreter.get_input_details(), interpreter.get_output_details()

        def run(outputs: Sequence[Array]) -> Array:
            for input, values in zip(inputs, outputs, strict=True):
                interpreter.set_tensor(input["index"], values.reshape(input["shape"]))
            interpreter.invoke()
            return np.asarray(interpreter.get_tensor(output["index"]))

        return run


def fit_head(
    examples: Examples, outputs: Outputs, backbone: Backbone, named: bool, judge: bool = False
) -> TaughtHead:
    """It needs two classes. With `judge`, the result has each example's outputs when held out."""
    features = {b.name: outputs[each.name][:, at] for each in backbone.extractors for b, at in each.columns()}
    choice = choose(examples, features, backbone, named)
    backbone = choice.backbone
    folds = examples.folds if judge and choice.held_out is None else None
    linear = ridge.fit(features, mix(backbone, choice.emphasis), examples.classes, folds)
    low, high = np.mean([network.novelty for network in backbone.networks], axis=0)
    judged = examples.separate[examples.classes] > 1
    light = features[LIGHT].astype(float)
    familiar = learn_familiar(telling(backbone, outputs), light, examples.folds, judged, (low, high))
    held_out = choice.held_out if folds is None else linear.held_out
    return TaughtHead(examples.labels, choice, _graph(backbone, linear, familiar), held_out)


def _graph(backbone: Backbone, linear: ridge.Linear, familiar: Familiar) -> bytes:
    """The scores are a softmax, times a factor that falls from 1 to 0 for a novel, dark or blank picture."""
    net = TfliteBuilder()
    blocks: dict[str, Tensor] = {}
    for extractor in backbone.extractors:
        output = extractor.model.outputs[0]
        shape = [max(side, 1) for side in output.shape]
        if math.prod(shape) != (size := sum(block.size for block in extractor.blocks)):  # left open
            shape = [1, size]
        row = net.reshape(net.input(shape, output.dtype, output.quantization), 1, -1)
        for block, columns in extractor.columns():
            values = net.cut(row, 1, columns.start, block.size)
            blocks[block.name] = net.unit(values) if block.kind == LOOK else values

    gain = _SHARPNESS * math.log(len(linear.bias))
    features = net.join([blocks[name] for name in linear.weights], axis=1)
    logits = net.dense(features, gain * np.hstack(list(linear.weights.values())), gain * linear.bias)

    scene = [blocks[b.name] for network in backbone.networks for b in network.blocks if b.tells_scenes]
    explained = net.sum_of_squares(net.dense(net.unit(net.join(scene, axis=1)), familiar.basis))
    slopes = np.array([_NOVELTY_SLOPE / familiar.limit, _LIGHT_SLOPE, _LIGHT_SLOPE])
    least = np.array([1 - familiar.limit, *familiar.least_light])
    tests = net.dense(net.join([explained, blocks[LIGHT]], axis=1), np.diag(slopes), -slopes * least)
    worst = net.binary("MAXIMUM", net.reduce("REDUCE_MIN", tests, 1), _LEAST_LOGIT)
    scores = net.binary("MUL", net.softmax(logits), net.op("LOGISTIC", [worst]))
    scores.set_name("scores")
    return net.finish(scores)
