"""Detects a label file's format, and reads those that have one label a line."""

import re
from functools import lru_cache
from itertools import dropwhile

from streamproc.errors import ModelError
from streamproc.models.labels import GapError, Labels, decode, is_heading
from streamproc.models.labels.maps import PBTXT_START, from_pbtxt, in_order, labels_in, parse_document
from streamproc.models.labels.tables import from_table

_NUMBER_FIRST = re.compile(r"([0-9]{1,9})(?:\s*[:,;=|]\s*|[.)]?\s+(?:- )?)(\S.*)")
_NUMBER_LAST = re.compile(r"(.*[^\s:,;=|])[ ]?[ ]?[:,;=|\t]\s*([0-9]{1,9})")

_OTHER_FILES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet, a document or a ZIP: save it as CSV or plain text",
    rb"\{\\rtf": "rich text: save it as plain text",
    rb"(?i)\s*<(?:\?xml|!doctype|html)": "XML or a web page: write one label a line",
}


@lru_cache(maxsize=8)  # many classifiers share one file
def parse_labels(data: bytes, what: str, suffix: str = "", gaps: bool = False) -> Labels:
    r"""Labels in the order of their classes. The form is told by the text, or else by the file's suffix.

    With `gaps`, a number that the file skips gets a blank label. Without it, that is an error.

    >>> parse_labels(b"1 big dog\r\n0:cat\r\n\r\n", "labels"), parse_labels(b'{"dog": 1, "cat": 0}', "labels")
    (('cat', 'big dog'), ('cat', 'dog'))
    """
    for pattern, other in _OTHER_FILES.items():
        if re.match(pattern, data):
            raise ModelError(f"{what} is {other}")
    # Text that was copied from a web page may bring no-break spaces, and the fence around a block of code.
    pasted = decode(data, what).replace("\xa0", " ").splitlines()
    text = "\n".join(line for line in pasted if not line.startswith("```"))
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if not (written := [line for line in lines if line]):
        raise ModelError(f"{what} has no labels in it")
    try:
        if PBTXT_START.match(text):
            return from_pbtxt(text, what)
        if suffix in (".json", ".yaml", ".yml") or _looks_structured(written):
            document = parse_document(text, what, suffix == ".json")
            if not isinstance(document, str):  # to YAML, plain lines are one long word
                return labels_in(document, what)
        table = from_table(text, written, what, suffix in (".csv", ".tsv"))
        return table or _by_number(written, what, gaps) or tuple(map(_unquoted, lines))
    except GapError as error:
        if gaps:
            return error.labels
        raise


def _looks_structured(lines: list[str]) -> bool:
    """Whether the text is JSON or YAML. A plain list may begin with a name in brackets, like `[other]`."""
    first = lines[0]
    if closer := {"[": "]", "{": "}"}.get(first[0]):
        return closer not in first or first[-1] == "," or (len(lines) == 1 and first[-1] == closer)
    keyed = any(re.match(r"(names|labels|classes):\s*\[", line) for line in lines)
    items = [line for line in lines if not re.match(r"#|---|(names|labels|classes):$", line)]
    return keyed or (bool(items) and all(line.startswith("- ") for line in items))


def _by_number(lines: list[str], what: str, gaps: bool) -> Labels | None:
    """If every line starts with its number, or ends with it after a separator, they may come in any order."""
    if _NUMBER_FIRST.fullmatch(lines[-1]):
        lines = list(dropwhile(is_heading, lines))
    pairs = [(int(m[1]), m[2]) for line in lines if (m := _NUMBER_FIRST.fullmatch(line))]
    if not pairs:
        pairs = [(int(m[2]), m[1]) for line in lines if (m := _NUMBER_LAST.fullmatch(line))]
        if len(pairs) < len(lines):
            return None
    numbers, names = [number for number, _ in pairs], [_unquoted(name) for _, name in pairs]
    first = min(numbers)
    # Names may themselves begin with a number: "5 euro" and "10 euro", or "1 star" and "2 star".
    if first not in (0, 1) or len(set(names)) == 1 < len(lines):
        return None
    if len(pairs) < len(lines):
        if first == 0 and len(pairs) > max(1, len(lines) // 2):
            odd = next(line for line in lines if not _NUMBER_FIRST.fullmatch(line))
            raise ModelError(f"{what} numbers its labels, but not the line {odd[:60]!r}")
        return None
    if first == 1 and not gaps and sorted(numbers) != list(range(1, len(lines) + 1)):
        return None
    return in_order(numbers, names, what)


def _unquoted(name: str) -> str:
    """Spreadsheets quote a cell that has a comma in it, even when they save plain text."""
    quoted = re.fullmatch(r'"((?:[^"]|"")+)"', name)
    return quoted[1].replace('""', '"').strip() if quoted else name
