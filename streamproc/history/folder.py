"""The names of the files in a history's folder, which only their owner may read."""

import re
from contextlib import suppress
from pathlib import Path

from streamproc.history.file_names import own_names

DAY, PICTURE = re.compile(r"\d{4}-\d\d-\d\d"), own_names(".jpg")
_OURS = re.compile(
    rf"history\.(db(-wal|-shm|-journal)?|lock)|states(/[0-9a-f]{{32}}\.json)?"
    rf"|pictures(/{DAY.pattern}(/{PICTURE.pattern})?)?"
)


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
