"""The `classifier` key."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from streamproc.settings import values
from streamproc.settings.section import Section
from streamproc.settings.values import Filter, Fit, Names, Numbers, must, one_of


class Classifier(Section):
    """The arguments of ImageClassifier."""

    lone = "model"

    model: values.Model = "resnet18"
    """A .tflite file, hf://owner/repo/file.tflite, resnet18 or resnet18-160."""
    labels: values.Labels | None = None
    """A file or a list."""
    max_results: Annotated[int, must(bool, "a positive number, or a negative one for all")] = 3
    score_threshold: float | None = None
    allow: Names | None = None
    deny: Names | None = None
    locale: str = "en"
    preset: Annotated[str, one_of("teachable-machine", "ultralytics", "imagenet")] | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    fit: Fit | None = None
    filter: Filter = "area"
    activation: Annotated[str, one_of("auto", "softmax", "sigmoid", "none")] = "auto"
    threads: Annotated[int, Field(ge=1)] | None = None
    """For one inference. By default it has one, and several frames run at once."""
    device: Annotated[str, one_of("cpu", "gpu", "auto")] = "cpu"
    optimize: bool = False
    """Try equivalent forms of the model, and keep the fastest."""
    delegate: values.Library | None = None
    """An external delegate library, such as libedgetpu.so.1."""
    delegate_options: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _one_list(self) -> Self:
        if self.allow and self.deny:
            raise ValueError("give allow or deny, not both")
        return self

    def for_region_of(self, base: "Classifier") -> "Classifier":
        """With a model of its own, it takes from the stream's only what is true of any model."""
        if "model" in self.model_fields_set:
            general = ("max_results", "locale", "filter", "threads", "device", "optimize")
            base = Classifier().model_copy(update={name: getattr(base, name) for name in general})
        return self.over(base)
