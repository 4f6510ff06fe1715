"""Telling the user what was chosen for a model, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamproc.models.heads import Scorer
from streamproc.models.model import ASSUMED, Choice, Model, Tensor

Row = dict[str, str]
Choices = dict[str, Choice]


def assumptions(preprocessing: Choices, scorers: Sequence[Scorer]) -> Iterator[str]:
    """A warning for each setting that had to be guessed, naming the option that sets it."""
    for choices in preprocessing, *(scorer.choices for scorer in scorers):
        by_reason: dict[str, list[str]] = {}
        for key, choice in choices.items():
            if choice.origin.startswith(ASSUMED):
                by_reason.setdefault(choice.origin.removeprefix(f"{ASSUMED}: "), []).append(key)
        for reason, keys in by_reason.items():
            options = keys + ["preset"] * (choices is preprocessing and keys != ["size"])
            values = ", ".join(f"{key}={_as_text(choices[key].value)}" for key in keys)
            yield f"assuming {values} ({reason}); set {' or '.join(options)} to change that"


def describe(
    name: str, model: Model, runs_on: str, preprocessing: Choices, scorers: Sequence[Scorer]
) -> dict[str, list[Row]]:
    operators = Counter(model.operators).most_common()
    facts = {
        "name": name,
        "file": f"{model.path} ({len(model.data) / 1e6:.1f} MB)" if model.path else "",
        "runtime": model.runtime,
        "signature": ", ".join(model.signatures[:1])
        + "".join(f"; not {key}" for key in model.signatures[1:]),
        "takes": str(model.picture),
        "operators": ", ".join(f"{count} {operator}" for operator, count in operators),
        "runs on": runs_on,
    }
    used = {scorer.output for scorer in scorers}
    roles = ["output" if index in used else "unused output" for index in range(len(model.outputs))]
    return {
        "Model": [{"property": key, "value": value} for key, value in facts.items() if value],
        "Tensors": [_tensor("input", model.input), *map(_tensor, roles, model.outputs)],
        "Preprocessing": _rows(preprocessing),
        "Scores": [{"head": scorer.name, **row} for scorer in scorers for row in _rows(scorer.choices)],
        "Labels": [_labels(scorer) for scorer in scorers],
    }


def _tensor(role: str, tensor: Tensor) -> Row:
    quantization = "scale {:.6g}, zero point {}".format(*tensor.quantization) if tensor.quantization else ""
    shape = "x".join("?" if side < 0 else str(side) for side in tensor.shape)
    return {
        "role": role,
        "name": tensor.name,
        "shape": shape,
        "type": tensor.dtype,
        "quantization": quantization,
    }


def _rows(choices: Choices) -> list[Row]:
    return [
        {"option": key, "value": _as_text(value), "from": origin} for key, (value, origin) in choices.items()
    ]


def _labels(scorer: Scorer) -> Row:
    pairs = zip(scorer.names.labels, scorer.names.display_names, strict=True)
    labels = tuple(label if name in ("", label) else f"{label} ({name})" for label, name in pairs)
    shown = labels if len(labels) <= 20 else (*labels[:6], "...", *labels[-2:])
    return {"head": scorer.name, "classes": str(len(labels)), "labels": ", ".join(shown)}


def _as_text(value: object) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_as_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
