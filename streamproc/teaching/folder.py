"""A folder of examples: one subfolder a class. Nothing here opens a picture."""

import os
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from streamproc.errors import ArgumentError, SourceError
from streamproc.host import file_stamp
from streamproc.names import is_one_line, natural_key
from streamproc.sources.locations import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_hidden

MAX_CLASSES, MAX_FILES, MAX_DEPTH = 200, 20_000, 8
DELETED = ".deleted"  # beside the classes. Teaching ignores it, as it does all hidden folders
_LOST_AND_FOUND = "lost+found"  # the root of a disk has this folder

# What data sets call the level above their classes.
TRAINING, TESTING = ("train", "training"), ("test", "testing", "val", "valid", "validation")

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Listing:
    root: Path  # the folder that holds the classes
    files: dict[str, list[Path]]  # by label. A class may have none
    notes: list[str]
    folders: dict[str, list[Path]] = field(default_factory=dict)  # by label. Two spellings may give one label

    def name(self, file: Path) -> str:
        """What a report calls the file."""
        return file.relative_to(self.root).as_posix()


def as_path(folder: Folder) -> Path:
    if not isinstance(folder, str | os.PathLike) or folder == "" or "\0" in str(folder):
        raise ArgumentError(f"expected a path, not {folder!r:.60}")
    return Path(os.path.expanduser(folder))  # noqa: PTH111 (pathlib's raises for an unknown user)


def list_examples(folder: Folder, parts: tuple[str, ...]) -> Listing:
    """List the folder. If it is a data set with `train` and `test` levels, the first of `parts` is used."""
    root, notes = as_path(folder), []
    try:
        if (part := _part(root, parts)) is not None:
            notes.append(f"the classes are one level down, so {part} is used")
            root = part
        files: dict[str, list[Path]] = {}
        folders: dict[str, list[Path]] = {}
        others: list[Path] = []
        subfolders = [Path(entry) for entry in _entries(root) if _is_class(entry)]
        if len(subfolders) > MAX_CLASSES:
            raise SourceError(
                f"{root} has {len(subfolders)} subfolders, where the limit is {MAX_CLASSES} classes"
            )
        for subfolder in sorted(subfolders, key=natural_key):
            found = files.setdefault(label := _label(subfolder), [])
            folders.setdefault(label, []).append(subfolder)
            for file in map(Path, _files(subfolder)):
                (found if _is_media(file) else others).append(file)
                if len(others) + sum(map(len, files.values())) > MAX_FILES:
                    raise SourceError(f"{root} holds more than {MAX_FILES:,} files, which is the limit")
        loose = [Path(entry) for entry in _entries(root) if entry.is_file() and _is_media(entry)]
    except OSError as error:
        raise SourceError(f"cannot read the folder {error.filename or root}: {error.strerror}") from None
    for left, why in (loose, "in no class's subfolder"), (others, "not a known kind of picture or video"):
        if left:
            names = first_few([str(file.relative_to(root)) for file in sorted(left)])
            notes.append(f"left out, as {why}: {names}")
    for found in files.values():
        found.sort(key=natural_key)
    return Listing(root, files, notes, folders)


def folder_stamp(folder: Folder) -> Hashable:
    """A value that changes whenever a class or an example is added, removed, renamed or rewritten."""
    subfolders, stamps = [], []
    with suppress(OSError):  # whatever is wrong, teaching will say
        subfolders = [entry.path for entry in _entries(as_path(folder)) if entry.is_dir()]
    for subfolder in subfolders[: MAX_CLASSES + 1]:
        stamps.append(hash(subfolder))
        with suppress(OSError, SourceError):
            for file in islice(_files(subfolder), max(0, 2 * MAX_FILES - len(stamps))):
                if _is_media(file):
                    stamps.append(hash((file.path, file.is_file() and file_stamp(file))))
    return len(stamps), sum(stamps)


def first_few(names: list[str], most: int = 3) -> str:
    """Join the first few names, and count the rest.

    >>> first_few(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _part(root: Path, wanted: tuple[str, ...]) -> Path | None:
    """A class may be called `train` too, so a level counts only if it holds folders and no pictures."""
    levels = {}
    for entry in _entries(root):
        if entry.name.lower() in TRAINING + TESTING and entry.is_dir():
            inside = _entries(entry.path)
            if any(each.is_dir() for each in inside) and not any(_is_media(each) for each in inside):
                levels[entry.name.lower()] = Path(entry)
    return next((levels[name] for name in (*wanted, *TRAINING, *TESTING) if name in levels), None)


def _is_class(entry: os.DirEntry[str]) -> bool:
    """A link to a class on a disk that has gone still counts, so that reading it fails."""
    return entry.is_dir() or ("." not in entry.name and not Path(entry).exists())


def _label(subfolder: Path) -> str:
    """macOS stores an accent apart from its letter, and others do not."""
    label = unicodedata.normalize("NFC", subfolder.name).strip()
    if not label or not is_one_line(label):
        raise SourceError(
            f"rename the folder {str(subfolder)!r}: a class's name must be one line of UTF-8 text"
        )
    return label


def _is_media(file: Path | os.DirEntry[str]) -> bool:
    suffix = file.name[file.name.rfind(".") :].lower()
    return suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES


def _entries(folder: Folder) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not is_hidden(entry.name) and entry.name != _LOST_AND_FOUND]


def _files(folder: Folder, depth: int = 0) -> Iterator[os.DirEntry[str]]:
    if depth > MAX_DEPTH:
        raise SourceError(
            f"{os.fspath(folder)} is more than {MAX_DEPTH} folders deep: does a link lead back up?"
        )
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _files(entry.path, depth + 1)
        elif entry.is_file() or not Path(entry).exists():  # a broken link is reported when it is read
            yield entry


def what_is_missing(root: Path, labels: Sequence[str]) -> str | None:
    """Why these classes, which are those with examples, cannot be taught, if so."""
    advice = "give it a subfolder for each class, with pictures or short videos in it"
    if len(labels) == 1:
        advice = "add a subfolder with examples of another"
        return f"{root} has examples of only one class, {labels[0]!r}: {advice}"
    return None if labels else f"{root} has no examples: {advice}"
