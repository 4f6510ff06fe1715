"""Keeping regions that were drawn: in the pipeline's file, or as YAML for its owner to put there."""

import codecs
import difflib
from collections.abc import Mapping
from typing import Any

from streamproc.config.document import Document, Key, parse_document, read_document
from streamproc.disk import check_writable, write_whole, writing
from streamproc.errors import ConfigError
from streamproc.pipeline.regions import Drawing, redrawn, surroundings
from streamproc.pipeline.rewriting import as_written, block, rewritten, without_secrets
from streamproc.sinks.base import Snippet
from streamproc.sources.locations import redact

Changes = Mapping[str, tuple[Drawing, Drawing]]  # for each stream, its regions before and after

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}  # the BOM stays in the text


def save(base: Document, changes: Changes) -> tuple[bytes, bytes]:
    """Write the changes into the file as it is now. It gives the content before and after."""
    assert base.file
    old, _, new_text = _texts(base, changes)
    new = new_text.encode(_encoding(old))
    parse_document(new, base.file)  # it may have outgrown a limit
    check_writable(base.file.resolve())
    with writing(base.file):
        if base.file.read_bytes() != old:
            raise ConfigError(f"{base.file.name} was being changed by something else just now: try again")
        write_whole(base.file, new)
    return old, new


def snippets(base: Document, changes: Changes) -> list[Snippet]:
    """The lines to change in the file, last first, so that each one's numbers still hold after the others."""
    if not base.file:
        return [_for_no_file(base, changes)]
    try:
        _, text, new_text = _texts(base, changes)
    except ConfigError:
        return [_rectangles(stream, after, base.file.name) for stream, (_, after) in changes.items()]
    old, new, shown = (
        each.lstrip("\ufeff").splitlines() for each in (text, new_text, without_secrets(new_text))
    )
    found = []
    for kind, first, last, start, end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        lines = f"line {last}" if last == first + 1 else f"lines {first + 1} to {last}"
        steps = {"insert": f"add this after line {first}", "replace": f"replace {lines} with this"}
        hidden = ", keeping what ... stands for" * (shown[start:end] != new[start:end])
        if kind != "equal":
            words = f"In {base.file.name}, {steps.get(kind, f'delete {lines}')}{hidden}."
            found.append(Snippet(words, "".join(f"{line}\n" for line in shown[start:end])))
    return found[::-1]


def _texts(base: Document, changes: Changes) -> tuple[bytes, str, str]:
    """The file's content and text as they are now, and the text with the changes."""
    assert base.file
    now = read_document(base.file)
    if now.duplicates or any(
        surroundings(now.data, name) != surroundings(base.data, name) for name in changes
    ):
        raise ConfigError(f"the regions in {base.file.name} have been changed since streamproc read it")
    text = now.content.decode(_encoding(now.content))
    wanted = as_written(text)
    renames: dict[Key, str] = {}
    for stream, (before, after) in changes.items():
        wanted, renamed = redrawn(wanted, stream, before, after)
        renames |= renamed
    try:
        return now.content, text, rewritten(text, wanted, renames)
    except ConfigError as error:
        raise ConfigError(f"cannot change {base.file.name}: {error}") from None


def _encoding(content: bytes) -> str:
    return _ENCODINGS.get(content[:2], "utf-8")


def _for_no_file(base: Document, changes: Changes) -> Snippet:
    rects = {stream: {region.name: region.rect for region in after} for stream, (_, after) in changes.items()}
    data: dict[str, Any] = {"regions": rects.get("main")}
    words = "Give the program's configuration these rectangles."
    if base.data.get("streams"):
        data = {"streams": {stream: {"regions": regions} for stream, regions in rects.items()}}
    elif ("source", "uri") in base.flags:
        secret = redact(uri := base.data["source"]["uri"]) != uri
        data = {"source": "${CAMERA_URL}" if secret else uri.replace("${", "$${")} | data
        words = (
            "Save this as pipeline.yaml in the folder where you started streamproc. Next time, "
            "start it with “streamproc run pipeline.yaml” and the same flags."
            + " First put the camera's address in the environment variable CAMERA_URL."
            * secret
        )
    return Snippet(words, "".join(f"{line}\n" for line in block(data)))


def _rectangles(stream: str, regions: Drawing, file: str) -> Snippet:
    lines = block({"regions": {region.name: region.rect for region in regions}})
    whose = "the regions" if stream == "main" else f"the regions of {stream}"
    return Snippet(f"In {file}, give {whose} these rectangles.", "".join(f"{line}\n" for line in lines))
