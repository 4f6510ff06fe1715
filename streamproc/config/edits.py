"""Changes to a document before it is checked: what flags, and a frame-rate test, do to it."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from streamproc.config.classifier_schema import Classifier
from streamproc.config.document import Document, Key, read_document
from streamproc.config.schema import SourceKeys
from streamproc.sources import is_location

_LONE_KEYS = {"source": SourceKeys.lone, "classifier": Classifier.lone}


def document_at(name: str) -> Document:
    """A YAML file's, or one with only this source."""
    if not is_location(name) and name.lower().endswith((".yaml", ".yml")):
        return read_document(name)
    return Document({"source": {"uri": name}}, flags={("source", "uri"): "SOURCE"})


def set_key(document: Document, key: tuple[str, ...], value: Any, flag: str) -> None:
    """Set a key of the top level, or of its `source` or `classifier`."""
    if not isinstance(data := document.data, dict):
        return  # the check will say so
    if len(key) == 2:
        section = data.get(key[0])
        if not isinstance(section, dict):
            section = {} if section is None else {_LONE_KEYS[key[0]]: section}
        value = {**section, key[1]: value}
    data[key[0]] = value
    document.flags[key] = flag
    document.unset.pop(key, None)
    if key[-1] == _LONE_KEYS.get(key[0]):
        document.unset.pop(key[:1], None)  # as in `source: ${URL}`


def remove_keys(document: Document, section: str, names: Collection[str]) -> None:
    """Take keys out of the top level's `source` or `classifier`."""
    if isinstance(data := document.data, dict) and data.get(section) is not None:
        keys = data[section] if isinstance(data[section], dict) else {_LONE_KEYS[section]: data[section]}
        data[section] = {name: value for name, value in keys.items() if name not in names}


def remove_sinks(document: Document, unwanted: Callable[[str, Any], bool]) -> None:
    """Remove every sink, of any stream, for which `unwanted(kind, settings)` holds."""
    for key, stream in _streams(document):
        if isinstance(sinks := stream.get("sinks"), list | tuple):
            kinds = [item.items() if isinstance(item, dict) else [(item, None)] for item in sinks]
            kept = [n for n, named in enumerate(kinds) if not any(unwanted(*pair) for pair in named)]
            stream["sinks"] = [sinks[n] for n in kept]
            document.keep_items((*key, "sinks"), kept)


def sinks_of_kind(document: Document, kind: str) -> list[tuple[Key, Any]]:
    """Where each sink of this kind is, of any stream, and its settings as they are written."""
    return [
        ((*key, "sinks", n, kind), None if item == kind else item[kind])
        for key, stream in _streams(document)
        for n, item in enumerate(stream["sinks"] if isinstance(stream.get("sinks"), list) else ())
        if item == kind or (isinstance(item, dict) and kind in item)
    ]


def set_sink_keys(document: Document, kind: str, change: Callable[[Any], Any]) -> None:
    """Replace the settings of each sink of this kind with `change(settings)`."""
    for (*path, n, _), settings in sinks_of_kind(document, kind):
        sinks: Any = reduce(getitem, path, document.data)
        sinks[n] = (sinks[n] if isinstance(sinks[n], dict) else {}) | {kind: change(settings)}


def set_sink(
    document: Document, kind: str, keys: dict[str, Any], flag: str, without: Collection[str] = ()
) -> None:
    """Have one sink of this kind, for all streams, with these keys.

    It keeps the other keys of the file's own, but for those in `without`. Of several, it keeps the keys of
    the one that has a token, or else the same path, or else comes first.
    """

    def rank(sink: tuple[Key, dict[str, Any]]) -> tuple[bool, bool]:
        places = (((document.folder or Path()) / str(sink[1].get(name)), keys[name]) for name in keys)
        same = any(os.path.realpath(theirs) == os.path.realpath(str(ours)) for theirs, ours in places)
        return sink[1].get("token") is not None, same

    written = [(at, each) for at, each in sinks_of_kind(document, kind) if isinstance(each, dict)]
    at, theirs = max(written, key=rank, default=((), {}))
    kept = {name: value for name, value in theirs.items() if name not in (*keys, *without)}
    unset = {
        key[len(at) :]: variable
        for key, variable in document.unset.items()
        if any(key[: len(at) + 1] == (*at, name) for name in kept)
    }
    remove_sinks(document, lambda other, _: other == kind)
    if isinstance(data := document.data, dict) and isinstance(sinks := data.get("sinks") or [], list):
        data["sinks"] = [*sinks, {kind: kept | keys}]
        document.flags["sinks", len(sinks)] = flag
        # Without this, "${NAME}" itself would become the value.
        document.unset |= {("sinks", len(sinks), kind, *key): variable for key, variable in unset.items()}


def _streams(document: Document) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if isinstance(data := document.data, dict):
        yield (), data
        if isinstance(streams := data.get("streams"), dict):
            data["streams"] = streams = {n: dict(s) if isinstance(s, dict) else s for n, s in streams.items()}
            yield from ((("streams", name), s) for name, s in streams.items() if isinstance(s, dict))
