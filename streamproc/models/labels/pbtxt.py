"""A label map of TensorFlow's Object Detection API, as in `item { id: 1 name: "cat" }`."""

import re

from streamproc.errors import ModelError
from streamproc.models.labels import Labels
from streamproc.models.labels.maps import as_number, in_order

START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*item\s*:?\s*\{")

_TOKEN = re.compile(r"""#.*|([{}])|\b(\w+)\s*:\s*("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[\w.-]+)""")


def from_pbtxt(text: str, what: str) -> Labels:
    """An item's `display_name` is preferred, since its `name` is then a code."""
    items: list[dict[str, str]] = []
    depth = 0
    for brace, key, value in _TOKEN.findall(text):
        depth += (brace == "{") - (brace == "}")
        if depth == 1 and brace == "{":
            items.append({})
        elif depth == 1 and key:  # deeper ones describe key points
            items[-1][key] = value
    if depth:
        raise ModelError(f"{what} is a label map (.pbtxt), but is cut off or has a brace too many")
    numbers, names = [], []
    for place, item in enumerate(items, 1):
        name = item.get("display_name") or item.get("name")
        if not name or "id" not in item:
            raise ModelError(f"{what} is a label map (.pbtxt), and its item {place} needs an id and a name")
        numbers.append(as_number(item["id"]))
        names.append(_unquoted(name, what))
    return in_order(numbers, names, what)


def _unquoted(name: str, what: str) -> str:
    """Escapes stand for bytes of UTF-8."""
    try:
        bare = name[1:-1] if name[0] in "'\"" else name
        return " ".join(bare.encode().decode("unicode_escape").encode("latin-1").decode().split())
    except UnicodeError:
        raise ModelError(f"{what} has a wrong escape in the name {name[:60]}") from None
