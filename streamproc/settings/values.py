"""The types of a configuration's values, such as sizes and paths, each accepting its usual spellings."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from streamproc import frames
from streamproc.errors import choose
from streamproc.frames import MATRICES, Orientation, PixelFormat, Rect, as_rect, as_size
from streamproc.models import is_model_name
from streamproc.sources.locations import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_location

_NOT_TEXT = (".tflite", ".onnx", ".zip", ".db", ".yaml", ".yml")  # a results file may not be named so


def typed(parse: Callable[..., Any], written: Any) -> PlainValidator:
    """A validator that calls `parse`. `written` is the type that the JSON Schema shows to editors."""
    return PlainValidator(parse, json_schema_input_type=written)


def either_case(words: Iterable[str]) -> Any:
    return Literal[tuple(spelling for word in words for spelling in (word.lower(), word.upper()))]


def one_of(*words: str) -> PlainValidator:
    return typed(lambda value: choose("it", value, words), either_case(words))


def must(holds: Any, expected: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(f"expected {expected}, not {value}")
        return value

    return AfterValidator(check)


def _whole_numbers(value: Any) -> Any:
    """From `1280x720`, `40, 80, 300, 400` or a list. What is not a number is left for the check to name."""
    parts = re.split(r"\s*[x×,]\s*|\s+", value.lower().strip(" ()")) if isinstance(value, str) else value
    if not isinstance(parts, list | tuple):
        return value
    numbers = [int(p) if isinstance(p, str) and re.fullmatch(r"[+-]?[0-9]{1,9}", p) else p for p in parts]
    return value if isinstance(value, str) and any(isinstance(n, str) for n in numbers) else numbers


def _raw(value: Any) -> tuple[frames.Size, PixelFormat]:
    if not isinstance(value, str) or ":" not in value:
        raise ValueError(f"expected WIDTHxHEIGHT:FORMAT, such as 1280x720:nv21, not {value!r}")
    size, _, format = value.partition(":")
    return as_size(_whole_numbers(size), "the size"), PixelFormat(format.strip())


def _moment(value: Any) -> float:
    """The Unix time of a date or a time, which is local unless it has an offset."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value).strip() if isinstance(value, str | date) else "")
        if 1970 < moment.year < 3000:
            return moment.timestamp()
    raise ValueError(f'expected a date and time from 1971 on, such as "2026-12-25 08:00", not {value!r}')


def _path(value: Any, info: ValidationInfo) -> Path:
    """Text is relative to the file that it is written in. A Path, as a flag gives, is left alone."""
    if not isinstance(value, str | os.PathLike) or not str(value).strip() or "\0" in str(value):
        found = "nothing" if value is None or isinstance(value, str) else type(value).__name__
        raise ValueError(f"expected a path, not {found}")
    if re.match(r"\s*\w{2,9}:/", str(value)):  # it is not quoted, since it may hold a password
        raise ValueError("expected a path, but this looks like a URL")
    path = Path(os.path.expanduser(value))  # noqa: PTH111  # Path's own raises for an unknown user
    return (info.context or Path()) / path if isinstance(value, str) else path


def _path_unless(is_name: Callable[[Any], bool]) -> Callable[[Any, ValidationInfo], Any]:
    return lambda value, info: (
        value if isinstance(value, str | int) and is_name(value) else _path(value, info)
    )


def _results_path(value: Any, info: ValidationInfo) -> Path | str:
    """A path for text output. It refuses a video's name, or `--jsonl clip.mp4` would destroy the clip."""
    if value == "-":
        return "-"
    path = _path(value, info)
    if path.suffix.lower() in {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *_NOT_TEXT} or path.name[:2] == "--":
        raise ValueError(f"expected a file for lines of text, or - for stdout, not {path.name}")
    return path


def composed(name: str) -> str:
    """macOS stores an accent apart from its letter, so a name copied from there would match no other."""
    return unicodedata.normalize("NFC", name)


def _distinct(mapping: Any) -> Any:
    """Two spellings of one name would silently become one key."""
    names = Counter(composed(str(name)) for name in (mapping if isinstance(mapping, dict) else ()))
    for name, count in names.items():
        if count > 1:
            raise ValueError(f"{name!r} is given twice, with its accents typed in two ways")
    return mapping


def _labels(value: Any, info: ValidationInfo) -> Path | list[str]:
    if not isinstance(value, list | tuple):
        return _path(value, info)
    if not all(isinstance(name, str) for name in value):
        raise ValueError("every label must be text: put null or ~ in quotes")
    return list(map(composed, value))


def listed(value: Any) -> Any:
    """A lone value is a list of one."""
    return value if isinstance(value, list | tuple | set) else [value]


Pair = tuple[int, int]
Size = Annotated[frames.Size, typed(lambda value: as_size(_whole_numbers(value), "it"), str | Pair)]
Rectangle = Annotated[
    Rect, typed(lambda value: as_rect(_whole_numbers(value), what="the rectangle"), tuple[int, int, int, int])
]
Format = Annotated[PixelFormat, typed(lambda value: PixelFormat(value), either_case(PixelFormat.__members__))]
ExifOrientation = Annotated[
    Orientation,
    typed(
        lambda value: Orientation(value),
        Literal[1, 2, 3, 4, 5, 6, 7, 8] | either_case(Orientation.__members__),
    ),
]
Fit = Annotated[str, one_of("stretch", "crop", "pad")]
Filter = Annotated[str, one_of("area", "bilinear", "nearest")]
Matrix = Annotated[str, one_of(*MATRICES)]
Raw = Annotated[tuple[frames.Size, PixelFormat], typed(_raw, str)]
Moment = Annotated[float, typed(_moment, str)]
File = Annotated[Path, typed(_path, str)]
FileOrStdout = Annotated[Path | str, typed(_results_path, str)]  # for text: it refuses a name like a video's
Uri = Annotated[int | str | Path, typed(_path_unless(is_location), int | str)]
Model = Annotated[str | Path, typed(_path_unless(lambda value: is_model_name(str(value))), str)]
Library = Annotated[str | Path, typed(_path_unless(lambda value: Path(str(value)).name == value), str)]
Labels = Annotated[Path | list[str], typed(_labels, str | list[str])]
_Text = Annotated[str, AfterValidator(composed)]
Names = Annotated[list[_Text], BeforeValidator(listed, json_schema_input_type=str | list[str])]
Numbers = Annotated[list[float], BeforeValidator(listed, json_schema_input_type=float | list[float])]
Name = Annotated[
    str, Field(min_length=1, max_length=64, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(composed)
]
Distinct = BeforeValidator(_distinct)  # for a mapping whose keys are Names
Positive = Annotated[float, Field(gt=0, le=1e9)]
Score = Annotated[float, Field(ge=0, le=1)]
Port = Annotated[int, Field(ge=0, le=65535)]
