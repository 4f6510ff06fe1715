"""From the fields of the camera form to a source that has given a picture."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from streamproc.config.schema import SourceKeys
from streamproc.errors import ArgumentError, ConfigError
from streamproc.pipeline.home import Home
from streamproc.pipeline.trying_sources import NoPicture, Sample, sample
from streamproc.sources import list_cameras
from streamproc.sources.addresses import checked_url, url_scheme
from streamproc.sources.makes import (
    MAKES,
    MOST_CHANNELS,
    SCHEMES,
    Make,
    login_of,
    origin,
    recognised,
    small_size,
    with_login,
)

_LONGEST_FIELD = 2048
_AS_A_CAMERA = {"loop": True, "realtime": True}  # these make a file or a snapshot play without end

Source = dict[str, Any]  # the keys under `source`, with any secret in the clear


class Form(NamedTuple):
    """Which of the fields count depends on `kind`: a make, "address", "local", "file" or "demo"."""

    kind: str
    host: str = ""
    channel: str = ""
    address: str = ""
    substream: str = ""
    user: str = ""
    password: str = ""
    fingerprint: str = ""  # of a certificate that the person has chosen to trust
    device: str = ""
    file: str = ""


class Found(NamedTuple):
    source: Source
    sample: Sample
    note: str | None = None


def local_cameras() -> list[dict[str, Any]]:
    return [
        {"device": each.stable_path or str(each.index), "name": each.name or each.path, "path": each.path}
        for each in list_cameras()
    ]


def form_of(stored: Source) -> dict[str, Any]:
    """The fields that may be shown for a camera's source. Of an address, that is no path and no password."""
    uri = str(stored["uri"])
    if uri == "demo":
        return {"kind": "demo"}
    if url_scheme(uri) not in SCHEMES:
        if uri.isdigit() or uri.startswith("/dev/"):
            return {"kind": "local", "device": uri}
        return {"kind": "file", "file": uri} if uri.startswith("uploads/") else {"kind": "other"}
    try:
        url = checked_url(uri)
    except ConfigError:
        return {"kind": "other"}
    (user, password), host = login_of(url), urlsplit(url).netloc.rpartition("@")[2]
    kind, channel = recognised(url) or ("address", 1)
    fields = {"kind": kind, "host": host, "channel": str(channel), "scheme": url_scheme(url)}
    return fields | {"user": user if password else "", "has_password": bool(password)}  # a lone user is a key


class Finder:
    """Tries one form. `stored` is the source of the camera that is being changed, if the page stored it."""

    def __init__(self, home: Home, form: Form, stored: Source, kept: Mapping[str, Any]) -> None:
        if any(len(text) > _LONGEST_FIELD or not text.isprintable() for text in form):
            raise ArgumentError(f"a field may have {_LONGEST_FIELD} characters, on one line")
        self._home, self._form, self._stored, self._kept = home, form, stored, kept

    def find(self) -> Found:
        form = self._form
        if form.kind in MAKES:
            return self._by_make(MAKES[form.kind])
        if form.kind == "address":
            return self._by_address()
        source: Source = {"uri": "demo"}
        if form.kind == "file":
            source = {"uri": self._home.uploads.named(form.file)} | _AS_A_CAMERA
        elif form.kind == "local" and form.device in [each["device"] for each in local_cameras()]:
            source = {"uri": form.device}
        elif form.kind != "demo":
            raise ArgumentError(
                "that camera is not plugged in" if form.kind == "local" else "choose a kind of camera"
            )
        return Found(source, self._sample(source))

    def _by_make(self, make: Make) -> Found:
        host, typed = self._form.host, self._form.channel.strip() or "1"
        if not (typed.isdecimal() and 1 <= (channel := int(typed)) <= MOST_CHANNELS):
            raise ArgumentError(f"the channel is a number from 1 to {MOST_CHANNELS}")
        for main, sub in make.paths:
            try:
                found = self._at(make.address(host, main, channel))
            except NoPicture as error:
                if error.cause != "path":
                    raise
                continue
            small = small_size(found.sample.size)
            if not sub or ("{small}" in sub and not small):
                return found
            return self._with_substream(
                found, make.address(host, sub, channel, small or ""), is_asked_for=False
            )
        chosen = "the make and the channel" if make.has_channels else "the make"
        advice = f"Check {chosen}, or paste the stream's whole address."
        raise NoPicture("path", f"The camera answers, but not as {make.title} cameras do. {advice}")

    def _by_address(self) -> Found:
        """An empty address stands for the stored one, which the page is never shown."""
        is_kept = not self._form.address.strip() and bool(self._stored)
        if is_kept and self._form.fingerprint not in ("", self._stored.get("fingerprint")):
            raise ArgumentError("the certificate is a new one, so paste the address again")
        found = self._at(_checked(self._stored["uri"] if is_kept else self._form.address))
        if sub := self._form.substream.strip():
            return self._with_substream(found, _checked(sub), is_asked_for=True)
        if is_kept and (sub := self._stored.get("substream") or ""):
            return self._with_substream(found, _checked(sub), is_asked_for=False)
        return found

    def _at(self, url: str) -> Found:
        source: Source = {"uri": self._logged_in(url)}
        if pin := self._pin_for(url):
            source["fingerprint"] = pin
        taken = self._sample(source)
        return Found(source if taken.live else source | _AS_A_CAMERA, taken)

    def _with_substream(self, found: Found, url: str, *, is_asked_for: bool) -> Found:
        """A make's substream is used only if it works, and is smaller."""
        if not is_asked_for and found.sample.size[0] <= 640:
            return found
        if "@" not in urlsplit(url).netloc and origin(url) == origin(found.source["uri"]):
            url = with_login(url, *login_of(found.source["uri"]))
        else:
            url = self._logged_in(url)
        try:
            pin = {"fingerprint": pin} if (pin := found.source.get("fingerprint")) else {}
            small = self._sample({"uri": url} | pin)
            if small.size[0] >= found.sample.size[0] or not (small.live and found.sample.live):
                raise NoPicture("other", "It is not a smaller live stream.")
        except NoPicture as error:
            if is_asked_for:
                raise NoPicture(
                    "other", f"The main stream works, but the substream does not. {error}"
                ) from None
            return found._replace(
                note="Its substream cannot be used, so watching it takes more of this computer's time."
            )
        return Found(found.source | {"substream": url}, found.sample)

    def _logged_in(self, url: str) -> str:
        """A stored password goes only where it went before: the same scheme, host, port and certificate."""
        form, user = self._form, self._form.user.strip()
        stored = [_checked(each) for key in ("uri", "substream") if (each := self._stored.get(key))]
        is_new_pin = form.fingerprint not in ("", self._stored.get("fingerprint"))
        if form.password:
            return with_login(url, user or login_of(url)[0], form.password)
        if "@" in urlsplit(url).netloc and url not in stored:  # it was pasted with its login
            return url
        if not (password := login_of(stored[0])[1] if stored else ""):
            return url
        if origin(url) not in map(origin, stored) or is_new_pin:
            if user or url in stored:
                raise ArgumentError(
                    "enter the password again: a saved one goes only to the camera that it was for"
                )
            return url
        return with_login(url, user, password) if user and origin(url) == origin(stored[0]) else url

    def _pin_for(self, url: str) -> str | None:
        is_same = bool(self._stored) and origin(url) == origin(_checked(self._stored["uri"]))
        return self._form.fingerprint or (self._stored.get("fingerprint") if is_same else None)

    def _sample(self, source: Source) -> Sample:
        keys = SourceKeys.model_validate({**self._kept, **source, "decode": "all"}, context=self._home.folder)
        return sample(keys.options())


def _checked(address: str) -> str:
    if url_scheme(address) not in SCHEMES:
        raise ArgumentError(
            f"the address must start with one of {', '.join(f'{each}://' for each in SCHEMES)}"
        )
    return checked_url(address)
