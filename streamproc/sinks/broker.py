"""A connection to an MQTT broker that reconnects, and then publishes its retained messages again."""

import logging
import secrets
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streamproc.errors import SinkError

log = logging.getLogger(__name__)

ONLINE, OFFLINE = b"online", b"offline"

_KEEPALIVE_SECONDS = 15  # the broker sends the will after half as long again in silence
_FIRST_ANSWER_SECONDS = 3.0
_RETRY_SECONDS = (0.25, 4.0)  # doubling from the first to the second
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


class Broker:
    """`status` is the topic that says whether this process is alive.

    Each attempt has a new client, so nothing queues up during an outage and no stale state is replayed.
    """

    def __init__(self, address: Address, status: str) -> None:
        self._address, self._status = address, status
        self._id = f"streamproc{secrets.token_hex(6)}"
        self._retained: dict[str, bytes] = {}
        self._client: Client | None = None  # while connected
        self._lock = threading.Lock()  # over those two
        self.trouble: str | None = None  # why it is not connected
        self._refusal: str | None = None  # trouble that waiting is unlikely to cure
        self._started = False
        self._answered, self._ended, self._closing = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def start(self) -> None:
        """Begin connecting. Raises SinkError for refused credentials or an untrusted certificate."""
        self._thread.start()
        self._answered.wait(_FIRST_ANSWER_SECONDS)
        if self._refusal:
            raise SinkError(self._refusal)
        self._started = True

    def retain(self, topic: str, payload: bytes, quietly: bool = False) -> None:
        """Publish now, if connected and the payload is new, and after every reconnection.

        `quietly` only keeps it for the next reconnection.
        """
        with self._lock:
            before, self._retained[topic] = self._retained.get(topic), payload
            if self._client and payload != before and not quietly:
                self._client.publish(topic, payload, qos=1, retain=True)

    def send(self, topic: str, payload: bytes) -> bool:
        """Publish a message that is not retained. Returns whether the broker has acknowledged it."""
        with self._lock:
            sent = self._client.publish(topic, payload, qos=1) if self._client else None
        with suppress(RuntimeError, ValueError):  # the connection has just broken
            if sent:
                sent.wait_for_publish(_FIRST_ANSWER_SECONDS)
                return sent.is_published()
        return False

    def forget(self, topic: str) -> None:
        """Have the broker drop a retained message, which an empty one does: now, or on reconnection."""
        self.retain(topic, b"")
        with self._lock:
            if self._client:
                del self._retained[topic]

    def close(self) -> None:
        self._closing.set()
        with self._lock:
            client, self._client = self._client, None
        if client:
            if self._retained:
                with suppress(RuntimeError):  # the connection has just broken, so the will says it instead
                    client.publish(self._status, OFFLINE, qos=1, retain=True).wait_for_publish(0.3)
            client.disconnect()
            self._thread.join(0.2)

    def _keep_connected(self) -> None:
        self._delay = _RETRY_SECONDS[0]
        while not self._closing.is_set():
            self._attempt()
            self._closing.wait(self._delay)
            self._delay = min(2 * self._delay, _RETRY_SECONDS[1])

    def _attempt(self) -> None:
        """Connect, and return once the connection has failed or ended."""
        address = self._address
        client = Client(CallbackAPIVersion.VERSION2, self._id, reconnect_on_failure=False)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_message = self._on_status
        client.max_inflight_messages_set(0)  # no limit, so that "offline" is on the wire before we leave
        client.will_set(self._status, OFFLINE, qos=1, retain=True)
        if address.username is not None:
            client.username_pw_set(address.username, address.password)
        if address.tls:
            client.tls_set_context(address.tls)
        self._ended.clear()
        if self._started:  # until then, `start` has yet to read it
            self._refusal = None
        try:
            client.connect(address.host, address.port, _KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            self._report(f"{address} has a certificate that is not trusted: {error.verify_message}", True)
        except (OSError, UnicodeError) as error:
            self._report(f"cannot reach {address}: {getattr(error, 'strerror', None) or error}")
        else:
            client.loop_start()
            self._ended.wait()
            client.loop_stop()

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            if str(reason) not in _CREDENTIALS_REFUSED:
                self._report(f"{self._address} refused the connection: {reason}")
            elif self._address.username is None:
                self._report(f"{self._address} wants a username and password", True)
            else:
                self._report(f"{self._address} refused the username or password", True)
            return
        with self._lock:
            if self._closing.is_set():
                client.disconnect()
                return
            self._client = client
            client.subscribe(self._status)
            for topic, payload in self._retained.items():
                client.publish(topic, payload, qos=1, retain=True)
        log.info("Connected to %s", self._address)
        self.trouble, self._delay = None, _RETRY_SECONDS[0]
        self._answered.set()

    def _on_status(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Publish `online` again if an earlier process's last will arrives late, as after a power cut."""
        with self._lock:
            if self._client and message.payload == OFFLINE and self._retained.get(self._status) == ONLINE:
                client.publish(self._status, ONLINE, qos=1, retain=True)

    def _on_disconnect(self, *_: Any) -> None:
        with self._lock:
            connected, self._client = self._client, None
        if connected:
            self._report(f"lost {self._address}")
        elif not self._refusal:
            self._report(f"{self._address} hung up without an answer: check the port, tls and cert")
        self._ended.set()

    def _report(self, trouble: str, refusal: bool = False) -> None:
        raised_instead = refusal and not self._started
        if trouble != self.trouble and not raised_instead and not self._closing.is_set():
            log.warning("%s; trying again", trouble[0].upper() + trouble[1:])
            self.trouble = trouble
        if refusal:
            self._refusal = trouble
        self._answered.set()
