"""Times of day and days of the week, in local time."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from streamproc.errors import suggest

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60

Hours = tuple[int, int]  # the first minute of the day that is inside, and the first that is not


def parse_hours(value: Any) -> Hours:
    """
    >>> parse_hours("22:00-6:30"), parse_hours("08:00 – 24:00")
    ((1320, 390), (480, 1440))
    """
    found = re.fullmatch(r"(\d\d?):([0-5]\d) *(?:[-–—]|to) *(\d\d?):([0-5]\d)", str(value).strip(), re.ASCII)
    start, end = (60 * int(found[n]) + int(found[n + 1]) for n in (1, 3)) if found else (-1, -1)
    if not (0 <= start < _DAY_MINUTES and end <= _DAY_MINUTES):
        raise ValueError(f'expected two times of the 24-hour clock, such as "22:00-06:00", not {value!r}')
    if start == end:
        raise ValueError("it begins and ends at the same time, so it never holds. For all day, leave it out")
    return start, end


def parse_day(value: Any) -> int:
    """Monday is 0.

    >>> parse_day("Sat"), parse_day("tuesday")
    (5, 1)
    """
    word = str(value).strip().lower()
    for number, day in enumerate(DAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise ValueError(f"expected a day, such as mon or sat, not {value!r}{suggest(word, DAYS)}")


def is_within(timestamp: float, hours: Hours | None, days: Collection[int] | None) -> bool:
    """Hours that run past midnight belong to the day on which they began."""
    local = datetime.fromtimestamp(timestamp)
    # When daylight saving repeats an hour, the clock is taken to stand still, so no hours begin twice.
    minute = 60 * local.hour + (59 if local.fold else local.minute)
    start, end = hours or (0, _DAY_MINUTES)
    inside = start <= minute < end if start < end else not end <= minute < start
    return inside and (days is None or (local.weekday() - (minute < start)) % 7 in days)
