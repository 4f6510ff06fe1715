"""The states that a sink has dealt with, kept on disk so that a restart does not announce them again."""

import hashlib
import json
import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from streamproc.disk import make_private_folder, write_whole
from streamproc.events import Event
from streamproc.text import to_json

log = logging.getLogger(__name__)

VERSION = 1
_SAVE_SECONDS = 0.25  # between two writes, where many regions change at once


class AnnouncedStates:
    """The announced states of one sink and one camera. It is thread-safe.

    A state is stored only once its message is delivered, so an undelivered one is sent after a restart.
    """

    def __init__(self, folder: Path, identity: object) -> None:
        self._path = folder / f"{hashlib.sha256(to_json(identity)).hexdigest()[:32]}.json"
        self.states: dict[str | None, str] = {}  # by region
        self._latest: dict[str | None, str] = {}  # the id of each region's latest change
        self._lock = threading.Lock()
        self._changed = self._warned = False
        self.paused = False  # whether `save` must leave the disk alone for now
        self._saved_at = -math.inf
        with suppress(OSError, ValueError, TypeError, KeyError):  # with no memory, a state is announced again
            if (saved := json.loads(self._path.read_bytes()))["version"] == VERSION:
                self.states = dict(saved["states"])

    def forget(self, region: str | None, change: Event | None = None) -> None:
        """The region's state has changed."""
        with self._lock:
            self._latest[region] = change.id if change else ""
            self._changed |= self.states.pop(region, None) is not None

    def remember(self, change: Event) -> None:
        """Nothing more is to be done about this event."""
        with self._lock:
            if change.state is not None and self._latest.get(change.region) == change.id:
                self.states[change.region], self._changed = change.state, True
        if time.monotonic() - self._saved_at >= _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        with self._lock:
            if self.paused or not self._changed:
                return
            self._saved_at = time.monotonic()
            try:
                make_private_folder(self._path.parent)
                stored = to_json({"version": VERSION, "states": list(self.states.items())})
                write_whole(self._path, stored, is_private=True)
                self._changed = False
            except OSError as error:
                if not self._warned:
                    self._warned, where = True, self._path.parent
                    log.warning(
                        "Cannot write in %s (%s): a restart may repeat a message", where, error.strerror
                    )
