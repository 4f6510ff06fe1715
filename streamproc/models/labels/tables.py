"""Labels in CSV, as scripts and spreadsheets save it."""

import csv
import io
import re

from streamproc.errors import ModelError
from streamproc.models.labels import Labels
from streamproc.models.labels.maps import NAME_KEYS, NUMBER_KEYS, as_number, field, in_order, plain_key


def from_table(text: str, lines: list[str], what: str, is_csv: bool) -> Labels | None:
    """Read a .csv file, or any other that has headings for a column of numbers and a column of names."""
    if not is_csv and not any(re.search("[,;\t|]", line) for line in lines[:5]):
        return None
    try:
        readings = [_rows(text, separator) for separator in "\t;,|"]
    except csv.Error as error:
        if not is_csv:
            return None
        raise ModelError(f"{what} is not a CSV file: {error}") from None
    rows = max(readings, key=lambda rows: sum(len(row) > 1 for row in rows))  # the right one splits the most
    for start, row in enumerate(rows[:10], 1):  # a title may stand above the headings
        columns = {plain_key(cell): index for index, cell in reversed(list(enumerate(row)))}
        name, number = field(columns, NAME_KEYS), field(columns, NUMBER_KEYS)
        if name is not None and number is not None and len(rows) == start:
            raise ModelError(f"{what} has headings, but no labels under them")
        if name is not None and rows[start:] and (is_csv or number is not None):
            return _from_columns(rows[start:], what, name, number)
    if not is_csv or not rows:
        return None
    if len(rows) == 1 and None in map(as_number, rows[0][:1]):
        return tuple(filter(None, rows[0]))
    widths = {sum(map(bool, row)) for row in rows}
    if len(rows) > 2 and all(as_number(row[0]) is not None for row in rows[1:]) and widths != {1}:
        rows = rows[as_number(rows[0][0]) is None :]  # headings in another language
    elif len(widths) > 1:
        return None  # lines, some with commas in them
    return _from_columns(rows, what, None, None)


def _rows(text: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = [[" ".join(cell.split()) for cell in row] for row in reader]
    return [row for row in rows if any(row) and not row[0].startswith(("sep=", "# "))]


def _mostly_numbers(column: list[str]) -> bool:
    """Whether it is a column of numbers. A majority is enough, so that one mistyped number gets an error."""
    return 2 * sum(as_number(cell) is not None for cell in column) > sum(map(bool, column))


def _from_columns(rows: list[list[str]], what: str, named: int | None, numbered: int | None) -> Labels:
    """`named` and `numbered` are the columns whose headings say that they hold the names and the numbers."""
    width = max(*map(len, rows), (named or 0) + 1, (numbered or 0) + 1)
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(width)]
    filled = [column for column in columns if any(column)]
    words = [column for column in filled if not _mostly_numbers(column)]
    if named is not None and columns[named] not in filled:
        raise ModelError(f"{what} has no labels under their heading")
    if named is not None and (columns[named] in words or not words):
        names = columns[named]
    elif len(words or filled) == 1:
        names = (words or filled)[0]
    else:
        raise ModelError(f"{what} has several columns: put the heading `name` above the one with the labels")
    orders, failure = set(), None
    for index, column in enumerate(columns):
        if column is not names and column in filled and column not in words:
            try:
                orders.add(in_order([*map(as_number, column)], names, what))
            except ModelError as error:
                if named is None or index in (named, numbered):  # under another heading it may be a count
                    failure = error
    if len(orders) > 1:
        raise ModelError(f"{what} numbers its labels in two ways: keep one column of numbers")
    if failure and not orders:
        raise failure
    return orders.pop() if orders else tuple(names)
