"""Names that users give: checking them, sorting them, and making them fit for a path or a topic."""

import hashlib
import re
import unicodedata
from pathlib import Path


def is_one_line(name: str) -> bool:
    """Whether it has no line break or other control character, and can be written as UTF-8."""
    return not any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in name)


def natural_key(path: Path) -> list[tuple[list[int | str], str]]:
    """A key that sorts numbers by their value, and ignores case.

    >>> [path.name for path in sorted(map(Path, ["a10.jpg", "A2.png", "a.png"]), key=natural_key)]
    ['a.png', 'A2.png', 'a10.jpg']
    """
    key = []
    for name in path.parts:
        stem = re.sub(r"\.[0-9]*[a-z][a-z0-9]*$", "", name.casefold())  # the .5 of a class "1.5" is no suffix
        parts = re.split(r"([0-9]+)", stem)  # text and numbers alternate, text first
        key.append(([int(part) if at % 2 else part for at, part in enumerate(parts)], name))
    return key


def slug(name: str, *, ascii: bool = False) -> str:
    """A name as one part of a path or a topic. One that had to change gets a digest, to stay distinct.

    >>> slug("garage"), slug("../front door")
    ('garage', 'front_door-0a3b56')
    """
    if name == plain(name, ascii=ascii):
        return name
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{plain(name, ascii=ascii).strip('_')}-{digest}".lstrip("-")


def plain(name: str, *, ascii: bool = False) -> str:
    """At most 60 bytes of a name, with `_` for whatever is not a letter, a digit or a hyphen."""
    word = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII if ascii else 0)
    return word.encode()[:60].decode(errors="ignore") or "_"
