"""Tells a teach folder whose disk has gone from one that is new, or that its owner has emptied.

An unmounted disk leaves no folder, or an empty one. A new folder looks the same, so the state folder lists
the folders that have held examples. One that was emptied in the page still has its `.deleted`.
"""

import os
from pathlib import Path

from streamproc.errors import SourceError
from streamproc.host import file_stamp
from streamproc.stored_names import StoredNames
from streamproc.teaching.folder import DELETED, TRAINING, Listing, list_examples

_FILLED = StoredNames("teach-folders-v1")


class LostFolderError(SourceError):
    """A teach folder that has held examples is now missing, or has nothing in it."""


def list_unless_lost(folder: Path) -> Listing:
    """The examples of a running classifier. A folder that does not exist yet is empty."""
    try:
        listing, state = list_examples(folder, TRAINING), "empty"
    except SourceError as error:
        if not isinstance(error.__context__, FileNotFoundError) or folder.exists():
            raise
        listing, state = Listing(folder, {}, [f"{folder} does not exist"]), "missing"
    if not listing.files and has_held_examples(folder) and not file_stamp(folder / DELETED):
        raise LostFolderError(
            f"the folder {folder} is {state}, though it has held examples: mount its disk, "
            "or make a subfolder for a class to start again"
        )
    return listing


def has_held_examples(folder: Path) -> bool:
    return _name(folder) in _FILLED


def remember_examples(folder: Path) -> None:
    """From now on, this folder counts as lost whenever it is missing or empty."""
    if not has_held_examples(folder):
        _FILLED.add(_name(folder))


def forget_examples(folder: Path) -> None:
    """The folder counts as new again, because its owner has deleted it on purpose."""
    _FILLED.discard(_name(folder))


def _name(folder: Path) -> bytes:
    return os.fsencode(os.path.normpath(folder.absolute()))
