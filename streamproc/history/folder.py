"""A history's folder: one pipeline writes to it at a time, and only its owner may read it."""

import re
import sqlite3
from contextlib import suppress
from pathlib import Path

from streamproc.errors import SinkError
from streamproc.history.file_names import own_names

LOCK_NAME = "history.lock"
DAY, PICTURE = re.compile(r"\d{4}-\d\d-\d\d"), own_names(".jpg")
_OURS = re.compile(
    rf"history\.(db(-wal|-shm|-journal)?|lock)|states(/[0-9a-f]{{32}}\.json)?"
    rf"|pictures(/{DAY.pattern}(/{PICTURE.pattern})?)?"
)


class InUseError(SinkError):
    """Another pipeline is writing to the history."""


def lock(folder: Path) -> sqlite3.Connection:
    """Keep other pipelines out until the result is closed, or the process ends in any way.

    It is SQLite's lock on an empty file, which works on every system and within one process too.
    """
    with suppress(FileExistsError):  # to open and close an existing one would drop this process's lock
        (folder / LOCK_NAME).touch(0o600, exist_ok=False)
    held = sqlite3.connect((folder / LOCK_NAME).absolute(), timeout=0, check_same_thread=False)
    try:
        held.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        held.close()
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise InUseError(
                f"another pipeline is writing to the history in {folder}: give each its own folder"
            ) from None
        raise
    return held


def make_private(root: Path, name: str = "") -> bool:
    """Close our files to other users, and each folder that holds only ours. Returns whether this one does."""
    path = root / name
    if name and (not _OURS.fullmatch(name) or path.is_symlink()):
        return False
    with suppress(OSError):  # some disks have no permissions
        mode = path.stat().st_mode
        if path.is_dir() and (mode & 0o077 or not name):
            ours = [make_private(root, each.relative_to(root).as_posix()) for each in path.iterdir()]
            if not all(ours):
                return False
        if mode & 0o077:
            path.chmod(mode & 0o700)
    return True
