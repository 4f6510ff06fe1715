"""Loads the classifiers and detectors that specs name."""

from typing import TYPE_CHECKING

from streamproc import models, teaching
from streamproc.analysis.plan import Planner
from streamproc.analysis.spec import ModelSpec, RegionName, StreamSpec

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
    """Each region's detector. A `running` one is reused, and detectors from one file share a model."""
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
