"""Tells the user what was chosen for a model, and why."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence

import numpy as np

from streamproc.models.heads import Scorer
from streamproc.models.model import ASSUMED, Choice, Model, Tensor
from streamproc.models.pool import RunnerPool

Row = dict[str, str]
Tables = dict[str, list[Row]]
Choices = dict[str, Choice]


def warnings(model: Model, preprocessing: Choices, scorers: Sequence[Scorer]) -> Iterator[str]:
    """Warn if pixels would be normalised twice, and of each guess, with the option that replaces it."""
    if (white := model.white) and ("float" in model.picture.dtype or model.picture.quantization):
        mean, std = preprocessing["mean"], preprocessing["std"]
        ends = (np.array([[0], [255]]) - mean.value) / std.value
        if not np.allclose(ends, [[0], [white.value]], atol=white.value / 4):
            reason = white.origin.removeprefix(f"{ASSUMED}: ")
            advice = f"set mean=0 and std={255 / white.value:.0f}"
            yield f"{reason}, so the mean and std from {mean.origin} would normalise them twice: {advice}"
    for choices in preprocessing, *(scorer.choices for scorer in scorers):
        by_reason: dict[str, list[str]] = {}
        for key, choice in choices.items():
            if choice.origin.startswith(ASSUMED):
                by_reason.setdefault(choice.origin.removeprefix(f"{ASSUMED}: "), []).append(key)
        for reason, keys in by_reason.items():
            options = keys + (["preset"] if choices is preprocessing and keys != ["size"] else [])
            values = ", ".join(f"{key}={_as_text(choices[key].value)}" for key in keys)
            yield f"assuming {values} ({reason}); set {' or '.join(options)} to change that"


def describe(name: str, model: Model, pool: RunnerPool, choices: Choices, scorers: list[Scorer]) -> Tables:
    return describe_model(name, model, pool, choices, {scorer.output for scorer in scorers}) | {
        "Scores": [{"head": scorer.name, **row} for scorer in scorers for row in rows_of(scorer.choices)],
        "Labels": [_labels(scorer) for scorer in scorers],
    }


def describe_model(
    name: str, model: Model, pool: RunnerPool, choices: Choices, used: Container[int]
) -> Tables:
    """The tables that classifiers and detectors share. `used` has the outputs that are read."""
    operators = Counter(model.operators).most_common()
    facts = {
        "name": name,
        "file": f"{model.path} ({len(model.data) / 1e6:.1f} MB)" if model.path else "",
        "runtime": pool.runtime,
        "signature": ", ".join(model.signatures[:1])
        + "".join(f"; not {key}" for key in model.signatures[1:]),
        "takes": str(model.picture),
        "operators": ", ".join(f"{count} {operator}" for operator, count in operators),
        "runs on": pool.runs_on,
    }
    roles = ["output" if index in used else "unused output" for index in range(len(model.outputs))]
    return {
        "Model": [{"property": key, "value": value} for key, value in facts.items() if value],
        "Tensors": [_tensor("input", model.input), *map(_tensor, roles, model.outputs)],
        "Preprocessing": rows_of(choices),
    }


def _tensor(role: str, tensor: Tensor) -> Row:
    scale = "scale {:.6g}, zero point {}".format(*tensor.quantization) if tensor.quantization else ""
    shape = "x".join("?" if side < 0 else str(side) for side in tensor.shape)
    return {"role": role, "name": tensor.name, "shape": shape, "type": tensor.dtype, "quantization": scale}


def rows_of(choices: Choices) -> list[Row]:
    return [
        {"option": key, "value": _as_text(value), "from": origin} for key, (value, origin) in choices.items()
    ]


def _labels(scorer: Scorer) -> Row:
    pairs = zip(scorer.names.labels, scorer.names.display_names, strict=True)
    labels = tuple(label if name in ("", label) else f"{label} ({name})" for label, name in pairs)
    return {"head": scorer.name, "classes": str(len(labels)), "labels": in_brief(labels)}


def in_brief(labels: Sequence[str]) -> str:
    return ", ".join(labels if len(labels) <= 20 else (*labels[:6], "...", *labels[-2:]))


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_as_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
