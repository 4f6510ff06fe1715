"""A connection to an MQTT broker that reconnects, and then publishes its retained messages again."""

import logging
import math
import threading
import time
from collections.abc import Callable

from paho.mqtt.client import MQTTMessage

from streamproc.errors import SinkError
from streamproc.sinks.mqtt_connection import OFFLINE, ONLINE, Address, Connection, Refused, new_client_id

log = logging.getLogger(__name__)

_FIRST_ANSWER_SECONDS = 3.0
_RETRY_SECONDS = (0.25, 4.0)  # doubling from the first to the second
_STEADY_SECONDS = 1.0  # a connection that ends sooner counts as a failed attempt


class Broker:
    """`status` is the topic that says whether this process is alive.

    Each attempt has a new client, so nothing queues up during an outage and no stale state is replayed.
    """

    def __init__(self, address: Address, status: str) -> None:
        self.address, self._status, self._id = address, status, new_client_id()
        self.trouble: str | None = None  # why it is not connected
        self._retained: dict[str, bytes] = {}
        self._pictures: dict[str, bytes] = {}  # retained too, but the broker may come to refuse them
        self._connection: Connection | None = None
        self._lock = threading.Lock()  # over those three
        self._listeners: dict[str, Callable[[MQTTMessage], None]] = {status: self._on_status}
        self._may_read = False  # whether the broker passes our own messages back to us
        self._fits, self._too_large = 0, math.inf  # what is known of its limit, in bytes
        self._refusal: Refused | None = None
        self._started = False
        self._answered, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def listen(self, topic: str, take: Callable[[bytes], None]) -> None:
        """Call it before `start`. A message that was retained from before a connection is not passed on."""
        self._listeners[topic] = lambda message: None if message.retain else take(bytes(message.payload))

    def start(self) -> None:
        """Begin connecting. Raises SinkError for refused credentials or an untrusted certificate."""
        self._thread.start()
        self._answered.wait(_FIRST_ANSWER_SECONDS)
        if self._refusal:
            raise SinkError(str(self._refusal))
        self._started = True

    def retain(self, topic: str, payload: bytes, quietly: bool = False) -> None:
        """Publish now, if connected and the payload is new, and after every reconnection.

        `quietly` only keeps it for the next reconnection.
        """
        with self._lock:
            before, self._retained[topic] = self._retained.get(topic), payload
            if self._connection and payload != before and not quietly:
                self._connection.publish(topic, payload, retain=True)

    def send(self, topic: str, payload: bytes) -> None:
        """Publish a message that is not retained, or raise SinkError if it is not acknowledged."""
        if not self._connected().send(topic, payload, retain=False):
            raise SinkError(f"lost {self.address}")

    def retain_picture(self, topic: str, payload: bytes) -> bool:
        """Publish a large message. Returns False if it is too large, and raises SinkError in an outage."""
        connection, size = self._connected(), len(topic.encode()) + len(payload)
        if size <= self._fits:
            if not connection.send(topic, payload, retain=True):
                self._fits = 0  # its limit may have been lowered
                raise SinkError(f"lost {self.address}")
        elif size >= self._too_large:
            return False
        elif self._try_size(connection, topic, payload):
            self._fits = size
        else:
            log.warning("A picture of %d bytes is too large for %s", size, self.address)
            self._too_large = size * 3 // 4  # so that one which is only a little smaller is not tried
            return False
        with self._lock:
            self._pictures[topic] = payload
            self._retained.pop(topic, None)
        return True

    def forget(self, topic: str) -> None:
        """Have the broker drop a retained message, which an empty one does: now, or on reconnection."""
        with self._lock:
            self._pictures.pop(topic, None)
            self._retained[topic] = b""
            if self._connection:
                self._connection.publish(topic, self._retained.pop(topic), retain=True)

    def close(self) -> None:
        self._closing.set()
        with self._lock:
            connection, self._connection = self._connection, None
        if connection:
            if self._retained:
                connection.send(self._status, OFFLINE, retain=True, seconds=0.3)
            connection.close()
            self._thread.join(0.2)

    def _connected(self) -> Connection:
        if connection := self._connection:
            return connection
        raise SinkError(self.trouble or f"{self.address} has not answered yet")

    def _try_size(self, usual: Connection, topic: str, payload: bytes) -> bool:
        """Publish a message that is larger than any so far, and return whether it passed.

        MQTT 3.1.1 has no way to refuse one. A broker either acknowledges and drops it, or hangs up and sends
        the will, which makes every sensor unavailable. So it goes on a spare connection that has no will.
        """
        try:
            connection = Connection(self.address)
        except SinkError:  # the broker may allow only one
            connection = self._connected()
        passed = (connection.send_and_hear if self._may_read else connection.send)(
            topic, payload, retain=True
        )
        if connection is not usual:
            connection.close()
            self._connected()  # an outage says nothing of the size
        return passed

    def _keep_connected(self) -> None:
        delay = _RETRY_SECONDS[0]
        while not self._closing.is_set():
            try:
                connection = Connection(self.address, self._id, self._status)
            except SinkError as error:
                self._too_large = math.inf  # it may come back with another limit
                self._report(error)
            else:
                began = time.monotonic()
                self._use(connection)
                delay = _RETRY_SECONDS[0] if time.monotonic() - began > _STEADY_SECONDS else delay
            self._closing.wait(delay)
            delay = min(2 * delay, _RETRY_SECONDS[1])

    def _use(self, connection: Connection) -> None:
        """Bring the broker up to date, and return once the connection has ended."""
        if not all(connection.send(*each, retain=True) for each in list(self._pictures.items())):
            self._pictures, self._fits = {}, 0  # its limit may have been lowered
        with self._lock:
            if self._closing.is_set():
                connection.close()
                return
            self._connection = connection
            for topic, take in self._listeners.items():
                connection.subscribe(topic, take)
            for topic, payload in self._retained.items():
                connection.publish(topic, payload, retain=True)
        log.info("Connected to %s", self.address)
        self.trouble = None
        self._answered.set()
        connection.wait_until_ended()
        with self._lock:
            self._connection = None
        self._report(SinkError(f"lost {self.address}"))

    def _on_status(self, message: MQTTMessage) -> None:
        """Publish `online` again if an earlier process's last will arrives late, as after a power cut."""
        self._may_read = True
        with self._lock:
            if self._connection and message.payload == OFFLINE and self._retained.get(self._status) == ONLINE:
                self._connection.publish(self._status, ONLINE, retain=True)

    def _report(self, error: SinkError) -> None:
        if isinstance(error, Refused) and not self._started:
            self._refusal = error  # `start` raises it
        elif (trouble := str(error)) != self.trouble and not self._closing.is_set():
            log.warning("%s; trying again", trouble[0].upper() + trouble[1:])
            self.trouble = trouble
        self._answered.set()
