"""Chooses the networks, and the weight of colour and layout, by cross-validation on the user's examples."""

from dataclasses import dataclass, replace

import numpy as np

from streamproc.ops.base import Array
from streamproc.teaching import ridge
from streamproc.teaching.backbones import Backbone
from streamproc.teaching.examples import Examples
from streamproc.teaching.features import COLOUR, LAYOUT, LOOK

# The weight of each kind of block. The first serves unless another is clearly better.
EMPHASES = {
    LOOK: {LOOK: 1.0, COLOUR: 0.05, LAYOUT: 0.1},
    COLOUR: {LOOK: 1.0, COLOUR: 1.0, LAYOUT: 0.1},
    LAYOUT: {LOOK: 1.0, COLOUR: 0.05, LAYOUT: 1.5},
}

_SAMPLE = 160  # examples that the choice is made on
_SOFTNESS = 0.15  # of a margin: a narrow win counts as part of a mistake, which steadies a choice from few
_CLEAR_GAIN, _TIE = 0.05, 0.01  # differences in the share of mistakes, for an emphasis and for a backbone
_STANDARD_ERRORS = 1.5  # that count against a network alone, since both together are the safer guess


@dataclass(frozen=True)
class Hyperparameters:
    backbone: Backbone
    emphasis: str
    reason: str
    # Each example's outputs, with its fold left out of the choice too. None if a sample made the choice.
    held_out: Array | None = None


def block_shares(backbone: Backbone, emphasis: str) -> dict[str, float]:
    """Each block's share of the features."""
    weights, total = EMPHASES[emphasis], sum(network.share for network in backbone.networks)
    shares = {COLOUR: weights[COLOUR]}
    for network in backbone.networks:
        shares |= {b.name: weights[b.kind] * b.share * network.share / total for b in network.blocks}
    return {name: share / sum(shares.values()) for name, share in shares.items()}


def choose(examples: Examples, features: ridge.Features, backbone: Backbone) -> Hyperparameters:
    """A backbone that was not `named` may give way to one of its networks. They are listed cheapest first."""
    alone = [] if backbone.named else [replace(backbone, networks=(each,)) for each in backbone.networks]
    backbones = [*alone, backbone]
    sample = _sample(examples)
    classes, folds, groups = examples.classes[sample], examples.folds[sample], examples.groups[sample]
    separate = np.bincount(classes[np.unique(groups, return_index=True)[1]])
    if (separate > 1).sum() < 2:
        cheapest = "the cheapest, since there are too few separate examples to compare backbones"
        return Hyperparameters(backbones[0], LOOK, "as asked" if backbone.named else cheapest)

    kernels = {}
    for name in block_shares(backbone, LOOK):
        block = features[name][sample].astype(np.float32)
        centre, scale = ridge.standardise(block, classes)
        block -= centre
        kernels[name] = block @ block.T * np.float32(scale**2)

    def held_out(shares: dict[str, float]) -> Array:
        kernel = np.asarray(sum(np.float32(share) * kernels[name] for name, share in shares.items()))
        return ridge.hold_out(kernel, ridge.equations(kernel, classes), classes, folds, np.arange(len(folds)))

    outputs = np.array(
        [[held_out(block_shares(each, emphasis)) for emphasis in EMPHASES] for each in backbones]
    )
    margins = np.array([[ridge.margins(each, classes) for each in row] for row in outputs])
    # Each class counts the same, and so does each group within it. A class of one group cannot be judged.
    members = np.unique(groups, return_inverse=True)[1]
    weights = (separate[classes] > 1) / separate[classes] / np.bincount(members)[members]
    risks = 1 / (1 + np.exp(margins / _SOFTNESS))
    chosen, emphases = _best(risks, weights, members)
    rights = [np.average(row[at] > 0, weights=weights) for row, at in zip(margins, emphases, strict=True)]
    reason = "as asked" if backbone.named else _reason([each.name for each in backbones], rights, chosen)
    nested = None
    if len(sample) == len(examples.items):
        nested = np.empty_like(outputs[0, 0])
        for fold in np.unique(folds):
            best, others = _best(risks, weights * (folds != fold), members)
            nested[folds == fold] = outputs[best, others[best], folds == fold]
    return Hyperparameters(backbones[chosen], list(EMPHASES)[emphases[chosen]], reason, nested)


def _best(risks: Array, weights: Array, groups: Array) -> tuple[int, Array]:
    """The backbone, and each backbone's emphasis. `risks` are by backbone, emphasis and example."""
    weights = weights / max(weights.sum(), 1e-9)
    emphases = (risks @ weights + _CLEAR_GAIN * (np.arange(len(EMPHASES)) > 0)).argmin(axis=1)
    risks = risks[np.arange(len(risks)), emphases]
    excess = risks - risks[-1]
    mean = excess @ weights
    errors = [np.linalg.norm(np.bincount(groups, each * weights)) for each in excess - mean[:, None]]
    bounds = mean + _STANDARD_ERRORS * np.array(errors)
    return int(np.argmax(bounds <= bounds.min() + _TIE)), emphases


def _reason(names: list[str], rights: list[float], chosen: int) -> str:
    figures = ", ".join(f"{name} {right:.0%}" for name, right in zip(names, rights, strict=True))
    if chosen == len(names) - 1:
        why = "since neither network alone was surely as good"
    elif rights[chosen] > max(rights[:chosen] + rights[chosen + 1 :]):
        why = "since it did best"
    elif chosen:
        why = "since its answers were clearer than the cheaper one's"
    else:
        why = "since it is the cheapest, and no other was surely better"
    return f"{why} in cross-validation ({figures})"


def _sample(examples: Examples) -> Array:
    """The same number from each class. They are picked by content, so that a new example changes few."""
    if len(examples.items) <= _SAMPLE:
        return np.arange(len(examples.items))
    order = np.array(sorted(range(len(examples.items)), key=lambda index: examples.items[index].digest))
    each = max(4, _SAMPLE // len(examples.labels))
    picked = [order[examples.classes[order] == label][:each] for label in range(len(examples.labels))]
    return np.sort(np.concatenate(picked))
