"""What a pipeline is known by, so that it finds its stored alerts again, and no other pipeline's."""

import hashlib
import os
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

from streamproc.analysis.spec import Identity
from streamproc.config.schema import StreamKeys
from streamproc.settings.section import Section


def identity_of(streams: dict[str, StreamKeys], file: Path | None) -> Identity:
    file = file and file.resolve()

    def digest(value: Any) -> str:
        return hashlib.sha256(ascii(_plain(value, file and file.parent)).encode()).hexdigest()[:32]

    question = {
        name: [each.source.uri, each.preprocess, each.regions, each.classifier, each.follow]
        + ([each.lines] if each.lines else [])
        for name, each in streams.items()
    }
    return Identity(
        str(file) if file else None, digest(question), tuple(digest(s.source.uri) for s in streams.values())
    )


def _plain(value: Any, folder: Path | None) -> Any:
    """The value in a form that is the same in every process, and after `folder` has moved."""
    if isinstance(value, Section | dict):
        items = value.given() if isinstance(value, Section) else value
        return sorted((str(key), _plain(item, folder)) for key, item in items.items())
    if isinstance(value, list | tuple):
        return [_plain(item, folder) for item in value]
    if isinstance(value, Path):
        path = Path(os.path.realpath(value.parent), value.name)  # a camera's link must not be followed
        with suppress(ValueError):
            path = path.relative_to(folder or "")
        return path.as_posix()
    if isinstance(value, str | int | float | Enum | None):
        return str(value)
    return getattr(value, "__qualname__", type(value).__qualname__)  # a function, an operator or a classifier
