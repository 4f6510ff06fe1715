"""Finds the rules that name a taught class, and has them follow it when it is renamed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.alerts.checking import place_of
from streamproc.alerts.dispatcher import Dispatcher
from streamproc.alerts.when import RuleKeys, When, is_among
from streamproc.analysis.stream_info import StreamInfo
from streamproc.config.document import Document, Key, parse_document
from streamproc.config.edits import Edit, value_at
from streamproc.config.overrides import sinks_of_kind
from streamproc.config.schema import SINK_KEYS
from streamproc.errors import StreamprocError
from streamproc.pipeline.editor import Editor

Streams = Mapping[str, StreamInfo]
Place = tuple[str, str | None]  # a stream and a region


class _Mention(NamedTuple):
    """A `state` key, in a `when`, `while` or `unless`, that names the class."""

    rule: str  # in words
    key: Key
    states: list[str]
    shared: bool  # whether it also means a state of that name in a region with another model


def rules_naming(editor: Editor, folder: Path, label: str) -> list[str]:
    """Each rule that names this class of a teach folder, in words."""
    return list(
        dict.fromkeys(each.rule for each in _mentions(editor.document, editor.streams(), folder, label))
    )


def follow_renaming(editor: Editor, alerts: Dispatcher, folder: Path, old: str, new: str) -> str | None:
    """Give a class its new name in the rules, in their episodes and in the pipeline's file.

    The alerts must be paused since before the class was renamed. Returns what is left for a person to do.
    """
    streams, file, why = editor.streams(), editor.document.file, ""

    def edits(document: Document) -> list[Edit]:
        return list(_edits(document, _mentions(document, streams, folder, old), old, new))

    def written() -> Document:
        return parse_document(editor.document.content, file) if file else Document({})

    alerts.rename_state(_taught_from(folder, streams), old, new)
    if not edits(editor.document):
        return None
    try:
        if saved := edits(written()):
            editor.edit(*saved)
    except StreamprocError as error:
        why = f" ({error})"
    to_do = f"change “{old}” to “{new}” in the rules of {file.name if file else 'the configuration'}"
    try:
        if unsaved := edits(editor.document):
            editor.edit(*unsaved, save=False)
    except StreamprocError as error:
        return f"Its alerts have stopped ({error}). To mend them, {to_do}."
    if why or not any(_mentions(written(), streams, folder, new)):
        return f"Its alerts follow, but only until streamproc stops{why}. To keep them, {to_do}."
    return None


def _taught_from(folder: Path, streams: Streams) -> list[Place]:
    return [
        (name, region)
        for name, info in streams.items()
        for region, taught in info.taught.items()
        if taught.folder.resolve() == folder.resolve()
    ]


def _mentions(document: Document, streams: Streams, folder: Path, label: str) -> Iterator[_Mention]:
    taught = set(_taught_from(folder, streams))
    for kind in (kind for kind, keys in SINK_KEYS.items() if issubclass(keys, RuleKeys)):
        for sink in sinks_of_kind(document, kind):
            line = f" on line {document.line(sink)} of {document.file.name}" if document.file else ""
            for key, states, places in _state_keys(document.data, sink, streams):
                if label in states and places & taught:
                    others = (streams[name].states[region].labels for name, region in places - taught)
                    shared = any(labels is None or label in labels for labels in others)
                    yield _Mention(f"the {kind} rule{line}", key, states, shared)


def _edits(document: Document, found: Iterator[_Mention], old: str, new: str) -> Iterator[Edit]:
    """Only the one word changes, so the rest of a list keeps its form and its variables."""
    for _, key, states, shared in found:
        is_list = isinstance(value_at(document.data, key), list)
        at = (*key, states.index(old)) if is_list else key
        if new in states:
            yield from [] if shared else [Edit("remove", at)]
        elif shared:
            yield Edit("add", key, new) if is_list else Edit("set", key, [*states, new])
        else:
            yield Edit("set", at, new)


def _state_keys(data: Any, sink: Key, streams: Streams) -> Iterator[tuple[Key, list[str], set[Place]]]:
    """Each `state` key of a sink's rule, with its states and the regions that it is about."""
    if (written := value_at(data, at := (*sink, "when"))) is None:
        return
    when, served = When.model_validate(written), [str(sink[1])] if sink[0] == "streams" else streams
    own = [name for name in streams if name in served and is_among(name, when.stream)]
    places = {(name, r) for name in own for r in streams[name].regions if is_among(r, when.region)}
    yield (*at, "state"), when.state or [], places
    for word, conditions in (("while", when.only_while), ("unless", when.unless)):
        for number, condition in enumerate(conditions or ()):
            item = [number] if isinstance(written[word], list | tuple) else []
            places = {place_of(condition, name, streams) for name in own}
            yield (*at, word, *item, "state"), condition.state or [], places
