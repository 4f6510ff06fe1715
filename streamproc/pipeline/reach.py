"""What a configuration can do outside its own folder. The browser may never add to that."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamproc.config.classifier_schema import Classifier
from streamproc.config.schema import Config
from streamproc.errors import ConfigError
from streamproc.settings.section import ListItem, Section

_CAMERA = re.compile(r"/dev/(video[0-9]+|v4l/by-(id|path)/[^/]+)")


def refuse_more_reach(before: Config, after: Config, folder: Path) -> None:
    real = Path(os.path.realpath(folder))
    if added := {*_reach(after, real)} - {*_reach(before, real)}:
        what, _ = added.pop()
        raise ConfigError(f"the page may not add {what}: only an edit of the file itself can")


def _reach(value: Any, folder: Path) -> Iterator[tuple[str, str]]:
    """Each thing in words, and what tells it from others of its kind."""
    if isinstance(value, Path):
        if not (Path(os.path.realpath(value)).is_relative_to(folder) or _CAMERA.fullmatch(str(value))):
            yield "a path that leads outside its folder", str(value)
    elif isinstance(value, ListItem) and value.kind == "command":
        yield "a command", repr({**value.settings.given(), "when": None})  # its rule follows a new name
    elif isinstance(value, Classifier) and value.delegate:
        yield "a delegate", repr([value.delegate, value.delegate_options])
    if isinstance(value, Section):
        value = value.given()
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _reach(item, folder)
