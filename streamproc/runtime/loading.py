"""From a classifier's keys to the classifier, and to a stamp that changes when its files do."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamproc import models, teaching
from streamproc.analysis.plan import Planner
from streamproc.analysis.spec import ModelSpec, RegionName, StreamSpec
from streamproc.host import file_stamp

if TYPE_CHECKING:
    from streamproc.models.detector import Detector


def load(model: ModelSpec) -> "models.ImageClassifier":
    arguments = dict(model.arguments)
    if folder := arguments.pop("teach", None):
        return teaching.taught_classifier(folder, **arguments)
    if isinstance(ready := arguments.get("model"), models.ImageClassifier):
        return ready
    return models.ImageClassifier(**arguments)


def load_detectors(spec: StreamSpec, running: Planner | None) -> dict[RegionName, "Detector"]:
    """Those that are `running` are kept. Those on one file share a model, so a second costs little."""
    loaded = (
        {running.spec.regions[n].follow: each for n, each in running.detectors.items()} if running else {}
    )
    detectors = {}
    for name, follow in ((name, region.follow) for name, region in spec.regions.items()):
        if follow in loaded:
            detectors[name] = loaded[follow]
        elif follow and not (follow.rules.by_motion or callable(follow.rules.detector)):
            from streamproc.models.detector import Detector

            detectors[name] = Detector(follow.rules.detector, follow.rules.labels, follow.rules.allow)
    return detectors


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
