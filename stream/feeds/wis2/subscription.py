"""A subscription to an MQTT broker that outlasts restarts of either side.

The broker keeps a session under our client's id, and sends each message until it is acknowledged.
"""

import contextlib
import logging
import os
import queue
import threading
import time
import urllib.parse
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from kernelcore.errors import UsageError

log = logging.getLogger(__name__)

USERNAME = "TSVR_MQTT_USERNAME"
PASSWORD = "TSVR_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SESSION_SECONDS = 86_400  # as long as caches keep the data
# Messages that the broker may send ahead: the most that MQTT allows. What it may not send it queues, and it drops what
# overflows that queue, without telling the client.
_UNACKNOWLEDGED = 65_535
_KEEP_ALIVE = 30
_TICK = 0.05
_BUSY_TICK = 0.002  # for a second after a message, since the broker may be waiting for its acknowledgement
_LONGEST_BACK_OFF = 10.0
_FIRST_ANSWER = 15.0  # seconds for which the start waits for the broker
_WRONG_LOGIN = ("Bad user name or password", "Not authorized")


def is_broker(place: str) -> bool:
    """Whether a feed is named by an MQTT URL."""
    return place.lower().startswith(("mqtt://", "mqtts://"))


class Broker(NamedTuple):
    """An address, and the topics to ask for there."""

    scheme: str
    host: str
    port: int
    topics: tuple[str, ...]

    @classmethod
    def checked(cls, url: str, topics: Sequence[str]) -> Self:
        """From `mqtt[s]://HOST[:PORT]`. No message quotes the URL, since it may hold a password."""
        if "@" in url:
            raise UsageError(f"a login in a URL would reach the logs; set {USERNAME} and {PASSWORD}")
        try:
            address = urllib.parse.urlsplit(url)
            port = address.port or _PORTS[address.scheme]
            if not address.hostname or address.path.strip("/") or address.query or address.fragment:
                raise ValueError
            address.hostname.encode("idna")
        except ValueError:
            raise UsageError(
                "name a broker as mqtts://HOST or mqtts://HOST:PORT, and its topics with --topic"
            ) from None
        if not topics:
            raise UsageError("a broker needs --topic, as in 'cache/a/wis2/+/data/core/weather/#'")
        try:
            import paho.mqtt  # noqa: F401
        except ImportError:
            raise UsageError("WIS2 needs the package paho-mqtt; install tsvr[wis2]") from None
        return cls(address.scheme, address.hostname, port, tuple(topics))

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}:{self.port}"


class Delivery(NamedTuple):
    """A message, and the client that can acknowledge it."""

    topic: str
    payload: bytes
    client: Any
    number: int
    quality: int


class Subscription:
    """A thread that connects, subscribes, and connects again. Only it touches the client.

    `earlier_topics` are those of the folder's earlier runs, which the broker's session still holds.
    """

    def __init__(self, broker: Broker, client_id: str, earlier_topics: Sequence[str]) -> None:
        self.trouble: str | None = f"no answer from the broker {broker.url}"
        self.broker = broker
        self._client_id = client_id
        self._dropped_topics = [topic for topic in earlier_topics if topic not in broker.topics]
        self._expects_session = bool(earlier_topics)
        self._speaks_version_5 = True
        self._refusal: str | None = None  # of the login or a topic, which waiting will hardly cure
        self._delivered: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._recorded: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._busy_until = 0.0
        self._answered = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="subscription", daemon=True)

    def __enter__(self) -> Self:
        """Wait for the first answer, so that what is published from now on is received. Only a refusal is an error."""
        self._thread.start()
        self._answered.wait(_FIRST_ANSWER)
        if refusal := self._refusal:
            self.__exit__()
            raise UsageError(refusal)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(1.0)

    def take(self, wait: float = 0.0) -> list[Delivery]:
        """The messages that have come since the last call. If there are none, it waits this long for one."""
        with contextlib.suppress(queue.Empty):
            first = self._delivered.get(timeout=wait)
            return [first, *(self._delivered.get() for _ in range(self._delivered.qsize()))]
        return []

    def acknowledge(self, deliveries: Iterable[Delivery]) -> None:
        """Tell the broker that it need not send these again."""
        for delivery in deliveries:
            self._recorded.put(delivery)

    def _keep(self) -> None:
        delay = 0.1
        while not self._closing.is_set():
            self._refusal = None
            had_version_5 = self._speaks_version_5
            try:
                self._converse()
                reason = "the connection was closed"
            except Exception as error:
                reason = str(error) or type(error).__name__
            if self._speaks_version_5 == had_version_5:
                delay = min(2 * delay, _LONGEST_BACK_OFF) if self.trouble else 0.1
                self.trouble = self._refusal or f"no answer from the broker {self.broker.url}: {reason}"
                self._answered.set()
                self._closing.wait(delay)

    def _converse(self) -> None:
        """Keep one connection for as long as it lasts."""
        client = self._connect()
        try:
            while not (self._refusal or client.loop(_BUSY_TICK if time.monotonic() < self._busy_until else _TICK)):
                is_last_turn = self._closing.is_set()
                for _ in range(self._recorded.qsize()):
                    # What an earlier connection delivered is sent again, and its number may by now be another's.
                    if (delivery := self._recorded.get()).client is client:
                        client.ack(delivery.number, delivery.quality)
                if is_last_turn:
                    break
        finally:
            client.disconnect()

    def _connect(self) -> Any:
        from paho.mqtt import client as mqtt

        options: dict[str, Any] = {}
        if self._speaks_version_5:
            properties = mqtt.Properties(mqtt.PacketTypes.CONNECT)
            properties.SessionExpiryInterval = _SESSION_SECONDS
            properties.ReceiveMaximum = _UNACKNOWLEDGED
            options = {"clean_start": False, "properties": properties}
        client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if self._speaks_version_5 else False,
            protocol=mqtt.MQTTv5 if self._speaks_version_5 else mqtt.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        if USERNAME in os.environ:
            client.username_pw_set(os.environ[USERNAME], os.environ.get(PASSWORD))
        if self.broker.scheme == "mqtts":
            client.tls_set()  # which checks the certificate and the host's name
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.connect(self.broker.host, self.broker.port, _KEEP_ALIVE, **options)
        return client

    def _on_connect(self, client: Any, _data: None, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.getName() == "Unsupported protocol version" and self._speaks_version_5:
            self._speaks_version_5 = False
        elif reason.getName() in _WRONG_LOGIN:
            self._refusal = f"the broker {self.broker.url} refused the login; check {USERNAME} and {PASSWORD}"
        if reason.is_failure:
            raise ConnectionRefusedError(reason.getName())
        if self._expects_session and not flags.session_present:
            log.warning("session lost", extra={"reason": "the broker has not kept what was sent while we were away"})
        self._expects_session = True
        if self._dropped_topics:
            client.unsubscribe(self._dropped_topics)
        client.subscribe([(topic, 1) for topic in self.broker.topics])

    def _on_subscribe(self, _client: Any, _data: None, _number: int, reasons: list[Any], _properties: Any) -> None:
        for topic, reason in zip(self.broker.topics, reasons, strict=True):
            if reason.is_failure:
                self._refusal = f"the broker {self.broker.url} refused the topic {topic}: {reason}"
                return
            if reason.value == 0:
                risk = (
                    f"the broker grants only QoS 0 for {topic}, so what it sends during a restart or an outage is lost"
                )
                log.warning("messages can be lost", extra={"broker": self.broker.url, "reason": risk})
        log.info("subscribed", extra={"broker": self.broker.url, "topics": list(self.broker.topics)})
        self.trouble = None
        self._answered.set()

    def _on_message(self, client: Any, _data: None, message: Any) -> None:
        self._busy_until = time.monotonic() + 1
        self._delivered.put(Delivery(message.topic, message.payload, client, message.mid, message.qos))
