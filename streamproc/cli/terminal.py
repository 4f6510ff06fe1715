"""Logs and errors on stderr. Users' text is shown as text: no markup, and no control characters."""

import logging

from rich.console import Console
from rich.text import Text

from streamproc.models.litert.native_log import hide_greeting

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)

MOST_ROWS = 16  # of the live line, and of the summary

_STYLES = {logging.WARNING: "yellow", logging.ERROR: "bold red"}


def plain(value: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in str(value)), style)


def place(stream: str, region: str | None, several_streams: bool) -> str:
    """The prefix of a state, such as `garage/door: `. A lone stream's name is left out."""
    names = "/".join(filter(None, [stream if several_streams else None, region]))
    return f"{names}: " if names else ""


def say(message: object, level: int = logging.INFO) -> None:
    style = _STYLES.get(level)
    for line in str(message).splitlines():
        prefix = Text(f"{logging.getLevelName(level).lower()}: ", style) if style else Text()
        stderr.print(prefix + plain(line), soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), record.levelno)


def show_logs(verbose: bool) -> None:
    logger = logging.getLogger("streamproc")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    hide_greeting()
