"""A YAML file as plain data, with the line of every key.

Every scalar stays text until the schema says what it is. So a label `no` is not False, and a password
`0123` is not 83. No tag is honoured, so loading runs no code.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from streamproc.config.secrets import SecretStore
from streamproc.errors import ConfigError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000  # with aliases expanded; every 64 characters of text count as one more

Key = tuple[str | int, ...]

VARIABLE = re.compile(r"\$(\$?)\{([^{}]*)\}")  # a doubled $ stands for itself
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map")}
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "but got '{'": 'inside braces or brackets, put "${NAME}" in quotes',
    "'`'": "remove the ``` lines that came with the copied text",
    "undefined alias": "quote a value that begins with *",
    "sequence entries are not allowed": 'for stdin or stdout, put "-" in quotes',
    "but found '<scalar>'": "quote a value that begins with { or [",
    "escape": "put a Windows path in single quotes",
    "mapping values are not allowed": "check the indentation, and that each key has a colon and a space",
}


@dataclass
class Document:
    """Settings that are not yet checked, and where each came from."""

    data: Any
    file: Path | None = None
    folder: Path | None = None  # its paths are relative to this
    lines: dict[Key, int] = field(default_factory=dict)
    flags: dict[Key, str] = field(default_factory=dict)  # the keys that a flag has set
    duplicates: dict[Key, int] = field(default_factory=dict)  # with the line where each first stood
    unset: dict[Key, str | None] = field(default_factory=dict)  # the values that name an unset variable
    content: bytes = field(default=b"", repr=False)  # of the file, when it was read
    apply_flags: Callable[["Document"], None] = field(default=lambda _: None)  # to a newer copy of the file

    def forget_item(self, key: Key) -> None:
        """The list item at this key has been removed, so those after it move up."""
        n = len(key) - 1

        def renumbered(at: Key) -> Key:
            is_later = at[:n] == key[:n] and at[n:] > key[n:]
            return (*at[:n], int(at[n]) - 1, *at[n + 1 :]) if is_later else at

        self.lines, self.flags, self.duplicates, self.unset = (
            {renumbered(at): value for at, value in table.items() if at[: n + 1] != key}
            for table in list[dict[Key, Any]]([self.lines, self.flags, self.duplicates, self.unset])
        )

    def line(self, key: Key) -> int:
        """The key's line number, or that of its nearest parent if the key was not written."""
        return next((self.lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.lines), 1)

    def locate(self, key: Key) -> str:
        """What comes before a message about a key: `file:line: key: `, or `--flag: `."""
        for n in range(len(key), 0, -1):
            if key[:n] in self.flags:
                return f"{self.flags[key[:n]]}: "
        where = f"{self.file}:{self.line(key)}: " if self.file else ""
        return where + (f"{key_name(key)}: " if key else "")


def key_name(key: Key) -> str:
    """A key as messages spell it, such as `sinks[0].web`."""
    # A key with a colon in it is a mistyped `key:value` or URL, whose other half may be a password.
    parts = (f"[{part}]" if isinstance(part, int) else f".{part.partition(':')[0][:80]}" for part in key)
    return "".join(parts)[1:]


def escaped(value: Any) -> Any:
    """The value as a file must have it, so that a ${NAME} in it stays text."""
    if isinstance(value, dict):
        return {name: escaped(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [escaped(item) for item in value]
    return re.sub(r"\$\{[^{}]*\}", r"$\g<0>", str(value)) if isinstance(value, str | Path) else value


def read_document(path: str | os.PathLike[str]) -> Document:
    file = Path(os.path.expanduser(path))  # noqa: PTH111  # Path's own raises for an unknown user
    try:
        with file.open("rb") as stream:
            return parse_document(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None


def parse_document(content: bytes, file: Path, *, variables: bool = True) -> Document:
    """Without `variables`, each ${NAME} stays as it is written."""
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{file} is too large: a pipeline file may have {MAX_BYTES // 1024} KiB")
    document = Document({}, file, file.parent, content=content)
    try:
        root = yaml.compose(content, _Loader)
        if root is not None:
            document.data = _Reader(document, variables).read(root, ())
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a password
        problem = ", ".join(filter(None, [error.context, error.problem]))
        problem = re.sub("(alias|anchor|handle) '.*'", r"\1", problem)
        hint = next((f" ({hint})" for sign, hint in _HINTS.items() if sign in problem), "")
        hint += " (the file has no-break spaces: retype them)" if "\xa0".encode() in content else ""
        unclosed = error.context and re.search("simple key|quoted|flow (mapping|sequence)", error.context)
        mark = error.context_mark if unclosed else error.problem_mark
        raise ConfigError(f"{file}:{mark.line + 1 if mark else 1}: {problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise ConfigError(
            f"{file}:{line}: this is not UTF-8 text ({error.reason}): save it as UTF-8"
        ) from None
    return document


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.BaseLoader):
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} deep", self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Reader:
    def __init__(self, document: Document, variables: bool) -> None:
        self._document, self._variables, self._budget = document, variables, MAX_VALUES

    @cached_property
    def _secrets(self) -> dict[str, str]:
        return SecretStore(self._document.file).values() if self._document.file else {}

    def read(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._budget -= 1 + (len(node.value) // 64 if isinstance(node, yaml.ScalarNode) else 0)
        if self._budget < 0:
            raise _refusal(f"more than {MAX_VALUES:,} values, once aliases are expanded", node.start_mark)
        if depth > MAX_DEPTH:
            raise _refusal(f"aliases nest more than {MAX_DEPTH} deep, or contain themselves", node.start_mark)
        if node.tag not in _PLAIN_TAGS:
            raise _refusal("YAML tags are not supported: quote a value that begins with !", node.start_mark)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            self._document.lines.update({(*key, n): i.start_mark.line + 1 for n, i in enumerate(node.value)})
            return [self.read(item, (*key, n), depth + 1) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode) and node.style is None and node.value in _NULLS:
            return None
        if not self._variables:
            return node.value
        return VARIABLE.sub(lambda match: self._variable(match, key), node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            name, line = name_node.value, name_node.start_mark.line + 1
            if not isinstance(name, str):
                raise _refusal("a key must be plain text", name_node.start_mark)
            if name == "<<":
                for other in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(other, yaml.MappingNode):
                        raise _refusal("<< takes a mapping, or a list of them", name_node.start_mark)
                    merged |= self.read(other, key, depth)
                continue
            if name in own:
                self._document.duplicates[(*key, name)] = self._document.lines[(*key, name)]
            self._document.lines[(*key, name)] = line
            own[name] = self.read(value, (*key, name), depth)
        return merged | own

    def _variable(self, match: re.Match[str], key: Key) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name in self._secrets:
            return self._secrets[name]
        if name not in os.environ:  # a shell's ${NAME:-default} is not quoted, since it may hold a password
            self._document.unset[key] = name if re.fullmatch(r"\w+", name) else None
        return os.environ.get(name, match[0])
