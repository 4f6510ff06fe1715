"""Sinks for a frame-rate test. Each does the work of the real one, but touches nothing of the user's."""

import base64
import tempfile
from pathlib import Path

from streamproc.events import Event
from streamproc.settings.section import Section
from streamproc.sinks.base import Output
from streamproc.sinks.choosing import SendingSink, Sent
from streamproc.sinks.registry import SINKS
from streamproc.text import to_json


class _Unsent(SendingSink):
    """It chooses events and makes each message, with its picture, and then drops it."""

    def send(self, event: Event) -> None:
        to_json(event.to_dict() | {"picture": base64.b64encode(event.jpeg() or b"").decode()})


def stand_in(kind: str, keys: Section, scratch: Path) -> Output | None:
    """Files go under `scratch`, and a view takes a free port. Any other kind of sink is left out."""
    if isinstance(keys, Sent):
        return _Unsent(kind, keys, identity=None)
    if kind == "web":
        return SINKS[kind].create(keys.model_copy(update={"host": "127.0.0.1", "port": 0, "edit": False}))
    if keys.lone in ("path", "folder"):
        place = getattr(keys, keys.lone)
        if isinstance(place, Path):  # else it is "-", for stdout
            each = "{stream}" if kind == "record" and "{stream}" in str(place.parent) else ""
            place = Path(tempfile.mkdtemp(dir=scratch), each, f"{kind}-{place.name}")
        return SINKS[kind].create(keys.model_copy(update={keys.lone: place}))
    return None
