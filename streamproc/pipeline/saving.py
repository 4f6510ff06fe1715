"""Saves edits in the pipeline's file, or gives drawn regions as YAML for its owner to put there."""

import codecs
import difflib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from streamproc.config.document import MAX_BYTES, Document, escaped, parse_document, read_document
from streamproc.config.edits import Edit, value_at
from streamproc.disk import check_writable, write_whole, writing
from streamproc.errors import ConfigError
from streamproc.pipeline.regions import Changes, Snippet, region_edits, region_settings, written_form
from streamproc.pipeline.rewriting import as_written, rewritten, without_secrets
from streamproc.pipeline.yaml_text import block
from streamproc.sources.locations import redact

_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}  # the BOM stays in the text


def with_edits(file: Path, base: Document, edits: Sequence[Edit]) -> tuple[bytes, bytes]:
    """Return the file's content as it is now, and with the edits. `base` is the file as it was last read."""
    now = read_document(file)
    was, written = as_written(base.content), as_written(now.content)
    for _, key, _ in edits:
        # A position in a list means the same item only while the whole list is unchanged.
        scope = key[: next((n for n, part in enumerate(key) if isinstance(part, int)), len(key))]
        if now.duplicates or value_at(was, scope) != value_at(written, scope):
            raise ConfigError(f"these settings in {file.name} have been changed since streamproc read it")
    literal = (
        edit if edit.action == "rename" else edit._replace(value=escaped(edit.value)) for edit in edits
    )
    return now.content, edited_content(file, now.content, literal)


def with_regions(file: Path, base: Document, changes: Changes) -> tuple[bytes, bytes]:
    """Return the file's content as it is now, and with the drawn regions."""
    now = read_document(file)
    if now.duplicates or any(region_settings(now.data, s) != region_settings(base.data, s) for s in changes):
        raise ConfigError(f"the regions in {file.name} have been changed since streamproc read it")
    return now.content, edited_content(file, now.content, region_edits(as_written(now.content), changes))


def content_of(file: Path) -> bytes:
    """A file that is not there yet is empty."""
    try:
        with file.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None


def replace_content(file: Path, old: bytes, new: bytes) -> None:
    check_writable(file.resolve())
    with writing(file):
        if content_of(file) != old:
            raise ConfigError(f"another program was changing {file.name} just now: try again")
        write_whole(file, new)


def snippets(base: Document, changes: Changes) -> list[Snippet]:
    """The lines to change in the file, last first, so that each one's numbers still hold after the others."""
    if not (file := base.file):
        return [_for_no_file(base, changes)]
    try:
        text, new_text = (each.decode(_encoding(each)) for each in with_regions(file, base, changes))
    except ConfigError:
        whose = {stream: "" if stream == "main" else f" of {stream}" for stream in changes}
        return [
            _snippet(f"In {file.name}, give the regions{whose[stream]} these rectangles.", regions)
            for stream, regions in _rectangles(changes).items()
        ]
    old, new, shown = (
        each.lstrip("\ufeff").splitlines() for each in (text, new_text, without_secrets(new_text))
    )
    found = []
    for kind, first, last, start, end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        lines = f"line {last}" if last == first + 1 else f"lines {first + 1} to {last}"
        steps = {"insert": f"add this after line {first}", "replace": f"replace {lines} with this"}
        hidden = ", keeping what ... stands for" if shown[start:end] != new[start:end] else ""
        if kind != "equal":
            words = f"In {file.name}, {steps.get(kind, f'delete {lines}')}{hidden}."
            found.append(Snippet(words, "".join(f"{line}\n" for line in shown[start:end])))
    return found[::-1]


def edited_content(file: Path, content: bytes, edits: Iterable[Edit], keeps_variables: bool = True) -> bytes:
    encoding = _encoding(content)
    try:
        content = rewritten(content.decode(encoding), edits, keeps_variables=keeps_variables).encode(encoding)
    except ConfigError as error:
        raise ConfigError(f"cannot change {file.name}: {error}") from None
    parse_document(content, file)  # in UTF-16, it may have outgrown the limit
    return content


def _encoding(content: bytes) -> str:
    return _ENCODINGS.get(content[:2], "utf-8")


def _for_no_file(base: Document, changes: Changes) -> Snippet:
    data: dict[str, Any] = _rectangles(changes).get("main", {})
    words = "Give the program's configuration these rectangles."
    if base.data.get("streams"):
        data = {"streams": _rectangles(changes)}
    elif ("source", "uri") in base.flags:
        secret = redact(uri := base.data["source"]["uri"]) != uri
        data = {"source": "${CAMERA_URL}" if secret else escaped(uri)} | data
        words = (
            "Save this as pipeline.yaml in the folder where you started streamproc. Next time, "
            "start it with “streamproc run pipeline.yaml” and the same flags."
            + (" First put the camera's address in the environment variable CAMERA_URL." if secret else "")
        )
    return _snippet(words, data)


def _rectangles(changes: Changes) -> dict[str, Any]:
    return {
        stream: {"regions": {region.name: written_form(region) for region in after}}
        for stream, (_, after) in changes.items()
    }


def _snippet(instruction: str, data: dict[str, Any]) -> Snippet:
    return Snippet(instruction, "".join(f"{line}\n" for line in block(data)))
