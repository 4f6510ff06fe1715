"""Sets of names that outlast the process. Each name is an empty file, named by its hash."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from streamproc import host
from streamproc.disk import make_private_folder, writing

MOST_NAMES = 1000  # in one set. Those that were added longest ago make room


class StoredNames:
    """It is safe on any thread. If the folder cannot be written, a name lasts until the process ends."""

    def __init__(self, folder: str) -> None:
        self._folder = folder  # in the state folder. It ends with the version of its format
        self._unwritten: set[bytes] = set()

    def __contains__(self, name: bytes) -> bool:
        return name in self._unwritten or host.file_stamp(self._file(name)) is not None

    def add(self, name: bytes) -> None:
        file = self._file(name)
        try:
            make_private_folder(file.parent)
            file.touch(0o600)
        except OSError:
            self._unwritten.add(name)
        with suppress(OSError):
            others = sorted(set(file.parent.iterdir()) - {file}, key=os.path.getmtime, reverse=True)
            for old in others[MOST_NAMES - 1 :]:
                old.unlink()

    def discard(self, name: bytes) -> None:
        """It raises SinkError if the name's file cannot be deleted."""
        self._unwritten.discard(name)
        if name in self:
            with writing(file := self._file(name)):
                file.unlink(missing_ok=True)

    def _file(self, name: bytes) -> Path:
        return parent_folder() / self._folder / hashlib.sha256(name).hexdigest()


def parent_folder() -> Path:
    return host.state_folder() / "names"
