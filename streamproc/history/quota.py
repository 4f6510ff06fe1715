"""A folder of clips or stills that one pipeline owns, and whose oldest files are deleted to keep a quota.

Its subfolder `.streamproc` has the locks and the list. The list's first line is JSON, with the remembered
limit. Each further line names a file, in the order of writing, which no jump of the clock can change.
"""

import errno
import json
import logging
import math
import os
import shutil
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from streamproc.disk import free_name, make_private_folder, private, write_whole, writing
from streamproc.errors import SinkError
from streamproc.history.file_names import own_names
from streamproc.history.lock import FolderLock

log = logging.getLogger(__name__)

VERSION = 1
_RECOUNT_SECONDS = 60.0
_WATCH_SECONDS = 2.0
_LEAST_FREE_BYTES = 64 << 10


class QuotaFolder:
    """Counts and deletes only files that have our names and lie directly in `subfolders`.

    `kind` is the sink's key. `quota_mb` is None unless the user wrote it, and only then lowers the limit.
    `owner` stands for the pipeline.
    """

    def __init__(
        self,
        folder: Path,
        kind: str,
        suffixes: Sequence[str],
        quota_mb: float | None,
        default_mb: float,
        owner: Hashable,
        subfolders: Sequence[str] = ("",),
    ) -> None:
        self.trouble: str | None = None  # why the folder cannot take files now
        self._folder, self._kind, self._subfolders = folder, kind, subfolders
        self._names = [own_names(suffix) for suffix in suffixes]
        self._given_mb, self._default_mb, self._limit_mb = quota_mb, default_mb, default_mb
        self._list = folder / ".streamproc" / f"{kind}.list"
        refusal = (
            f"another pipeline that is running keeps its {kind} in {folder}, and each "
            "would delete the other's files: give this one a folder of its own"
        )
        self._lock = FolderLock(self._list.with_suffix(".owner"), owner, refusal)
        self._mount_point: Path | None = None
        self._header, self._read_to = b"", 0  # the list's first line, and how much of the list is counted
        self._files: OrderedDict[str, int] = OrderedDict()  # their sizes by name, oldest first
        self._bytes = 0
        self._counted_at = self._watched_at = -math.inf

    def open(self) -> None:
        """Raise SinkError if another pipeline uses the folder."""
        real = Path(os.path.realpath(self._folder))
        self._mount_point = next(filter(os.path.ismount, (real, *real.parents)), None)
        self._lock.reserve()

    def start(self) -> None:
        """Make the folder and have it remember its limit. A failure becomes `trouble`."""
        with self._reporting(), writing(self._folder), self._only_writer():
            for subfolder in self._subfolders:
                for part in (self._folder / subfolder).glob(".streamproc-*.part"):  # left by `kill -9`
                    part.unlink(missing_ok=True)

    def watch(self) -> None:
        """Keep `trouble` up to date, even while there is nothing to save. Call it often."""
        if time.monotonic() < self._watched_at + _WATCH_SECONDS:
            return
        self._watched_at = time.monotonic()
        with self._reporting(), writing(self._folder):
            self._check_mounted()
            if not self._folder.is_dir():
                raise OSError("the folder is gone. It will be made again when there is something to save")
            if not os.access(self._folder, os.W_OK):
                raise OSError("it is read-only")
            if (disk := shutil.disk_usage(self._folder)).total and disk.free < _LEAST_FREE_BYTES:
                raise OSError(errno.ENOSPC, "full")
            self._lock.take()

    def save(
        self, subfolder: str, timestamp: float, ending: str, size: int, write: Callable[[Path], object]
    ) -> Path:
        """Make room for about `size` bytes, and have `write` fill a new file, which is named once whole."""
        folder = self._folder / subfolder
        with writing(folder), self._only_writer(), ExitStack() as undo:
            self._make_room(size)
            make_private_folder(folder)
            (part := folder / f".streamproc-{self._kind}.part").touch(mode=0o600)
            undo.callback(part.unlink, missing_ok=True)
            write(part)
            path = free_name(folder, "", timestamp, ending)  # the lock keeps it free
            with open(self._list, "ab", opener=private) as file:
                file.write(b"\n" + os.fsencode(path.relative_to(self._folder).as_posix()))
            part.replace(path)
            undo.pop_all()
        self.trouble = None
        return path

    def close(self) -> None:
        self._lock.release()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except SinkError as error:
            if self.trouble != str(error):
                log.error("%s: %s", self._kind, error)
            self.trouble = str(error)
        else:
            self.trouble = None

    def _check_mounted(self) -> None:
        """Files that went into an empty mount point would fill another disk, and be hidden later."""
        if self._mount_point and not os.path.ismount(self._mount_point):
            raise OSError(f"the disk at {self._mount_point} is no longer mounted")

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """Wait until no other sink is writing to the folder, and bring the count up to date."""
        from filelock import FileLock

        self._check_mounted()
        self._lock.take()
        with FileLock(self._list.with_suffix(".turn"), timeout=30, mode=0o600, poll_interval=0.005):
            with open(self._list, "a+b", opener=private) as file:
                file.seek(0)
                if unchanged := self._header and file.readline() == self._header:
                    file.seek(self._read_to)
                    self._add(os.fsdecode(file.read()).split("\n"))
                    self._read_to = file.tell()
            if not unchanged:
                self._count()
            yield

    def _make_room(self, size: int) -> None:
        if size > self._limit_mb * 1e6:
            raise SinkError(f"a file of {size / 1e6:.2g} MB is larger than the whole of quota_mb")
        over = self._bytes + size > self._limit_mb * 1e6
        if over and time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._count()  # the user may have taken files away
        while self._files and self._bytes + size > self._limit_mb * 1e6:
            (self._folder / (oldest := next(iter(self._files)))).unlink(missing_ok=True)
            self._bytes -= self._files.pop(oldest)

    def _add(self, names: Iterable[str]) -> None:
        """Count these files as the newest, if they are ours and exist."""
        for name in names:
            subfolder, _, last = name.rpartition("/")
            if subfolder in self._subfolders and any(each.fullmatch(last) for each in self._names):
                self._bytes -= self._files.pop(name, 0)
                with suppress(FileNotFoundError):
                    if (path := self._folder / name).is_file():
                        self._files[name] = size = path.lstat().st_size
                        self._bytes += size

    def _count(self) -> None:
        """Read the list and the folder afresh, and write the list again if it is out of date."""
        data = self._list.read_bytes()
        header, _, rest = data.partition(b"\n")
        stored = self._settings_in(header)
        listed = os.fsdecode(rest).split("\n") if stored else []
        found = {
            path.relative_to(self._folder).as_posix(): path.name
            for subfolder in self._subfolders
            for path in (self._folder / subfolder).glob("*")
        }
        self._files, self._bytes = OrderedDict(), 0
        self._add([*sorted(found.keys() - set(listed), key=found.__getitem__), *listed])
        settings = self._new_settings(stored)
        if settings["keeps_unlisted"]:
            self._files, self._bytes = OrderedDict(), 0
            self._add(listed)
        if settings != stored or len(listed) > 2 * len(self._files) + 100:
            header = json.dumps(settings | {"id": uuid.uuid4().hex}).encode()  # other writers see the new id
            data = header + b"\n" + os.fsencode("\n".join(self._files))
            write_whole(self._list, data, is_private=True)
        self._limit_mb = self._given_mb or max(settings["quota_mb"], self._default_mb)
        self._header, self._read_to, self._counted_at = header + b"\n", len(data), time.monotonic()

    def _settings_in(self, header: bytes) -> dict[str, Any] | None:
        """Return the settings in the list's first line, or None if the list is new or damaged."""
        with suppress(ValueError, LookupError, TypeError):
            stored = json.loads(header)
            if stored["version"] > VERSION:
                raise SinkError(f"a newer streamproc keeps its {self._kind} in {self._folder}: upgrade")
            return _settings(float(stored["quota_mb"]), stored["keeps_unlisted"])
        return None

    def _new_settings(self, stored: dict[str, Any] | None) -> dict[str, Any]:
        """Return the settings that the folder is to remember, now that all its files are counted."""
        if stored and (self._header or not self._given_mb):
            return stored
        if self._given_mb:
            return _settings(self._given_mb, keeps_unlisted=False)
        too_many = self._bytes > self._default_mb * 1e6
        if too_many:  # they were kept under a limit that we don't know
            log.warning(
                "%s holds %.0f MB of %s, more than the default quota. They are all kept, and only new ones "
                "count against it. Set quota_mb to count them all",
                *(self._folder, self._bytes / 1e6, self._kind),
            )
        return _settings(self._default_mb, keeps_unlisted=too_many)


def _settings(quota_mb: float, keeps_unlisted: bool) -> dict[str, Any]:
    return {"version": VERSION, "quota_mb": quota_mb, "keeps_unlisted": keeps_unlisted}
