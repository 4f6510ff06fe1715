"""One connection to an MQTT broker, from its start to its end."""

import secrets
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamproc.errors import SinkError

ONLINE, OFFLINE = b"online", b"offline"

_KEEPALIVE_SECONDS = 15  # the broker sends the will after half as long again in silence
_ECHO_SECONDS = 1.0  # for a message to come back, on top of twice the time that it took to send
_CREDENTIALS_REFUSED = ("Bad user name or password", "Not authorized")


@dataclass(frozen=True)
class Address:
    """Where a broker is, and how to be let in."""

    host: str
    port: int
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    def __str__(self) -> str:
        return f"the MQTT broker at {self.host}:{self.port}"


class Refused(SinkError):
    """The credentials or the certificate were refused, which waiting is unlikely to cure."""


def new_client_id() -> str:
    return f"streamproc{secrets.token_hex(6)}"


class Connection:
    """The constructor connects, or raises SinkError. If the connection breaks, `status` becomes `offline`."""

    def __init__(self, address: Address, id: str | None = None, status: str | None = None) -> None:
        self._address, self._changed = address, threading.Condition()
        self._answer: ReasonCode | None = None
        self._ended = False
        client = Client(CallbackAPIVersion.VERSION2, id or new_client_id(), reconnect_on_failure=False)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.max_inflight_messages_set(0)  # no limit, so that "offline" is on the wire before we leave
        if status:
            client.will_set(status, OFFLINE, qos=1, retain=True)
        if address.username is not None:
            client.username_pw_set(address.username, address.password)
        if address.tls:
            client.tls_set_context(address.tls)
        self._client = client
        self._connect()

    def subscribe(self, topic: str, take: Callable[[MQTTMessage], None]) -> None:
        self._client.message_callback_add(topic, lambda client, _, message: take(message))
        self._client.subscribe(topic)

    def publish(self, topic: str, payload: bytes, *, retain: bool) -> None:
        """Queue a message, and return at once."""
        self._client.publish(topic, payload, qos=1, retain=retain)

    def send(self, topic: str, payload: bytes, *, retain: bool, seconds: float | None = None) -> bool:
        """Publish a message. Returns whether the broker acknowledged it before the connection ended."""
        sent = self._client.publish(topic, payload, qos=1, retain=retain)
        give_up = None if seconds is None else time.monotonic() + seconds
        with suppress(RuntimeError, ValueError):  # the connection had ended already
            while not (sent.is_published() or self._ended or (give_up and time.monotonic() > give_up)):
                sent.wait_for_publish(0.05)
            return sent.is_published()
        return False

    def send_and_hear(self, topic: str, payload: bytes, *, retain: bool) -> bool:
        """Whether a subscriber gets the message too. A broker may acknowledge one that it drops."""
        heard, began = threading.Event(), time.monotonic()
        self.subscribe(topic, lambda each: heard.set() if each.payload == payload else None)
        sent = self.send(topic, payload, retain=retain)
        sent = sent and heard.wait(_ECHO_SECONDS + 2 * (time.monotonic() - began))
        self._client.unsubscribe(topic)
        self._client.message_callback_remove(topic)
        return sent

    def wait_until_ended(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ended)
        self._client.loop_stop()

    def close(self) -> None:
        """It returns at once, and the broker does not send the will."""
        self._client.disconnect()

    def _connect(self) -> None:
        address = self._address
        try:
            self._client.connect(address.host, address.port, _KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            raise Refused(
                f"{address} has a certificate that is not trusted: {error.verify_message}"
            ) from None
        except (OSError, UnicodeError) as error:
            raise SinkError(f"cannot reach {address}: {getattr(error, 'strerror', None) or error}") from None
        self._client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._answer is not None or self._ended)
        if self._answer is None:
            raise SinkError(f"{address} hung up without an answer: check the port, tls and cert")
        if str(self._answer) in _CREDENTIALS_REFUSED:
            if address.username is None:
                raise Refused(f"{address} wants a username and password")
            raise Refused(f"{address} refused the username or password")
        if self._answer.is_failure:
            raise SinkError(f"{address} refused the connection: {self._answer}")

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        with self._changed:
            self._answer = reason
            self._changed.notify_all()

    def _on_disconnect(self, client: Client, *_: Any) -> None:
        client.on_connect = client.on_disconnect = None  # they refer back to this, which would be a cycle
        with self._changed:
            self._ended = True
            self._changed.notify_all()
