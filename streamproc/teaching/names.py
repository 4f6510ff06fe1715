"""Names for new classes and examples. A teach folder may be copied to Windows or macOS, so they suit both."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

from streamproc.disk import STAMP_PATTERN, stamp
from streamproc.errors import ArgumentError
from streamproc.names import is_one_line
from streamproc.sources.locations import is_hidden

MAX_LENGTH, MAX_BYTES = 80, 255  # of a class's name

_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?", re.IGNORECASE)
_CAPTURE = re.compile(rf"({STAMP_PATTERN})(-\d+)*")  # a number is added to a name that is taken


def class_name(typed: str, others: Iterable[str]) -> str:
    """The folder's name for a new class. `others` are the names that are taken.

    >>> class_name(" half open ", ["open"])
    'half open'
    """
    if len(typed) > MAX_BYTES or len(name := unicodedata.normalize("NFC", typed).strip()) > MAX_LENGTH:
        raise ArgumentError(f"a class's name may have at most {MAX_LENGTH} characters")
    if not is_one_line(name):
        raise ArgumentError("a class's name must be one line of text")
    if len(unicodedata.normalize("NFD", name).encode()) > MAX_BYTES:
        raise ArgumentError(f"that name is too long for a folder, which may have {MAX_BYTES} bytes")
    if not (key := _comparable(name)):
        raise ArgumentError("give the class a name")
    if found := re.search(r'[/\\<>:"|?*]', name):
        raise ArgumentError(f"a class is a folder, so its name cannot have {found[0]} in it")
    if name.startswith(".") or name.endswith("."):
        raise ArgumentError("a class is a folder, so its name cannot start or end with a dot")
    if is_hidden(name) or _WINDOWS_DEVICE.fullmatch(name):
        raise ArgumentError(f"{name!r} has a special meaning to some operating systems: choose another name")
    if key == "unknown":
        raise ArgumentError("unknown is the state of a picture that fits no class: choose another name")
    refuse_collision(name, others)
    return name


def refuse_collision(name: str, others: Iterable[str]) -> None:
    for other in others:
        if _comparable(other) == _comparable(name):
            raise ArgumentError(f"there is already a class called {other!r}")


def _comparable(name: str) -> str:
    """What is left of a name without its case, its Unicode form and its invisible characters."""
    visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    folded = unicodedata.normalize("NFKC", visible).casefold().upper().casefold()
    return unicodedata.normalize("NFKC", folded).strip()


def capture_stem(timestamp: float) -> str:
    """A captured picture is named after its time, which is how a run of captures is recognised.

    >>> capture_stem(86400.25)
    '19700102T000000.250Z'
    """
    return stamp(datetime.fromtimestamp(timestamp, UTC))


def capture_time(stem: str) -> float | None:
    """The Unix time in a captured picture's name.

    >>> capture_time("19700102T000000.250Z-2"), capture_time("morning")
    (86400.25, None)
    """
    try:
        return datetime.fromisoformat(found[1]).timestamp() if (found := _CAPTURE.fullmatch(stem)) else None
    except ValueError:  # digits that are no date
        return None


def upload_stem(name: str) -> str:
    """The stem that an uploaded file is stored under.

    >>> upload_stem("../IMG 0042.HEIC"), upload_stem("nul.png")
    ('upload-IMG_0042', 'upload-nul')
    """
    return "upload-" + re.sub(r"[^\w-]+", "_", name.rsplit(".", 1)[0]).strip("_")[:40]
