"""Where an alert from the page may go, and what the page may be told of that afterwards."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import Field

from streamproc.errors import ArgumentError
from streamproc.pipeline.home import Secret
from streamproc.settings.section import Section
from streamproc.settings.values import Port
from streamproc.sinks.webhook import Webhook
from streamproc.web.panel import checked_name
from streamproc.web.setup.forms import checked

# Apprise's services that run a program, or use this machine's desktop, log, printer, devices or files.
LOCAL_SERVICES = (
    "blink1", "cups", "dbus", "fcm", "glib", "gnome", "macosx", "syslog", "vapid", "windows",
)  # fmt: skip

_Text = Annotated[str, Field(max_length=2000)]


class NewDestination(Section):
    """What the page's form sends. A whole URL is one secret, so no part of it can be sent to another host."""

    kind: Literal["ntfy", "apprise", "webhook", "mqtt"]
    name: str
    address: _Text  # a URL, or a broker's host
    topic: _Text = ""  # ntfy's
    username: _Text = ""
    password: _Text = ""  # or ntfy's access token
    port: Port | None = None
    tls: bool = False

    def sink(self) -> tuple[str, dict[str, Any]]:
        """The kind of sink, and its keys."""
        keys: dict[str, Any] = {"name": checked_name(self.name, "destination")}
        address = self.address.strip()
        if self.kind == "mqtt":
            if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*(:[0-9a-fA-F.]*){2,}", address):
                raise ArgumentError("give the broker's name or address alone, such as homeassistant.local")
            keys |= {"host": address, "port": self.port and str(self.port), "tls": self.tls and "true"}
            keys |= {"username": self.username, "password": self.password and Secret(self.password, "MQTT")}
            return "mqtt", {key: value for key, value in keys.items() if value}
        if self.kind == "webhook":
            return "webhook", keys | {"url": Secret(checked(Webhook, address).url, "WEBHOOK")}
        url = self._ntfy_url() if self.kind == "ntfy" else address
        refuse_local_service(url)
        return "notify", keys | {"url": Secret(url, "NOTIFY")}

    def _ntfy_url(self) -> str:
        secure, host = _ntfy_server(self.address, self.topic)
        token = f"&token={quote(self.password.strip(), safe='')}" if self.password.strip() else ""
        # Without `mode`, Apprise may take the server's name for a topic at ntfy.sh.
        return f"{'ntfys' if secure else 'ntfy'}://{host}/{self.topic}?mode=private{token}"


def ntfy_links(address: str, topic: str) -> dict[str, str]:
    """The link that has ntfy's Android app subscribe, and that of the topic's web page.

    >>> ntfy_links("http://box:8090/", "abc")
    {'app': 'ntfy://box:8090/abc?secure=false', 'web': 'http://box:8090/abc'}
    """
    secure, host = _ntfy_server(address, topic)
    app, scheme = f"ntfy://{host}/{topic}", "https" if secure else "http"
    return {"app": app if secure else f"{app}?secure=false", "web": f"{scheme}://{host}/{topic}"}


def refuse_local_service(url: str) -> None:
    """Raise ArgumentError unless it is an Apprise URL that does nothing but reach a server."""
    from apprise import AppriseAttachment
    from apprise.plugins import N_MGR, url_to_dict

    from streamproc.sinks.notify import Notify, services_of
    from streamproc.sinks.notify_traffic import watched

    local = ArgumentError(
        "that URL would use this computer's own files or programs, so it can be set only in the file"
    )
    with watched():
        given = url_to_dict(checked(Notify, url).url) or {}
        if given and N_MGR[given["schema"]].__module__.split(".")[2] in LOCAL_SERVICES:
            raise local
        if any(key.startswith("pgp") for key in given.get("qsd", ())):
            raise local
        # A template's file is not opened until a message is sent.
        for service in services_of(url).values():
            if any(isinstance(value, AppriseAttachment) and value for value in vars(service).values()):
                raise local


def public_words(kind: str, keys: Any) -> tuple[str, str]:
    """The form that would replace a sink, and what it is. In most Apprise URLs, even the host is a secret."""
    if kind == "mqtt":
        return kind, f"MQTT at {keys.host}"
    if kind == "command":
        return kind, "a command"
    if kind == "webhook":
        return kind, f"a webhook at {urlsplit(keys.url).netloc.rpartition('@')[2]}"
    if server := re.fullmatch(r"ntfys?://([\w.:\[\]-]+)/[\w-]+\?mode=private.*", keys.url):
        return "ntfy", f"ntfy at {server[1]}"
    scheme = re.match(r"(\w{1,20})://", keys.url)
    return "apprise", f"a {scheme[1]}:// address" if scheme else "an Apprise URL"


def _ntfy_server(address: str, topic: str) -> tuple[bool, str]:
    """Whether it uses TLS, and its host and port."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", topic):
        raise ArgumentError("a topic has 1 to 64 letters, digits, hyphens and underscores")
    pattern = r"(?:(https?)://)?((?:[a-z0-9.-]{1,253}|\[[0-9a-f:]{2,45}\])(?::[0-9]{1,5})?)/?"
    if not (found := re.fullmatch(pattern, address.strip().lower())):
        raise ArgumentError("give the ntfy server's address alone, such as https://ntfy.sh")
    return found[1] != "http", found[2]
