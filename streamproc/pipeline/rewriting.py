"""Makes edits in the text of a YAML file. The rest of it stays byte for byte, and no comment is lost.

Each step mends the first difference from the wanted data, and reads the text again. So where an edit reaches
other places through an anchor, later steps restore those.

ruamel.yaml (0.19) is not used, since it writes the whole file again. That turns an untouched password `TRUE`
into `true`, joins the lines of JSON-style text and drops their comments, and deletes the next item's comment
along with a list item.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from streamproc.config.document import Key, parse_document
from streamproc.config.edits import Edit, edited, value_at
from streamproc.errors import ConfigError
from streamproc.pipeline.yaml_text import block, inline, list_item, takes_lines

_MOST_STEPS = 1000
_ANCHOR = re.compile(r"(?:&\S+\s*)?")
_LINE_BREAK = re.compile("[\r\n]")
_VARIABLE = re.compile(r"(?<!\$)\$\{\w+\}")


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


def as_written(content: bytes) -> Any:
    """Read the data, with each ${NAME} still in it."""
    return parse_document(content, Path("the edited file"), variables=False).data or {}


def rewritten(text: str, edits: Iterable[Edit], *, keeps_variables: bool = True) -> str:
    """Make each edit in turn. A ${NAME} in an edit's value is written as it is, and so is a variable."""
    for edit in edits:
        data, is_guarded = as_written(text.encode()), keeps_variables and edit.action == "set"
        for variable in _VARIABLE.findall(inline(value_at(data, edit.key))) if is_guarded else ():
            if variable not in _VARIABLE.findall(inline(edit.value)):
                raise ConfigError(f"{variable} would be lost: change that variable instead")
        text = _reading_as(text, _as_text(edited(data, edit)))
    return text


def without_secrets(text: str) -> str:
    """Return the same lines, with `...` in place of every value that is no part of a region."""

    def values(node: yaml.Node | None, at: Key) -> Iterator[yaml.Node]:
        if isinstance(node, yaml.MappingNode) and not _is_regions(at):
            yield from (each for key, value in node.value for each in values(value, (*at, key.value)))
        elif isinstance(node, yaml.SequenceNode):
            yield from (value for item in node.value for value in values(item, (*at, 0)))
        elif isinstance(node, yaml.ScalarNode) and node.value:
            yield node

    for node in reversed(list(values(yaml.compose(text, _Loader), ()))):
        start, end = _after_anchor(text, node), node.end_mark.index
        text = text[:start] + "..." + "\n" * text.count("\n", start, end) + text[end:]
    return text


def _as_text(value: Any) -> Any:
    """Every scalar becomes text, as it does when a file is read."""
    if isinstance(value, dict):
        if "<<" in value:
            raise ConfigError("<< has a special meaning in YAML: choose another name")
        return {str(name): _as_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _reading_as(text: str, wanted: Any) -> str:
    for _ in range(_MOST_STEPS):
        try:
            data = as_written(text.encode())
        except ConfigError as error:
            if re.search("undefined alias|<< takes", str(error)):
                raise ConfigError("that would remove an anchor which is used elsewhere in the file") from None
            raise
        if data == wanted:
            return text
        start, end, new = _Text(text).first_splice(data, wanted)
        text = text[:start] + new + text[end:]
    raise ConfigError("this change must be made by hand")


class _Text:
    """One version of the text. It finds the first splice that brings it nearer to the wanted data."""

    def __init__(self, text: str) -> None:
        self._text, self._newline = text, next((each for each in ("\r\n", "\r") if each in text), "\n")
        spans = ((token.start_mark.index, token.end_mark.index) for token in yaml.scan(text, _Loader))
        self._tokens = [(start, end) for start, end in spans if start < end]

    def first_splice(self, now: Any, wanted: Any) -> _Splice:
        if root := yaml.compose(self._text, _Loader):
            return self._mend(root, now, wanted, (), 0)
        end = len(self._text.rstrip("\r\n"))
        return _Splice(end, end, self._lines(block(wanted))[0 if end else len(self._newline) :])

    def _mend(self, node: yaml.Node, now: Any, wanted: Any, at: Key, indent: int | None) -> _Splice:
        """`indent` is that of any lines to be written beneath the node. Inside brackets it is None."""
        if type(now) is type(wanted) and (not at or (now and wanted)):
            if isinstance(node, yaml.MappingNode) and not self._is_bare_pair(node):
                return self._mend_mapping(node, now, wanted, at)
            if isinstance(node, yaml.SequenceNode):
                return self._mend_list(node, now, wanted, at)
            if isinstance(node, _Alias) and isinstance(now, dict) and not _is_regions(at):
                return self._replace(node, f"{{<<: *{node.value}}}")  # later steps override its keys
        if indent is not None and takes_lines(wanted, at):
            return self._replace_lines(node, "", block(wanted, at, indent), indent)
        text = list_item(wanted) if indent is not None and at and isinstance(at[-1], int) else inline(wanted)
        if _is_block(node):
            return self._replace_lines(node, f" {text}", [], indent or 0)
        return self._replace(node, text)

    def _mend_mapping(self, node: yaml.MappingNode, now: Any, wanted: Any, at: Key) -> _Splice:
        own = {key.value: (key, value) for key, value in node.value}
        for name in (name for name in now if name not in wanted):
            if name in own:
                renamed = [new for new in wanted if new not in now and wanted[new] == now[name]]
                key, value = own[name]
                return self._replace(key, inline(renamed[0])) if renamed else self._remove(node, key, value)
            if not _is_regions((*at, name)):
                return self._remove(node, *own["<<"])  # later steps write out the keys that it gave
            wanted[name] = {}  # as good as none, and the stream can keep its merge
        name = next(name for name in wanted if name not in now or now[name] != wanted[name])
        if name not in own:
            return self._insert(node, len(node.value), {name: wanted[name]}, at)
        key, value = own[name]
        indent = None if node.flow_style else key.start_mark.column + 2
        return self._mend(value, now[name], wanted[name], (*at, name), indent)

    def _mend_list(self, node: yaml.SequenceNode, now: Any, wanted: Any, at: Key) -> _Splice:
        shorter = min(len(now), len(wanted))
        n = next((n for n in range(shorter) if now[n] != wanted[n]), shorter)
        if len(now) < len(wanted):
            return self._insert(node, n, [wanted[n]], at)
        if len(now) > len(wanted):
            return self._remove(node, node.value[n], node.value[n])
        indent = None if node.flow_style else self._indent(node) + 2
        return self._mend(node.value[n], now[n], wanted[n], (*at, n), indent)

    def _insert(self, parent: yaml.CollectionNode, n: int, entry: Any, at: Key) -> _Splice:
        """`entry` is a mapping or a list that holds only the new entry."""
        if parent.flow_style:
            text = inline(entry)[1:-1]
            if n:
                return _Splice(end := self._end(parent.value[n - 1]), end, f", {text}")
            start = _after_anchor(self._text, parent) + 1
            return _Splice(start, start, text + (", " if parent.value else ""))
        indent, start = self._indent(parent), _after_anchor(self._text, parent)
        end = self._line_end(self._end(parent.value[n - 1]) if n else self._token_before(start)[1])
        # Comments that are indented further belong to the entry above, as a commented-out sink does.
        if n and (deeper := re.compile(rf"(\r?\n {{{indent + 1},}}#[^\r\n]*)+").match(self._text, end)):
            end = deeper.end()
        return _Splice(end, end, self._lines(block(entry, at, indent)))

    def _remove(self, parent: yaml.CollectionNode, first: yaml.Node, last: yaml.Node) -> _Splice:
        text, start, end = self._text, first.start_mark.index, self._end(last)
        if not parent.flow_style:
            start = self._token_before(start)[0] if isinstance(parent, yaml.SequenceNode) else start
            end, above = self._line_end(end), text[:start].rstrip(" ").removesuffix("\n").removesuffix("\r")
            comments = [" " * self._indent(parent) + comment for comment in self._comments(start, end)]
            return _Splice(len(above), end, self._lines(comments))
        after = next(token for token in self._tokens if token[0] >= end)
        if text[after[0]] == ",":
            end = len(text) - len(text[after[1] :].lstrip(" "))
        elif (before := text[:start].rstrip(" ")).endswith(","):
            start = len(before) - 1
        return _Splice(start, end, self._comments_within_line(start, end))

    def _replace(self, node: yaml.Node, text: str) -> _Splice:
        start, end = _after_anchor(self._text, node), self._end(node)
        space = " " if start == end else ""
        return _Splice(start, end, space + self._comments_within_line(start, end) + text)

    def _replace_lines(self, node: yaml.Node, beside: str, beneath: list[str], indent: int) -> _Splice:
        """Replace all that follows the node's colon, dash or anchor, up to the end of its last line."""
        start, end = self._token_before(_after_anchor(self._text, node))[1], self._line_end(self._end(node))
        comments = self._comments(start, end)
        if comments and "#" in self._text[start : self._line_end(start)]:
            beside += f"  {comments.pop(0)}"
        return _Splice(start, end, beside + self._lines([*(" " * indent + c for c in comments), *beneath]))

    def _comments(self, start: int, end: int) -> list[str]:
        """A comment is whatever follows a # between two tokens."""
        comments, last = [], 0
        for first, after in [*self._tokens, (end, end)]:
            comments += re.findall("#[^\r\n]*", self._text[max(last, start) : min(first, end)])
            last = after
        return comments

    def _comments_within_line(self, start: int, end: int) -> str:
        """The comments of a span, written so that the text after it can go on at the same column."""
        gap = self._newline + " " * self._column(start)
        return "".join(f" {comment}{gap}" for comment in self._comments(start, end))

    def _is_bare_pair(self, node: yaml.MappingNode) -> bool:
        """Whether it is written as in `[web: 8080]`, where a second key would be another item."""
        return bool(node.flow_style) and self._text[_after_anchor(self._text, node)] != "{"

    def _token_before(self, index: int) -> tuple[int, int]:
        return max((token for token in self._tokens if token[1] <= index), default=(0, 0))

    def _indent(self, node: yaml.CollectionNode) -> int:
        """The column of a block's keys or dashes."""
        if isinstance(node, yaml.MappingNode):
            return int(node.value[0][0].start_mark.column)
        return self._column(self._token_before(node.value[0].start_mark.index)[0])

    def _column(self, index: int) -> int:
        return index - self._text.rfind(self._newline[-1], 0, index) - 1

    def _end(self, node: Any) -> int:
        """Where a node or a pair ends. PyYAML's own end of a block includes the comments that follow it."""
        if isinstance(node, tuple):
            return self._end(node[1])
        if _is_block(node):
            return self._end(node.value[-1])
        return len(self._text[: node.end_mark.index].rstrip(" \r\n"))

    def _line_end(self, index: int) -> int:
        return found.start() if (found := _LINE_BREAK.search(self._text, index)) else len(self._text)

    def _lines(self, lines: list[str]) -> str:
        return "".join(self._newline + line for line in lines)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _is_regions(at: Key) -> bool:
    """Whether it is the top level's `regions` or a stream's, and not just something of that name."""
    return at == ("regions",) or (len(at) == 3 and at[::2] == ("streams", "regions"))


def _after_anchor(text: str, node: yaml.Node) -> int:
    anchor = _ANCHOR.match(text, node.start_mark.index, node.end_mark.index)
    return anchor.end() if anchor else node.start_mark.index
