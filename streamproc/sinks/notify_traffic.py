"""Why Apprise failed, as its requests show.

Apprise's results say only whether a service failed, and its logs lack headers and hold secrets. Its services
call `requests` and `smtplib` directly, with no session or hook that a caller could supply. So importing this
module wraps a few methods of those libraries. On any thread that is not being `watched`, they are unchanged.
"""

import functools
import logging
import smtplib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import requests
import urllib3

from streamproc.alerts.failures import answered, broken
from streamproc.alerts.message import Outcome, Undelivered

_LOGGERS = ("apprise", "urllib3", "oauthlib", "requests_oauthlib")  # they log addresses and headers
_NTFY_REFUSALS = {  # of an attachment, by the `code` in ntfy's answer
    40014: "the ntfy server takes no attachments until it has an attachment-cache-dir and a base-url",
    40015: "the ntfy server would delete the attachment before the delayed message is due",
    41301: "the attachment is over a limit of the ntfy server",
    42905: "the ntfy server's daily bandwidth for attachments is used up",
}
# Of several failures in one attempt, the one whose outcome comes last here decides.
_WEIGHT = (Outcome.REFUSED, Outcome.TOO_LARGE, Outcome.NOT_TAKEN, Outcome.UNCERTAIN)
_thread = threading.local()


@dataclass
class Traffic:
    """What the requests of one attempt came to."""

    failures: list[Undelivered] = field(default_factory=list)
    status: int = 0  # of the last HTTP answer
    sent: bool = False  # whether the latest request has gone out
    refused_copies: bool = False  # whether a mail was taken for only some of its recipients

    def failure(self, had_picture: bool) -> Undelivered:
        """Why the attempt failed, given that Apprise says that it did."""
        if not self.failures:  # the error is in a 2xx answer's body, or the service uses another protocol
            cause = "the service did not confirm it (`apprise -vv -b test URL` says why)"
            return Undelivered(cause, Outcome.UNCERTAIN if self.sent else Outcome.NOT_TAKEN)
        failure = max(reversed(self.failures), key=lambda each: _WEIGHT.index(each.outcome))
        if had_picture and failure.outcome is Outcome.REFUSED and self.status in (400, 415):
            return Undelivered(str(failure), Outcome.TOO_LARGE)  # many services refuse a picture like this
        return failure


@contextmanager
def watched() -> Iterator[Traffic]:
    """Note this thread's requests, and withhold what Apprise and its libraries log on it."""
    for name, logger in list(logging.root.manager.loggerDict.items()):
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _LOGGERS:
            logger.addFilter(_is_unwatched)
    _thread.traffic = traffic = Traffic()
    try:
        yield traffic
    finally:
        del _thread.traffic


def _is_unwatched(_: logging.LogRecord) -> bool:
    return not hasattr(_thread, "traffic")


def _request(traffic: Traffic, call: Callable[[], requests.Response]) -> requests.Response:
    traffic.sent = False
    try:
        response = call()
    except requests.RequestException as error:
        traffic.failures.append(broken(error, traffic.sent))
        raise
    traffic.status = response.status_code
    if response.status_code >= 300:
        traffic.failures.append(failure := _answer(response))
        if response.status_code == 429 and failure.outcome is Outcome.NOT_TAKEN:
            raise requests.ConnectionError("the outbox does the waiting")  # some services would sleep
    return response


def _answer(response: requests.Response) -> Undelivered:
    with suppress(ValueError, LookupError, TypeError):
        return Undelivered(_NTFY_REFUSALS[response.json()["code"]], Outcome.TOO_LARGE)
    return answered(response.status_code, response.headers.get("Retry-After"))


def _mail_step(traffic: Traffic, call: Callable[[], Any]) -> Any:
    traffic.sent = False
    try:
        result = call()
    except OSError as error:  # smtplib's own errors are among these
        traffic.failures.append(_mail_failure(error, traffic.sent))
        raise
    traffic.refused_copies |= isinstance(result, dict) and bool(result)  # `sendmail` returns the refused
    return result


def _mail_failure(error: OSError, sent: bool) -> Undelivered:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code, what = min(code for code, _ in error.recipients.values()), "the recipient"
    elif isinstance(error, smtplib.SMTPResponseException):
        parts = {
            smtplib.SMTPAuthenticationError: "the user name or password",
            smtplib.SMTPSenderRefused: "the sender",
            smtplib.SMTPDataError: "the message",
        }
        code, what = error.smtp_code, parts.get(type(error), "the connection")
    elif type(error) in (smtplib.SMTPNotSupportedError, smtplib.SMTPException):
        return Undelivered(
            "the mail server lacks the encryption or login that the url asks for", Outcome.REFUSED
        )
    else:
        return broken(error, sent)
    if code == 552:
        return Undelivered("the mail server has no room for a message of this size (552)", Outcome.TOO_LARGE)
    if code == 530:
        return Undelivered("the mail server asks for a login or for encryption (530)", Outcome.REFUSED)
    if code < 500:
        return Undelivered(f"the mail server cannot take {what} just now ({code})")
    return Undelivered(f"the mail server refused {what} ({code})", Outcome.REFUSED)


def _past_recall(traffic: Traffic, call: Callable[[], Any]) -> Any:
    traffic.sent = True
    return call()


def _wrap(owner: type, name: str, watcher: Callable[[Traffic, Callable[[], Any]], Any]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        call = functools.partial(method, *arguments, **options)
        return watcher(_thread.traffic, call) if hasattr(_thread, "traffic") else call()

    setattr(owner, name, wrapper)


_wrap(requests.Session, "request", _request)
_wrap(urllib3.connection.HTTPConnection, "getresponse", _past_recall)
_wrap(smtplib.SMTP, "data", _past_recall)
for _name in ("__init__", "starttls", "login", "sendmail"):
    _wrap(smtplib.SMTP, _name, _mail_step)
