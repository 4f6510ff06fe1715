"""What flags do to a document before it is checked. A malformed part is left for the check to report."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamproc.config.checking import section_at
from streamproc.config.document import Document, Key, read_document
from streamproc.config.edits import Edit, edited, value_at
from streamproc.errors import ConfigError
from streamproc.sources import is_location


def document_at(name: str) -> Document:
    """Read a YAML file, or make a document that has only this source."""
    if not is_location(name) and name.lower().endswith((".yaml", ".yml")):
        return read_document(name)
    return Document({"source": {"uri": name}}, flags={("source", "uri"): "SOURCE"})


def set_key(document: Document, key: Key, value: Any, flag: str) -> None:
    with suppress(ConfigError):
        document.data = edited(document.data, Edit("set", key, value))
        document.flags[key] = flag
        document.unset.pop(key, None)
        if (section := section_at(key[:-1])) and key[-1] == section.lone:
            document.unset.pop(key[:-1], None)  # as in `source: ${URL}`


def remove_key(document: Document, key: Key) -> None:
    with suppress(ConfigError):
        document.data = edited(document.data, Edit("remove", key))


def sinks_of_kind(document: Document, kind: str) -> list[Key]:
    """The key of each sink of this kind, in any stream, such as ("sinks", 0, "web")."""
    streams = value_at(document.data, ("streams",))
    owners: list[Key] = [(), *(("streams", name) for name in (streams if isinstance(streams, dict) else ()))]
    return [
        (*owner, "sinks", n, kind)
        for owner in owners
        if isinstance(sinks := value_at(document.data, (*owner, "sinks")), list | tuple)
        for n, item in enumerate(sinks)
        if item == kind or (isinstance(item, dict) and kind in item)
    ]


def remove_sinks(document: Document, kind: str) -> None:
    for key in reversed(sinks_of_kind(document, kind)):
        remove_key(document, key[:-1])
        document.forget_item(key[:-1])


def set_sink(
    document: Document, kind: str, keys: dict[str, Any], flag: str, without: Collection[str] = ()
) -> None:
    """Replace the sinks of this kind with one that has these keys and serves all streams.

    It keeps the other keys of the file's sink, except those in `without`. If there are several, they come
    from the one that has a token, or else the same path, or else comes first.
    """

    def rank(sink: tuple[Key, dict[str, Any]]) -> tuple[bool, bool]:
        places = (((document.folder or Path()) / str(sink[1].get(name)), keys[name]) for name in keys)
        same = any(os.path.realpath(theirs) == os.path.realpath(str(ours)) for theirs, ours in places)
        return sink[1].get("token") is not None, same

    written = [(at, value_at(document.data, at)) for at in sinks_of_kind(document, kind)]
    at, theirs = max((sink for sink in written if isinstance(sink[1], dict)), key=rank, default=((), {}))
    kept = {name: value for name, value in theirs.items() if name not in (*keys, *without)}
    unset = {
        key[len(at) :]: variable
        for key, variable in document.unset.items()
        if any(key[: len(at) + 1] == (*at, name) for name in kept)
    }
    remove_sinks(document, kind)
    with suppress(ConfigError):
        document.data = edited(document.data, Edit("add", ("sinks",), {kind: kept | keys}))
        added = ("sinks", len(document.data["sinks"]) - 1)
        document.flags[added] = flag
        # Without this, "${NAME}" itself would become the value.
        document.unset |= {(*added, kind, *key): variable for key, variable in unset.items()}
