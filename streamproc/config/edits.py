"""Edits of any key in a configuration's data."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from streamproc.config.checking import section_at
from streamproc.config.document import Key, key_name
from streamproc.errors import ConfigError


class Edit(NamedTuple):
    """One change. Its key is spelt in the long form, so ("source", "size") also works on `source: 0`.

    `set` makes any parents that are missing. `add` appends to the list at the key, or inserts at the
    position that the key ends with. The value of `rename` is the new name.
    """

    action: Literal["set", "add", "remove", "rename"]
    key: Key
    value: Any = None


def edited(data: Any, *edits: Edit) -> Any:
    """Return the data with the edits made in turn. The original is not altered.

    >>> edited({"source": 0}, Edit("set", ("source", "fps"), 5), Edit("add", ("sinks",), "window"))
    {'source': {'uri': 0, 'fps': 5}, 'sinks': ['window']}
    """
    for edit in edits:
        if edit.action == "add" and isinstance(edit.key[-1], str):
            items = value_at(data, edit.key)
            edit = edit._replace(key=(*edit.key, len(items) if isinstance(items, list | tuple) else 0))
        data = _edited(data, edit, ())
    return data


def value_at(data: Any, key: Key) -> Any:
    """The value at this key, or None if there is none."""
    with suppress(LookupError, ConfigError):
        for depth, part in enumerate(key):
            data = _children(data, key[:depth], part)[part]
        return data
    return None


def _edited(data: Any, edit: Edit, at: Key) -> Any:
    action, key, value = edit
    part, is_last = key[len(at)], len(at) + 1 == len(key)
    children = _children(data, at, part)
    if is_last and action == "add" and part in range(len(children) + 1):
        children.insert(part, value)
    elif action in ("set", "add") and isinstance(part, str):
        children[part] = value if is_last else _edited(children.get(part), edit, (*at, part))
    elif part not in (children if isinstance(part, str) else range(len(children))):
        raise ConfigError(f"there is no {key_name((*at, part))}")
    elif not is_last or action == "set":
        children[part] = value if is_last else _edited(children[part], edit, (*at, part))
    elif action == "remove":
        del children[part]
    elif isinstance(part, int):
        raise ConfigError(f"{key_name(key)} is an item of a list, so it has no name to change")
    elif value != part and value in children:
        raise ConfigError(f"there is already a {key_name((*at, value))}")
    else:
        children = {value if name == part else name: child for name, child in children.items()}
    return children


def _children(value: Any, at: Key, part: str | int) -> Any:
    """A copy of the list or mapping in which to look for `part`, with any shorthand expanded."""
    if isinstance(part, int):
        if value is None or isinstance(value, list | tuple):
            return list(value or ())
        raise ConfigError(f"{key_name(at)} is not a list")
    if value is not None and not isinstance(value, Mapping) and (section := section_at(at)):
        value = section.long_form(value)
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    raise ConfigError(f"{key_name(at) or 'the configuration'} is not a mapping of keys to values")
