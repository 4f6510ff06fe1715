"""Checks a URL as people type it, and hides its secrets wherever it is shown.

Any part of a path or query may be a key, so only the scheme, host and port are shown. A tag stands for
the rest, and tells a recorder's cameras apart. It is a keyed hash: a plain one would give away a short pin
to anyone who tried them all.
"""

import hmac
import re
import secrets
import string
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from streamproc.disk import make_private_folder
from streamproc.errors import ConfigError, suggest
from streamproc.host import state_folder

_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "tcp", "udp")
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_PLAIN = string.punctuation.replace("[", "").replace("]", "")
_HOST = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::([0-9]{1,5}))?")
_SHOWN = re.compile(rf"[a-z0-9+.-]+://(?:{_HOST.pattern}/)?~[0-9a-f]{{10}}")
# A URL may have been typed with spaces, so it goes on to the next word that has a part of one in it.
_URL = r"[a-z][a-z0-9+.-]{1,15}://CHAR*(?:(?<!:)(?: +[\w.-]+){0,5} +(?!CHAR*://)CHAR*[/?&=@]CHAR*)*"
_IN_JSON, _IN_PROSE = _URL.replace("CHAR", r'(?:\\.|[^\s"\\])'), _URL.replace("CHAR", r"\S")
_URL_IN_TEXT = re.compile(rf'{_IN_JSON}(?=[^"]*"(?:[,\]}}]|$))|{_IN_PROSE}', re.IGNORECASE)

_urls: dict[str, str] = {}  # by the form in which each is shown
_shared_key = b""


def url_scheme(uri: int | str | Path) -> str | None:
    """The scheme in lower case, if `uri` is a URL."""
    match = _SCHEME.match(uri) if isinstance(uri, str) else None
    return match[1].lower() if match else None


def checked_url(uri: str) -> str:
    """The URL for FFmpeg, with any / ? or # in its password escaped where that is unambiguous."""
    scheme, rest = str(url_scheme(uri)), uri.partition("://")[2].strip()
    if scheme not in _SCHEMES:
        raise ConfigError(
            f"a URL must start with one of {', '.join(_SCHEMES)}, not {scheme!r}{suggest(scheme, _SCHEMES)}"
        )
    if not rest.isprintable():  # a parser's own error would quote the URL
        raise ConfigError("the URL has a character that cannot be printed: write its bytes as %XX")
    authority = _authority(rest)
    if "@" in rest[len(authority) :] and not _HOST.fullmatch(authority):
        if "@" in authority:
            raise ConfigError(
                "cannot tell where the password in the URL ends: "
                "in a password or a path, write @ as %40, / as %2F, ? as %3F and # as %23"
            )
        login, _, place = rest.rpartition("@")
        rest = f"{quote(login, safe=':%')}@{place}"
    login, _, place = _authority(rest).rpartition("@")
    if not (host := _HOST.fullmatch(place)) or int(host[1] or 0) > 65535:
        raise ConfigError(f"the {scheme} URL has no valid host and port")
    # Brackets or spaces in a login would make a URL parser fail, with an error that quotes the login.
    return f"{scheme}://{quote(login, safe=_PLAIN)}{rest[len(login) :]}"


def _authority(after_scheme: str) -> str:
    return re.split("[/?#]", after_scheme)[0]


def shown_url(url: str) -> str:
    """The URL's scheme, host and port, and a tag for its path and query, as in rtsp://cam:554/~3fa9c2d107."""
    scheme, rest = url_scheme(url), url.partition("://")[2].strip()
    authority = _authority(rest)
    if "@" not in rest[len(authority) :] or (rest.count("@") == 1 and not _HOST.fullmatch(authority)):
        rest = rest.rpartition("@")[2]
        host = _authority(rest)
    else:  # that @ is in the path, or ends a password whose beginning looks like a port
        host = "" if ":" in authority or "@" in authority else authority
    if not (_HOST.fullmatch(host) and rest in (host, f"{host}/")):
        tag = hmac.digest(tag_key(), rest.encode(errors="backslashreplace"), "sha256")[:5].hex()
        rest = f"{host}/~{tag}" if _HOST.fullmatch(host) else f"~{tag}"
    _urls.setdefault(shown := f"{scheme}://{rest}", url)
    return shown


def url_behind(shown: str) -> str | None:
    """The full URL that this process has shown in this form. The result must not leave the process."""
    return _urls.get(shown)


def without_secrets(text: str) -> str:
    """`text`, with every URL in it as it may be shown. Doing it twice changes nothing more.

    >>> without_secrets("cannot read rtsp://admin:secret@cam:554: Input/output error")
    'cannot read rtsp://cam:554: Input/output error'
    """

    def replace(found: re.Match[str]) -> str:
        url = found[0].rstrip(".,:;)'")
        return found[0] if _SHOWN.fullmatch(url) else shown_url(url) + found[0][len(url) :]

    return _URL_IN_TEXT.sub(replace, text)


def tag_key() -> bytes:
    """The secret behind the tags."""
    return _shared_key or _stored_key(state_folder())


def use_tag_key(key: bytes) -> None:
    """Show URLs as the process with this key does, which may be on another machine."""
    global _shared_key
    _shared_key = key


@cache
def _stored_key(folder: Path) -> bytes:
    """Where no key can be stored, the machine's identifier keeps the tags the same."""
    file = folder / "address-key-1"
    with suppress(OSError):
        if not file.exists():
            make_private_folder(folder)
            with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as new:  # only its owner can read it
                new.write(secrets.token_bytes(32))
                file.hardlink_to(new.name)  # of two processes that start together, the first wins
    for each in (file, Path("/etc/machine-id")):
        with suppress(OSError):
            if len(key := each.read_bytes()) >= 32:
                return key
    return secrets.token_bytes(32)
