"""Writes values as YAML in the manual's style: a line for each stream's key, region, step and sink."""

import re
from typing import Any

import yaml

from streamproc.config.document import Key

_PLAIN = re.compile(r"(?!(?i:null|yes|no|on|off)\Z)-?[\w./][\w./-]*(?: [\w./-]+)*")


def inline(value: Any) -> str:
    """Write a value on one line.

    >>> inline({"no": ["1", "a b", "a: b", None]})
    '{"no": [1, a b, "a: b", null]}'
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(name)}: {inline(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline, value))}]"
    if value is None:
        return "null"
    if _PLAIN.fullmatch(text := str(value)):
        return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip()


def list_item(value: Any) -> str:
    """After a dash, a mapping with one key needs no braces."""
    return inline(value)[1:-1] if isinstance(value, dict) and len(value) == 1 else inline(value)


def takes_lines(value: Any, at: Key) -> bool:
    """Whether this value, at this key, is written with a line for each of its entries."""
    in_stream = at[2:] if at[:1] == ("streams",) else at
    is_listing = in_stream in ((), ("regions",), ("preprocess",), ("sinks",))
    return is_listing and isinstance(value, dict | list) and bool(value)


def block(data: dict[str, Any] | list[Any], at: Key = (), indent: int = 0) -> list[str]:
    """Write the entries of the mapping or list at this key as lines."""
    if isinstance(data, list):
        return [f"{' ' * indent}- {list_item(item)}" for item in data]
    lines = []
    for name, value in data.items():
        head = f"{' ' * indent}{inline(name)}:"
        if takes_lines(value, (*at, name)):
            lines += [head, *block(value, (*at, name), indent + 2)]
        else:
            lines.append(f"{head} {inline(value)}")
    return lines
