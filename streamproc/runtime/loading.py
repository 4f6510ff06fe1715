"""From a classifier's keys to the classifier, and to a stamp that changes when its files do."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from streamproc import models, teaching
from streamproc.analysis.spec import ModelSpec
from streamproc.host import file_stamp


def load(model: ModelSpec) -> "models.ImageClassifier":
    arguments = dict(model.arguments)
    if folder := arguments.pop("teach", None):
        return teaching.taught_classifier(folder, **arguments)
    if isinstance(ready := arguments.get("model"), models.ImageClassifier):
        return ready
    return models.ImageClassifier(**arguments)


def files_of(arguments: Mapping[str, Any]) -> list[Path]:
    """The local files that the keys name, and those that are read along with the model."""
    network, labels = arguments.get("model") or arguments.get("backbone"), arguments.get("labels")
    found = models.model_files(network) if isinstance(network, Path) else []
    return [*found, labels] if isinstance(labels, Path) else found


def model_spec(arguments: Mapping[str, Any]) -> ModelSpec:
    stamps: list[Hashable] = [file_stamp(path) for path in files_of(arguments)]
    return ModelSpec(arguments, tuple(stamps), examples_stamp(arguments.get("teach")))


def examples_stamp(folder: Path | None) -> Hashable:
    return teaching.folder_stamp(folder) if folder else None
