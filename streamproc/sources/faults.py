"""The kinds of SourceError that a caller tells apart: to retry, or to give its own advice."""

from streamproc.errors import SourceError


class Lost(SourceError):
    """A temporary fault, which is retried even at the start."""


class ServerBusy(Lost):
    """The server answers, but says that it cannot serve us just now."""


class NoVideoThere(Lost):
    """The server answers, but has no video at that path."""


class LoginNeeded(SourceError):
    """The server asks for a login, and the address has none."""


class LoginWrong(SourceError):
    """The server has refused the user name or the password."""


class Untrusted(SourceError):
    """The server's certificate is refused. `fingerprint` is the setting that would accept it."""

    def __init__(self, message: str, why: str = "", fingerprint: str = "") -> None:
        super().__init__(message)
        self.why, self.fingerprint = why, fingerprint
