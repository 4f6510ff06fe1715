"""The `follow` key."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from streamproc.errors import suggest
from streamproc.settings import values
from streamproc.settings.section import Switch
from streamproc.settings.values import Names, Positive, Rectangle, Score

MOTION = "motion"
_SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off")


def _finder(value: Any, as_model: ValidatorFunctionWrapHandler) -> Any:
    if callable(value):
        return value
    word = str(value).strip().lower() if isinstance(value, str | os.PathLike) else ""
    if word == MOTION:
        return MOTION
    if not (Path(word).suffix or "/" in word):
        found = f"{str(value)[:60]!r}{suggest(word, [MOTION])}" if word else "nothing"
        raise ValueError(f"expected motion or a detector's .tflite file, not {found}")
    return as_model(value)


def _rectangles(value: Any) -> Any:
    """Turns a single rectangle into a list of one."""
    is_one = isinstance(value, list | tuple) and value and str(value[0]).strip().isdigit()
    return [] if value is None else [value] if is_one or isinstance(value, str) else value


class FollowRules(Switch):
    """Find each subject, follow it, and classify it by itself."""

    lone = "detector"

    detector: Annotated[values.Model, WrapValidator(_finder)] = MOTION
    """motion, or an object detector's .tflite file."""
    allow: Names | None = None
    """Follow only what the detector calls one of these."""
    threshold: Score = 0.5
    """The detector's score at which something becomes a subject. Half of it keeps one."""
    labels: values.Labels | None = None
    """The detector's labels, if its file has none."""
    mask: Annotated[
        list[Rectangle],
        Field(max_length=256),
        BeforeValidator(_rectangles, json_schema_input_type=Rectangle | list[Rectangle] | None),
    ] = []  # noqa: RUF012  # pydantic copies defaults
    """Rectangles to ignore, such as a clock or a tree: [x, y, width, height] each, as for regions."""
    min_size: Annotated[int, Field(ge=1, le=16384)] | None = None
    """Ignore whatever has a longer side of fewer pixels than this."""
    max_subjects: Annotated[int, Field(ge=1, le=256)] = 32
    """If there are more, the largest are followed."""
    park_after: Positive = 600.0
    """With motion: the seconds in one place after which a subject becomes part of the scene."""

    @classmethod
    def long_form(cls, value: Any) -> Any:
        return {"enabled": value} if str(value).lower() in _SWITCH_WORDS else {"detector": value}

    @classmethod
    def short_forms(cls, properties: dict[str, Any]) -> list[dict[str, Any]]:
        return [properties["detector"], {"type": "boolean"}]

    def over(self, base: Self) -> Self:
        """`allow` and `labels` are not inherited from a `base` that has another detector."""
        if "detector" in self.model_fields_set and self.detector != base.detector:
            kept = {key: value for key, value in base.given().items() if key not in ("allow", "labels")}
            base = type(self).model_construct(**kept)
        return super().over(base)

    @property
    def by_motion(self) -> bool:
        return self.detector == MOTION
