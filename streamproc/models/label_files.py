"""Label files: lines, JSON, YAML and CSV."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from streamproc.errors import ArgumentError, ModelError
from streamproc.models.hub import download_address
from streamproc.models.labels import Labels, Numbered, decode, is_heading, read_bytes

_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0+)?")  # pandas and spreadsheets may write 3 as 3.0
_NUMBER_FIRST = re.compile(r"([0-9]{1,9})(?:\s*[:,;=|]\s*|[.)]?\s+(?:- )?)(\S.*)")
_NUMBER_LAST = re.compile(r"(.*[^\s:,;=|])[ ]?[ ]?[:,;=|\t]\s*([0-9]{1,9})")

# The keys and headings that labels are found under, the likeliest first, without spaces or underscores.
_NAME_KEYS = (
    *("id2label", "displayname", "names", "name", "classnames", "classname", "labelnames", "labelname"),
    *("labels", "label", "classes", "class", "categories", "category", "label2id", "classtoidx"),
)
_NUMBER_KEYS = ("index", "idx", "classindex", "id", "classid", "labelid", "number", "no", "#", "")

_OTHER_FILES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet, a document or a ZIP: save it as CSV or plain text",
    rb"\{\\rtf": "rich text: save it as plain text",
    rb"(?i)\s*<(?:\?xml|!doctype|html)": "XML or a web page: write one label a line",
    rb"\s*item\s*\{": "a detector's label map (.pbtxt): write one label a line",
}


def read_labels(labels: str | os.PathLike[str] | Iterable[str]) -> Labels:
    """The labels in a file, or those of a list exactly as they are."""
    if isinstance(labels, str | os.PathLike):
        path = download_address(labels) if isinstance(labels, str) and labels[:5] == "hf://" else Path(labels)
        try:
            return parse_labels(read_bytes(path.expanduser()), str(labels), path.suffix.lower())
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(
                f"cannot read the labels {labels}: {getattr(error, 'strerror', error)}"
            ) from None
    ordered = isinstance(labels, Iterable) and not isinstance(labels, set | frozenset | dict)
    names = tuple(labels) if ordered else (labels,)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"labels must be a path or a list of strings, not {labels!r:.60}")
    return tuple(map(str, names))


@lru_cache(maxsize=8)  # many classifiers share one file
def parse_labels(data: bytes, what: str, suffix: str = "") -> Labels:
    r"""Labels in the order of their classes. The form is told by the text, or else by the file's suffix.

    >>> parse_labels(b"1 big dog\r\n0:cat\r\n\r\n", "labels"), parse_labels(b'{"dog": 1, "cat": 0}', "labels")
    (('cat', 'big dog'), ('cat', 'dog'))
    """
    for pattern, other in _OTHER_FILES.items():
        if re.match(pattern, data):
            raise ModelError(f"{what} is {other}")
    text = decode(data, what)
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if not (written := [line for line in lines if line]):
        raise ModelError(f"{what} has no labels in it")
    if suffix in (".json", ".yaml", ".yml") or _looks_structured(written):
        document = _parse_document(text, what)
        if not isinstance(document, str):  # to YAML, plain lines are one long word
            return labels_in(document, what)
    labels = _from_table(text, written, what, suffix in (".csv", ".tsv")) or _by_number(written, what)
    return labels or tuple(map(_unquoted, lines))


def _looks_structured(lines: list[str]) -> bool:
    """A plain list may begin with a name in brackets, such as `[other]`."""
    first = lines[0]
    if closer := {"[": "]", "{": "}"}.get(first[0]):
        return closer not in first or first[-1] == "," or (len(lines) == 1 and first[-1] == closer)
    keyed = any(re.match(r"(names|labels|classes):\s*\[", line) for line in lines)
    items = [line for line in lines if not re.match(r"#|---|(names|labels|classes):$", line)]
    return keyed or (bool(items) and all(line.startswith("- ") for line in items))


def _parse_document(text: str, what: str) -> Any:
    """JSON, or else YAML, which also reads a list or a dictionary as Python prints it."""
    import yaml

    class Loader(yaml.BaseLoader):  # it leaves `no`, `on` and `007` as text
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return _unique([tuple(self.construct_object(each, True) for each in pair) for pair in node.value])

    def _unique(pairs: list[tuple[Any, ...]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in pairs:
            if not isinstance(key, str) or key in mapping:
                raise ModelError(f"{what} has the key {key!r:.60} twice, or a key that is not text")
            mapping[key] = value
        return mapping

    try:
        try:
            return json.loads(text, object_pairs_hook=_unique)
        except json.JSONDecodeError:
            return yaml.load(text.expandtabs(4), Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise ModelError(f"{what} looks like JSON or YAML, but has a mistake{where}") from None
    except (RecursionError, ValueError):
        raise ModelError(f"{what} is nested too deeply, or holds too long a number") from None


def labels_in(document: Any, what: str) -> Labels:
    """From a list of names, a mapping between numbers and names, or either of those under a usual key."""
    if isinstance(document, dict) and isinstance(inner := _field(document, _NAME_KEYS), list | dict):
        document = inner
    if isinstance(document, list) and document and all(isinstance(item, dict) for item in document):
        numbers = [_number(_field(item, _NUMBER_KEYS)) for item in document]
        names = [_name(item, what) for item in document]
        return tuple(names) if set(numbers) == {None} else _in_order(numbers, names, what)
    if isinstance(document, list) and document:
        if all(
            isinstance(item, list) and len(item) == 2 and _number(item[0]) is not None for item in document
        ):
            return _in_order(
                [_number(item[0]) for item in document], [_name(item, what) for item in document], what
            )
        return tuple(_name(item, what) for item in document)
    if isinstance(document, dict) and document:
        keys, values = [*map(_number, document)], [*map(_number, document.values())]
        if None not in values and (None in keys or set(keys) != set(range(len(keys))) or _are_ints(document)):
            return _in_order(values, [_name(key, what) for key in document], what)
        if None not in keys:
            return _in_order(keys, [_name(value, what) for value in document.values()], what)
    raise ModelError(
        f"{what} is JSON or YAML, but holds neither a list of labels nor a mapping between numbers and labels"
    )


def _are_ints(mapping: dict[Any, Any]) -> bool:
    """Keras writes classes that are named by digits as {"0": 0, "1": 1, "10": 2}."""
    return all(isinstance(key, str) and isinstance(value, int) for key, value in mapping.items())


def _key(heading: object) -> str:
    return re.sub(r"[\s_-]", "", str(heading)).lower()


def _field(mapping: dict[Any, Any], keys: Sequence[str]) -> Any:
    found = {_key(key): value for key, value in mapping.items()}
    return next((found[key] for key in keys if key in found), None)


def _number(value: object) -> int | None:
    match = _NUMBER.fullmatch(str(value).strip()) if isinstance(value, str | int | float) else None
    return int(match[1]) if match else None


def _name(value: Any, what: str) -> str:
    """Keras pairs each name with a WordNet id, as in ["n01440764", "tench"]."""
    if isinstance(value, dict):
        value = _field(value, _NAME_KEYS)
    elif isinstance(value, list) and len(value) == 2:
        value = value[1]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ModelError(f"{what} has {type(value).__name__} where the name of a label should be")
    return " ".join(str(value).split())


def _in_order(numbers: Sequence[int | None], names: Sequence[str], what: str) -> Labels:
    """The numbers run from 0, or from 1 as people count, and none is left out."""
    named, first = dict(zip(numbers, names, strict=True)), 0 if 0 in numbers or 1 not in numbers else 1
    for number in range(first, first + len(names)):
        if number not in named:
            raise ModelError(f"{what} has {len(names)} numbered labels, but none has the number {number}")
    return (tuple if first else Numbered)(named[number] for number in range(first, first + len(names)))


def _by_number(lines: list[str], what: str) -> Labels | None:
    """If every line starts with its number, or ends with it after a separator, they may come in any order."""
    while len(lines) > 1 and is_heading(lines[0]) and _NUMBER_FIRST.fullmatch(lines[-1]):
        lines = lines[1:]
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
    if first == 1 and sorted(numbers) != list(range(1, len(lines) + 1)):
        return None
    return _in_order(numbers, names, what)


def _unquoted(name: str) -> str:
    """Spreadsheets quote a cell that has a comma in it, even when they save plain text."""
    quoted = re.fullmatch(r'"((?:[^"]|"")+)"', name)
    return quoted[1].replace('""', '"').strip() if quoted else name


def _from_table(text: str, lines: list[str], what: str, is_csv: bool) -> Labels | None:
    """A .csv file, or any other that has headings for a column of numbers and a column of names."""
    if not is_csv and not any(re.search("[,;\t|]", line) for line in lines[:5]):
        return None
    try:
        rows = max((_rows(text, separator) for separator in "\t;,|"), key=_tidiness)
    except csv.Error as error:
        if not is_csv:
            return None
        raise ModelError(f"{what} is not a CSV file: {error}") from None
    for start, row in enumerate(rows[:10], 1):  # a title may stand above the headings
        columns = {_key(cell): index for index, cell in reversed(list(enumerate(row)))}
        name, number = _field(columns, _NAME_KEYS), _field(columns, _NUMBER_KEYS)
        if name is not None and rows[start:] and (is_csv or number is not None):
            return _from_columns(rows[start:], what, name)
    if not is_csv or not rows:
        return None
    if len(rows) == 1 and None in map(_number, rows[0][:1]):
        return tuple(filter(None, rows[0]))
    widths = {sum(map(bool, row)) for row in rows}
    if len(rows) > 2 and all(_number(row[0]) is not None for row in rows[1:]) and widths != {1}:
        rows = rows[_number(rows[0][0]) is None :]  # headings in another language
    elif len(widths) > 1:
        return None  # lines, some with commas in them
    return _from_columns(rows, what, None)


def _rows(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = [[" ".join(cell.split()) for cell in row] for row in reader]
    return [row for row in rows if any(row) and not row[0].startswith(("sep=", "# "))]


def _tidiness(rows: list[list[str]]) -> int:
    """The right separator splits the most rows."""
    return sum(len(row) > 1 for row in rows)


def _from_columns(rows: list[list[str]], what: str, named: int | None) -> Labels:
    """`named` is the column that a heading calls the names. The numbers are known by counting up."""
    width = max(*map(len, rows), (named or 0) + 1)
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(width)]
    filled = [column for column in columns if any(column)]
    words = [column for column in filled if None in map(_number, filter(None, column))]
    if named is not None and (columns[named] in words or not words):
        names = columns[named]
    elif len(words or filled) == 1:
        names = (words or filled)[0]
    else:
        raise ModelError(f"{what} has several columns: put the heading `name` above the one with the labels")
    numbers = [[*map(_number, column)] for column in filled if column is not names]
    numbers = [column for column in numbers if 0 in column or 1 in column]
    orders, failure = set(), None
    for column in numbers:
        try:
            orders.add(_in_order(column, names, what))
        except ModelError as error:
            failure = failure or error
    if len(orders) > 1:
        raise ModelError(f"{what} numbers its labels in two ways: keep one column of numbers")
    if failure and not orders:
        raise failure
    return orders.pop() if orders else tuple(names)
