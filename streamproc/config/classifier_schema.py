"""The `classifier` key."""

import os
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from streamproc import models
from streamproc.errors import ConfigError
from streamproc.settings import values
from streamproc.settings.section import Section
from streamproc.settings.values import Filter, Fit, Names, Numbers, must, one_of

BACKBONES = ("dinov2-small", "both")  # names that only `backbone` takes
_GENERAL = ("max_results", "locale", "filter", "threads", "device", "optimize")  # true of any model


def _is_ready(model: object) -> bool:
    """Asking whether it is an ImageClassifier loads Numba, so names and paths are ruled out first."""
    return not isinstance(model, str | os.PathLike) and isinstance(model, models.ImageClassifier)


def _as_it_is_if(holds: Callable[[Any], bool]) -> WrapValidator:
    def check(value: Any, otherwise: ValidatorFunctionWrapHandler) -> Any:
        return value if holds(value) else otherwise(value)

    return WrapValidator(check)


def _is_address(value: object) -> bool:
    return isinstance(value, str) and value.startswith("hf://")


def _groups(value: Any) -> dict[str, list[str] | None]:
    from streamproc.models.groups import checked_groups

    return {
        name: members if members is None else [*members] for name, members in checked_groups(value).items()
    }


def _output(value: Any) -> int | str:
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError("expected an output's name, or its position from 0")
    return value


_Model = Annotated[values.Model, _as_it_is_if(lambda value: callable(value) or _is_ready(value))]
_Backbone = Annotated[_Model, _as_it_is_if(lambda value: value in BACKBONES)]
_Labels = Annotated[values.Labels, _as_it_is_if(_is_address)]
_Groups = Annotated[Any, values.typed(_groups, str | list[str] | dict[str, str | list[str] | None])]


class Classifier(Section):
    """The arguments of ImageClassifier."""

    lone = "model"

    model: _Model = "resnet18"
    """A .tflite or .onnx file, hf://owner/repo/file, resnet18 or resnet18-160."""
    teach: values.File | None = None
    """In place of a model: a folder of examples, with one subfolder a class. It is watched for changes."""
    backbone: _Backbone | None = None
    """With `teach`: resnet18, dinov2-small, both, or your own model. By default, the examples choose."""
    labels: _Labels | None = None
    """A list, or a text, JSON, YAML or CSV file."""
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
    """Try other forms of the model, and keep the fastest. Left out, a built-in model may use int8 weights."""
    delegate: values.Library | None = None
    """An external delegate library, such as libedgetpu.so.1."""
    delegate_options: dict[str, Any] | None = None
    size: values.Size | None = None
    """WIDTHxHEIGHT, for a function or a model that takes any size."""
    channels: Annotated[str, one_of("rgb", "bgr")] | None = None
    """The order of colours that the model takes."""
    signature: str | None = None
    """Which of a .tflite's signatures runs: serving_default, if it has that one."""
    output: Annotated[int | str, values.typed(_output, int | str)] | None = None
    """The name or position of the one output to use."""
    groups: _Groups | None = None
    """Classes that count as one: built-in groups such as [cat, dog], or {name: [labels]}."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.allow and self.deny:
            raise ValueError("give allow or deny, not both")
        if self.teach and "model" in self.model_fields_set:
            raise ValueError("give model or teach, not both: a model to teach on top of goes in `backbone`")
        if _is_ready(self.model):
            self._refuse_other_keys()
        return self

    def _refuse_other_keys(self) -> None:
        if others := [name for name in self.given() if name != "model"]:
            raise ConfigError(f"a ready ImageClassifier cannot be changed: pass {others[0]} when you make it")

    def over(self, base: Self) -> Self:
        """A ready classifier takes nothing from `base`, and one in `base` can only be replaced whole."""
        if self._has_own_model and (_is_ready(self.model) or _is_ready(base.model)):
            return self
        if self._has_own_model and bool(self.teach) != bool(base.teach):
            base = self._general_part_of(base)
        if _is_ready(base.model):
            self._refuse_other_keys()
        return super().over(base)

    def for_region_of(self, base: "Classifier") -> "Classifier":
        """With a model of its own, it takes from the stream's only what is true of any model."""
        return self.over(self._general_part_of(base) if self._has_own_model else base)

    @property
    def _has_own_model(self) -> bool:
        return "model" in self.model_fields_set or bool(self.teach)

    def _general_part_of(self, base: Self) -> Self:
        names = (*_GENERAL, "backbone") if self.teach else _GENERAL
        return type(self)().model_copy(update={k: v for k, v in base.given().items() if k in names})

    def arguments(self) -> dict[str, Any]:
        """The keys that say something. `optimize: false` does, since leaving it out allows int8 weights."""
        usual = {name: key.default for name, key in type(self).model_fields.items() if name != "optimize"}
        return {name: value for name, value in self.given().items() if value != usual.get(name)}
