"""Finds the announced states that version 0.1 stored, when a camera's name still had its path and query."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from streamproc.sources.addresses import url_behind
from streamproc.text import to_json

_WORDS = "user|usr|login|pass|pw|psw|secret|token|key|auth|sig|cred|session"
_HIDDEN = re.compile(
    rf"([\w.-]{{0,40}}(?:{_WORDS})[\w.-]{{0,40}}=).*?(?=&[\w.-]+=|\Z)", re.IGNORECASE | re.DOTALL
)


def rename_states(folder: Path, listener: list[object], source: str) -> None:
    """Move the states that `listener` stored for this camera to the camera's present name."""
    if url := url_behind(source):
        old, new = (
            folder / f"{hashlib.sha256(to_json([*listener, name])).hexdigest()[:32]}.json"
            for name in (_former_name(url), source)
        )
        with suppress(OSError):  # most often, there are none
            if not new.exists():
                old.rename(new)


def _former_name(url: str) -> str:
    scheme, _, rest = url.strip().partition("://")
    start = rest.rfind("@") + 1
    if any(value.start() < start <= value.end() for value in _HIDDEN.finditer(rest)):
        plain = re.match(r"([\w.-]+)[/?]", rest)
        return f"{scheme}://{plain[1] + '/' if plain else ''}***"
    return f"{scheme}://" + _HIDDEN.sub(r"\1***", rest[start:])
