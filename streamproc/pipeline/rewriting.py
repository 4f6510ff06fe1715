"""Changes the text of a YAML file as little as it takes to make it read as other data.

Whatever is not changed stays byte for byte, and no comment is lost. Each step mends the first difference and
reads the text again. So where a change reaches other places through an anchor, later steps restore those.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from streamproc.config.document import Key, parse_document
from streamproc.errors import ConfigError

_MOST_STEPS = 1000
_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off)\Z)[\w./][\w./-]*(?: [\w./-]+)*")
_ANCHOR = re.compile(r"(?:&\S+\s*)?")
_LINE_BREAK = re.compile("[\r\n]")
_SHARED = "it shares these regions through an anchor, in a way that must be changed by hand"


class _Alias(yaml.Node):
    """A `*name`, where it stands. PyYAML would give the node that it names."""


class _Loader(yaml.BaseLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        event = self.get_event()
        return _Alias("", event.anchor, event.start_mark, event.end_mark)


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def as_written(text: str) -> Any:
    """The data, with each ${NAME} still in it."""
    return parse_document(text.encode(), Path(), variables=False).data


def rewritten(text: str, wanted: Any, renames: Mapping[Key, str]) -> str:
    """The text that `as_written` reads as `wanted`. Each of `renames` gives a key's new name."""
    for _ in range(_MOST_STEPS):
        try:
            data = as_written(text)
        except ConfigError:
            break  # an anchor has gone, which is still in use
        splice = next(_Text(text, renames).differences(_tree(text), data, wanted, ()), None)
        if splice is None:
            return text
        text = text[: splice.start] + splice.text + text[splice.end :]
    raise ConfigError(_SHARED)


def without_secrets(text: str) -> str:
    """The same lines, with `...` in place of every value that is no part of a region."""

    def values(node: yaml.Node, at: Key) -> Iterator[yaml.Node]:
        if isinstance(node, yaml.MappingNode) and not _is_regions(at):
            yield from (each for key, value in node.value for each in values(value, (*at, key.value)))
        elif isinstance(node, yaml.SequenceNode):
            yield from (value for item in node.value for value in values(item, (*at, 0)))
        elif isinstance(node, yaml.ScalarNode) and node.value:
            yield node

    for node in reversed(list(values(_tree(text), ()))):
        start, end = _after_anchor(text, node), node.end_mark.index
        text = text[:start] + "..." + "\n" * text.count("\n", start, end) + text[end:]
    return text


def block(data: Mapping[str, Any], at: Key = (), indent: int = 0) -> list[str]:
    """The lines of the mapping at this key. A region, and whatever is in it, takes one."""
    lines = []
    for name, value in data.items():
        head = f"{' ' * indent}{flow(name)}:"
        if isinstance(value, dict) and value and not _is_regions(at):
            lines += [head, *block(value, (*at, name), indent + 2)]
        else:
            lines.append(f"{head} {flow(value)}")
    return lines


def flow(value: Any) -> str:
    """A value on one line.

    >>> flow({"no": ["1", "a b", "a: b", None]})
    '{"no": [1, a b, "a: b", null]}'
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(name)}: {flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    if value is None:
        return "null"
    if _PLAIN.fullmatch(text := str(value)):
        return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip()


class _Text:
    """Finds what to change in one version of the text. Only the first splice that it gives can be used."""

    def __init__(self, text: str, renames: Mapping[Key, str]) -> None:
        self._text, self._renames = text, renames
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def differences(self, node: yaml.Node, now: Any, wanted: Any, at: Key) -> Iterator[_Splice]:
        if _same(now, wanted, at):
            return
        if isinstance(node, yaml.MappingNode) and isinstance(wanted, dict):
            yield from self._in_mapping(node, now, wanted, at)
        elif isinstance(node, yaml.SequenceNode) and isinstance(wanted, list) and len(now) == len(wanted):
            for n, item in enumerate(node.value):
                yield from self.differences(item, now[n], wanted[n], (*at, n))
        elif isinstance(node, _Alias) and _can_override(now, wanted, at):
            yield self._replacing(node, f"{{<<: *{node.value}}}")
        elif isinstance(now, str) and "${" in now:
            raise ConfigError(f"{now} would be lost: change that variable instead")
        else:
            yield self._replacing(node, flow(wanted))

    def _in_mapping(self, node: yaml.MappingNode, now: Any, wanted: Any, at: Key) -> Iterator[_Splice]:
        own = {key.value: (key, value) for key, value in node.value if key.value != "<<"}
        for name, (key, value) in own.items():
            if name in wanted:
                if not _same(now[name], wanted[name], (*at, name)):
                    yield from self._expanding(node, key, value, wanted[name], (*at, name))
                yield from self.differences(value, now[name], wanted[name], (*at, name))
            elif (new := self._renames.get((*at, name))) in wanted and new not in own:
                yield self._replacing(key, flow(new))
            elif _is_regions((*at, name)):  # an anchor on it may be in use
                yield from self.differences(value, now[name], {}, (*at, name))
            else:
                yield self._removing(node, key, value)
        for name in (name for name in (*wanted, *now) if name not in own):
            if name not in wanted and not _is_regions((*at, name)):
                raise ConfigError(_SHARED)
            if not _same(now.get(name), wanted.get(name), (*at, name)):
                yield self._adding(node, {name: wanted.get(name, {})}, at)

    def _expanding(
        self, parent: Any, key: yaml.Node, value: yaml.Node, wanted: Any, at: Key
    ) -> Iterator[_Splice]:
        """Make a mapping of a key with no value, or of a stream that is written as its source alone."""
        if not (isinstance(value, yaml.ScalarNode) and isinstance(wanted, dict)):
            return
        start, end, indent = _after_anchor(self._text, value), _end(value), key.start_mark.column + 2
        if at[:-1] == ("streams",):
            source = f"source: {self._text[start:end]}"
            if parent.flow_style:
                yield _Splice(start, end, f"{{{source}}}")
            elif value.start_mark.line > key.start_mark.line:
                yield _Splice(start, end, source)
            else:
                yield _Splice(len(self._text[:start].rstrip(" ")), end, self._lines([" " * indent + source]))
        elif _is_regions(at) and not parent.flow_style:
            rest = self._text[end : self._line_end(end)]
            yield _Splice(start, end + len(rest), rest + self._lines(block(wanted, at, indent)))

    def _adding(self, mapping: yaml.MappingNode, entry: dict[str, Any], at: Key) -> _Splice:
        if not mapping.flow_style:
            end = self._line_end(_end(mapping))
            return _Splice(end, end, self._lines(block(entry, at, mapping.value[0][0].start_mark.column)))
        end = _end(mapping.value[-1][1]) if mapping.value else _end(mapping) - 1
        return _Splice(end, end, ", " * bool(mapping.value) + flow(entry)[1:-1])

    def _removing(self, mapping: yaml.MappingNode, key: yaml.Node, value: yaml.Node) -> _Splice:
        text, start, end, indent = self._text, key.start_mark.index, _end(value), " " * key.start_mark.column
        if not mapping.flow_style:
            end = self._line_end(end)
            comments = [indent + comment for comment in self._comments(start, end)]
            above = text[: start - len(indent)].removesuffix("\n").removesuffix("\r")
            return _Splice(len(above), end, self._lines(comments))
        if comma := re.compile(r"\s*, *").match(text, end):
            end = comma.end()
        elif (before := text[:start].rstrip(" ")).endswith(","):
            start = len(before) - 1
        return _Splice(
            start, end, "".join(f" {c}{self._newline}{indent}" for c in self._comments(start, end))
        )

    def _replacing(self, node: yaml.Node, text: str) -> _Splice:
        start, end = _after_anchor(self._text, node), _end(node)
        comments = self._lines(self._comments(start, end))
        return _Splice(start, end, " " * (start == end) + text + comments)

    def _comments(self, start: int, end: int) -> list[str]:
        """A comment is whatever follows a # between two tokens."""
        comments, last = [], 0
        for token in yaml.scan(self._text, _Loader):
            comments += re.findall(
                "#[^\r\n]*", self._text[max(last, start) : min(token.start_mark.index, end)]
            )
            last = token.end_mark.index
        return comments

    def _line_end(self, index: int) -> int:
        """Before its line break. A scalar that begins with | or > ends after one."""
        text, index = self._text, len(self._text[:index].rstrip("\r\n"))
        return found.start() if (found := _LINE_BREAK.search(text, index)) else len(text)

    def _lines(self, lines: list[str]) -> str:
        return "".join(self._newline + line for line in lines)


def _tree(text: str) -> yaml.Node:
    return yaml.compose(text, _Loader) or yaml.ScalarNode("", "")


def _same(now: Any, wanted: Any, at: Key) -> bool:
    """Equal, but that `regions` with nothing in it is as good as none."""
    if isinstance(now, dict) and isinstance(wanted, dict):
        return all(
            (_is_regions((*at, name)) or name in now.keys() & wanted.keys())
            and _same(now.get(name), wanted.get(name), (*at, name))
            for name in now.keys() | wanted.keys()
        )
    return bool(now == wanted) or (_is_regions(at) and not now and not wanted)


def _is_regions(at: Key) -> bool:
    """Whether it is the top level's `regions` or a stream's, and not just something of that name."""
    return at == ("regions",) or (len(at) == 3 and at[::2] == ("streams", "regions"))


def _can_override(now: Any, wanted: Any, at: Key) -> bool:
    """Whether an alias can become a merge with keys of its own. Regions cannot, or none could be deleted."""
    mappings = isinstance(now, dict) and isinstance(wanted, dict)
    return mappings and not _is_regions(at) and all(n in wanted or _is_regions((*at, n)) for n in now)


def _after_anchor(text: str, node: yaml.Node) -> int:
    anchor = _ANCHOR.match(text, node.start_mark.index, node.end_mark.index)
    return anchor.end() if anchor else node.start_mark.index


def _end(node: yaml.Node) -> int:
    """Of its last character. PyYAML ends a block after the comments and blank lines that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.index)
