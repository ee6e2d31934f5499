"""With a real Mosquitto on loopback."""

import logging
import socket
import subprocess
import sys
import threading

import pytest

from kernelcore.errors import UsageError
from stream.feeds.wis2.subscription import PASSWORD, USERNAME, Broker, Subscription
from tests.support.brokers import TOPIC, TOPICS, Mosquitto
from tests.support.rig import wait_until


def subscribe(url, topics=TOPICS, earlier=()):
    return Subscription(Broker.checked(url, topics), "tsvrtest", earlier)


def receive(subscription, count):
    received = []
    wait_until(lambda: received.extend(subscription.take()) or len(received) >= count, 30)
    return received


@pytest.mark.parametrize("version_5", [True, False])
def test_what_was_not_acknowledged_or_came_meanwhile_is_delivered_to_the_next_run(tmp_path, version_5):
    def session():
        subscription = subscribe(broker.url)
        subscription._speaks_version_5 = version_5
        return subscription

    with Mosquitto(tmp_path) as broker:
        with session() as first:
            broker.publish("acknowledged", "unacknowledged")
            first.acknowledge(receive(first, 2)[:1])
        broker.publish("meanwhile")
        with session() as second:
            assert [delivery.payload for delivery in receive(second, 2)] == [b"unacknowledged", b"meanwhile"]


def test_a_topic_that_is_no_longer_asked_for_is_dropped_and_a_lost_session_is_told(tmp_path, caplog):
    with Mosquitto(tmp_path) as broker:
        with subscribe(broker.url, ["old"], earlier=["old"]):
            assert caplog.messages.count("session lost") == 1
        with subscribe(broker.url, earlier=["old"]) as subscription:
            broker.publish("unwanted", topic="old")
            broker.publish("wanted")
            assert [delivery.topic for delivery in receive(subscription, 1)] == [TOPIC]
    assert caplog.messages.count("session lost") == 1


@pytest.mark.parametrize("quality", [0, 1])
def test_a_broker_that_grants_only_qos_0_is_warned_of_at_once(tmp_path, caplog, quality):
    with Mosquitto(tmp_path, "allow_anonymous true", f"max_qos {quality}") as broker, subscribe(broker.url):
        assert ("messages can be lost" in caplog.messages) == (quality == 0)


def test_more_messages_than_the_broker_queues_arrive_while_none_is_acknowledged(tmp_path):
    with Mosquitto(tmp_path) as broker, subscribe(broker.url) as subscription:
        broker.publish(*["x"] * 2500)  # Mosquitto queues 1,000
        assert len(receive(subscription, 2500)) == 2500


def test_a_broker_that_refuses_version_5_is_spoken_to_in_3_1_1():
    def refuse(listener):
        for _ in range(2):
            with listener.accept()[0] as connection:
                levels.append(connection.recv(1000).partition(b"MQTT")[2][0])
                connection.sendall(bytes([0x20, 2, 0, 1]))

    levels = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=(listener,), daemon=True).start()
        with subscribe(f"mqtt://127.0.0.1:{listener.getsockname()[1]}"):
            assert levels == [5, 4]


def test_tls_and_a_login_from_the_environment(tmp_path, monkeypatch, caplog):
    certificate = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    lines = [f"certfile {tmp_path}/cert", f"keyfile {tmp_path}/key", f"password_file {tmp_path}/passwords"]
    broker = Mosquitto(tmp_path, *lines)
    for command in (
        ["openssl", "req", "-x509", *key, *certificate],
        ["mosquitto_passwd", "-b", "-c", "passwords", "me", "secret"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    url = broker.url.replace("mqtt", "mqtts")
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(USERNAME, "me")
    monkeypatch.setenv(PASSWORD, "secret, but wrong")
    with broker:
        with subscribe(url) as untrusting:
            assert "certificate" in untrusting.trouble
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        with pytest.raises(UsageError, match="refused the login") as refusal, subscribe(url):
            pass
        monkeypatch.setenv(PASSWORD, "secret")
        with subscribe(url) as subscription:
            assert subscription.trouble is None
    assert "secret" not in f"{caplog.text} {refusal.value} {[vars(record) for record in caplog.records]}"


@pytest.mark.parametrize(
    ("url", "topics", "reason"),
    [
        ("mqtts://me:secret@127.0.0.1", TOPICS, PASSWORD),
        ("mqtts://me:secret/x@127.0.0.1", TOPICS, PASSWORD),
        ("mqtt://127.0.0.1:secret", TOPICS, "HOST:PORT"),
        ("mqtt://127.0.0.1/cache/#", TOPICS, "--topic"),
        ("mqtt://", TOPICS, "HOST"),
        ("mqtt://127.0.0.1", (), "needs --topic"),
    ],
)
def test_a_bad_address_is_refused_and_not_quoted(url, topics, reason):
    with pytest.raises(UsageError, match=reason) as refusal:
        Broker.checked(url, topics)
    assert "secret" not in str(refusal.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho.mqtt", None)
    with pytest.raises(UsageError, match=r"tsvr\[wis2\]"):
        Broker.checked("mqtts://127.0.0.1", TOPICS)
