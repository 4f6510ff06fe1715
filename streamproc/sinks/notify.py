"""A message with its picture, through Apprise: ntfy, Telegram, Slack, mail and the rest."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from string import Formatter
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from streamproc.alerts.message import Destination, Message, Undelivered
from streamproc.alerts.when import RetriedKeys
from streamproc.errors import ArgumentError, SinkError, suggest
from streamproc.events import Event
from streamproc.settings.values import typed
from streamproc.sinks.alerting import AlertSink
from streamproc.sinks.base import RunContext
from streamproc.text import OUTAGES, UNKNOWN, in_units

_FIELDS = [*(field.name for field in fields(Event)), "clock", "place", "summary"]
_LOGGERS = ("apprise", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.connection")
_thread = threading.local()


class _Template(Formatter):
    """A field that does not apply is empty, and a label cannot add a line."""

    def format_field(self, value: Any, format_spec: str) -> str:
        text = "" if value is None else format(value, format_spec)
        return "".join(" " if re.match(r"[\x00-\x1f]", character) else character for character in text)


def _template(text: str) -> str:
    for _, name, spec, _ in _Template().parse(text):
        if name is not None and name not in _FIELDS:
            hint = suggest(name, _FIELDS) or f" (expected one of {', '.join(_FIELDS)})"
            raise ValueError(f"an event has no field {{{name}}}{hint}")
        if spec and re.search(r"\d{4}|\{", spec):
            raise ValueError(f"the format of {{{name}}} is too wide")
    numbers: Any = dict.fromkeys(["score", "duration", "time", "timestamp"], 0.5) | {"track": 1, "frame": 1}
    words: Any = dict.fromkeys(
        ["kind", "stream", "source", "region", "state", "previous", "reason", "detected"], "a"
    )
    _Template().format(text, **_values(Event(**numbers, **words), 0.0))  # such as {state:.2f}
    return text


def _url(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("expected one Apprise URL, as text. For several, list `notify` several times")
    return value.strip()


class Notify(RetriedKeys):
    """A message to a phone, a chat or a mailbox. It needs the `notify` extra."""

    lone = "url"

    url: Annotated[str, typed(_url, str), Field(repr=False)]
    """An Apprise URL, such as ntfys://ntfy.example.com/topic."""
    title: Annotated[str, AfterValidator(_template)] = "{place}"
    message: Annotated[str, AfterValidator(_template)] = "{summary}"
    """Text in which {state}, {region}, {score:.0%} and so on stand for the event's fields."""


class NotifySink(AlertSink):
    keys = Notify

    def __init__(self, keys: Notify, run: RunContext) -> None:
        service = _Service(keys)
        super().__init__(service.name, keys, run, [service], keys.url)


class _Service(Destination):
    for_people = True

    def __init__(self, keys: Notify) -> None:
        try:
            import apprise
        except ImportError:
            raise SinkError("notify needs Apprise: pip install 'streamproc[notify]'") from None

        # With no deadline, it sends on our thread, not on one that the process would wait for at exit.
        asset = apprise.AppriseAsset(app_id="streamproc", async_mode=False, service_timeout=0)
        with _logs_withheld():
            service = apprise.Apprise.instantiate(keys.url, asset=asset)
        if service is None:
            raise ArgumentError(
                "Apprise cannot use notify's url: expected one such as ntfys://ntfy.example.com/topic "
                "(`apprise --details` lists them)"
            )
        self.name, self.address = f"notify {service.service_name}", keys.url
        self.takes_pictures = bool(service.attachment_support)
        self._keys, self._apprise = keys, apprise.Apprise(service, asset=asset)

    def send(self, message: Message) -> None:
        from apprise.attachment.memory import AttachMemory

        values, jpeg = _values(message.event, message.waited), message.picture
        if message.previous_name:
            values["previous"] = message.previous_name
        with _logs_withheld() as logs:
            sent = self._apprise.notify(
                title=_Template().format(self._keys.title, **values),
                body=_Template().format(self._keys.message, **values).strip() or values["summary"],
                body_format="text",  # so that a label stays text where the service takes HTML or Markdown
                attach=AttachMemory(jpeg, "picture.jpg", "image/jpeg") if jpeg else None,
            )
        if not sent:
            raise _failure(logs)


@contextmanager
def _logs_withheld() -> Iterator[list[str]]:
    """Apprise and urllib3 log addresses, which hold tokens. What they log on this thread comes here."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_withhold)
    _thread.logs = logs = list[str]()
    try:
        yield logs
    finally:
        del _thread.logs


def _withhold(record: logging.LogRecord) -> bool:
    if ours := hasattr(_thread, "logs"):
        _thread.logs.append(record.getMessage() if record.levelno >= logging.WARNING else "")
    return not ours


def _failure(logs: Iterable[str]) -> Undelivered:
    """Apprise gives the cause only in its logs, which are not safe to quote."""
    text = " ".join(logs)
    if status := re.search(r"error=(\d{3})\b", text):
        return Undelivered.answered(int(status[1]))
    if "connection" in text.lower():
        return Undelivered("the service cannot be reached")
    return Undelivered("the service did not take it (`apprise -vv -b test URL` says why)")


def _values(event: Event, lasted: float) -> dict[str, Any]:
    """`lasted` is the sink's `for`."""
    values = event.to_dict()
    if event.kind not in OUTAGES:
        values |= {key: values[key] or UNKNOWN for key in ("state", "previous", "display_name")}
        values["state"] = event.display_name or values["state"]
    place = "/".join(filter(None, [event.stream, event.region]))
    name, took = event.display_name or event.state or UNKNOWN, in_units(event.duration or 0.0)
    if event.track is not None and not event.state:
        name = event.detected or "something"
    verb, span = ("has been", f" for {in_units(lasted)}") if lasted else ("is", "")
    summaries = {
        "change": f"{place} {verb} {name}{span}",
        "enter": f"{name} {verb} in {place}{span}",
        "leave": f"{name} has left {place} after {took}",
        "offline": f"{place} {verb} offline{span}: {event.reason}",
        "online": f"{place} is back after {took}",
    }
    clock = f"{datetime.fromtimestamp(event.timestamp):%H:%M:%S}"
    return values | {"place": place, "summary": summaries.get(event.kind, place), "clock": clock}
