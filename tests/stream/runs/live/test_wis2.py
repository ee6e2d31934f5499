"""With a real Mosquitto, and web servers for caches, on loopback."""

import contextlib
import logging
import random
import socket
import sqlite3
import subprocess

import pandas as pd
import pytest

import stream
from kernelcore.errors import UsageError
from stream.ledger.books.notices import NoticeBook
from stream.ledger.tasks import OutputError
from tests.stream.runs.conftest import configured, watching
from tests.support.brokers import TOPIC, TOPICS, Mosquitto, message
from tests.support.rig import TSVR, contents, free_port, published, running, wait_until
from tests.support.runs import table, values_in, working_in_process
from tests.support.websites import serving

WHEN = (pd.Timestamp.now("UTC").floor("h") - pd.Timedelta("270min")).strftime("%Y-%m-%dT%H:%M:%S")
KEYS = {"output_format": "csv", "thinning_keep": 1.0, "feed_topics": TOPICS, "feed_settle": 1000}


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture
def cache(feed):
    with serving(feed) as site:
        yield site


@pytest.fixture
def put(feed, cache):
    """Put a table into the cache. Gives its link and its bytes."""

    def stored(name, value, lat=0, when=WHEN):
        (feed / name).write_text(table(when, value, lat))
        return f"{cache.url}/{name}", (feed / name).read_bytes()

    return stored


@pytest.fixture
def subscribed(broker, output, caplog):
    @contextlib.contextmanager
    def daemon(**keys):
        caplog.set_level(logging.INFO)
        caplog.clear()
        with working_in_process(), watching(broker.url, output, **KEYS | keys) as tally:
            wait_until(lambda: "started" in caplog.messages, 30)
            yield tally

    return daemon


def is_quiet(output):
    """Whether every message in the ledger has been dealt with."""
    with contextlib.closing(sqlite3.connect(output / ".tsvr/ledger.sqlite")) as ledger:
        return not ledger.execute("SELECT 1 FROM notices WHERE state != 'done'").fetchall()


def test_copies_count_once_and_bad_messages_do_no_harm(broker, cache, put, output, subscribed, caplog):
    link, data = put("a", 10)
    first = message("day/a.csv", link, data)
    with subscribed() as tally:
        broker.publish("{not json", b"\xff", message("x", f"file://{output}"), message("x.png", link), first, first)
        wait_until(lambda: tally.events["thinned"])
        broker.publish(first, message("day/a.csv", f"{link}?mirror", data), topic=TOPIC.replace("cache", "origin"))
        broker.publish(message("../../night/a.csv", *put("b", 20, lat=30)))
        wait_until(lambda: tally.events["thinned"] == 2 and is_quiet(output))
    assert sum(tally.events.values()) == 2
    assert cache.requests == [("GET", "/a"), ("GET", "/b")]
    assert caplog.messages.count("ignored") == 3
    assert values_in(output / "granules") == {10: 12, 20: 12}
    assert not any((output / ".tsvr/wis2").iterdir())


@pytest.mark.parametrize("fault", ["absent", "down", "wrong digest", "garbage without a digest"])
@pytest.mark.parametrize("second_comes", ["at once", "later"])
def test_a_failed_copy_falls_back_on_another_cache(broker, cache, put, feed, output, subscribed, fault, second_comes):
    link, data = put("a", 10)
    (feed / "garbage").write_bytes(b"\0" * 100)
    bad_link = {"absent": f"{link}-absent", "down": f"http://127.0.0.1:{free_port()}/a"}.get(
        fault, f"{cache.url}/garbage"
    )
    bad = message("a.csv", bad_link, None if "without" in fault else data)
    with subscribed() as tally:
        if second_comes == "later":
            broker.publish(bad)
            wait_until(lambda: tally.events["failed"])
            assert stream.status(output)["failures"]
        broker.publish(bad, message("a.csv", link, data))
        wait_until(lambda: tally.events["thinned"], 20)  # sooner than the first retry
    assert values_in(output / "granules") == {10: 12}
    assert not stream.status(output)["failures"]


def test_a_link_is_tried_through_an_outage_and_a_restart_but_wrong_data_are_given_up(
    broker, cache, put, output, subscribed
):
    cache.answers["/a"] = (503, {})
    with subscribed(feed_attempts=1, feed_retry_delay=0) as tally:
        broker.publish(message("a.csv", *put("a", 10)), message("b.csv", put("b", 20)[0], b"other"))
        wait_until(lambda: tally.events["failed"] >= 4)
    cache.answers.clear()
    with subscribed() as tally:
        wait_until(lambda: tally.events["thinned"])
    assert cache.requests.count(("GET", "/b")) == 1
    (failure,) = stream.status(output)["failures"]
    assert "sha512 digest" in failure["reason"]


def test_updates_and_deletions_reach_the_windows_and_stale_messages_undo_nothing(broker, put, output, subscribed):
    def windows_hold(values):
        return wait_until(lambda: values_in(output / "windows") == values == values_in(output / "granules"), 30)

    original = message("a.csv", *put("a", 10))
    an_hour_later = (pd.Timestamp(WHEN) + pd.Timedelta("1h")).isoformat()
    update = message("a.csv", *put("a2", 11, when=an_hour_later), rel="update", minute=1)
    with subscribed(windows_length="1h", windows_wait=0) as tally:
        broker.publish(original, message("b.csv", *put("b", 20, lat=30)))
        windows_hold({10: 12, 20: 12})
        broker.publish(update, original)
        windows_hold({11: 12, 20: 12})
        overtaken = message("c.csv", *put("c", 30, lat=60))
        deletions = [message(name, "https://127.0.0.1/gone", rel="deletion", minute=2) for name in ("a.csv", "c.csv")]
        broker.publish(*deletions, original, update, overtaken)
        windows_hold({20: 12})
        broker.publish(message("a.csv", *put("a", 10), minute=3))
        windows_hold({10: 12, 20: 12})
    assert (tally.events["thinned"], tally.events["reissued"], tally.events["failed"]) == (3, 1, 0)


def test_an_id_is_unique_only_within_its_dataset(broker, put, output, subscribed, caplog):
    def holds(values):
        return wait_until(lambda: values_in(output / "granules") == values, 30)

    def deletion(minute, **facts):
        return message("a.csv", "https://127.0.0.1/gone", rel="deletion", minute=minute, **facts)

    with subscribed():
        broker.publish(message("a.csv", *put("a", 10), metadata_id="one"))
        broker.publish(message("a.csv", *put("b", 20, lat=30), metadata_id="two"))
        holds({10: 12, 20: 12})
        broker.publish(deletion(1), message("a.csv", *put("b2", 21, lat=30), "update", 1, metadata_id="two"))
        holds({10: 12, 21: 12})
        assert caplog.messages.count("ignored") == 1
        broker.publish(deletion(2, metadata_id="one"))
        holds({21: 12})


@pytest.mark.parametrize(("first", "later"), [("one", None), (None, "one")])
def test_a_deletion_need_not_state_the_dataset_as_its_data_did(broker, put, output, subscribed, first, later):
    link, data = put("a", 10)
    with subscribed() as tally:
        broker.publish(message("a.csv", link, data, metadata_id=first))
        wait_until(lambda: tally.events["thinned"])
        broker.publish(message("a.csv", link, rel="deletion", minute=1, metadata_id=later))
        wait_until(lambda: tally.events["withdrawn"], 30)


def test_silent_caches_hold_up_neither_other_data_nor_another_copy(broker, put, output, subscribed, monkeypatch):
    monkeypatch.setattr("stream.runs.live.wis2._PATIENCE", 0.2)
    link, data = put("a", 10)
    with contextlib.ExitStack() as stack, subscribed() as tally:
        silent = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(5)]
        broker.publish(message("a.csv", f"http://127.0.0.1:{silent[0]}/a", data))
        broker.publish(
            *(message(f"{port}-{n}.csv", f"http://127.0.0.1:{port}/a") for port in silent for n in range(20))
        )
        broker.publish(message("a.csv", link, data), message("b.csv", *put("b", 20, lat=30)))
        wait_until(lambda: tally.events["thinned"] == 2, 25)
        assert not tally.events["failed"]


def test_a_signed_link_is_tried_after_a_restart_and_is_in_no_file(broker, cache, put, output, subscribed, caplog):
    link, data = put("a", 10)
    cache.answers["/a?token=SECRET"] = (503, {})
    with subscribed(feed_retry_delay=0) as tally:
        broker.publish(message("a.csv", f"{link}?token=SECRET", data))
        wait_until(lambda: tally.events["failed"])
    assert "SECRET" not in f"{[vars(record) for record in caplog.records]} {stream.status(output)}"
    assert not any(b"SECRET" in path.read_bytes() for path in output.rglob("*") if path.is_file())
    cache.answers.clear()
    with subscribed() as tally:
        wait_until(lambda: tally.events["thinned"], 30)
    assert set(cache.requests) == {("GET", "/a?token=SECRET")}


def test_every_message_of_a_burst_reaches_the_ledger(broker, output, subscribed):
    def done():
        with contextlib.closing(sqlite3.connect(output / ".tsvr/ledger.sqlite", timeout=30)) as ledger:
            return ledger.execute("SELECT count(*) FROM notices WHERE state = 'done'").fetchone()[0]

    with subscribed(feed_poll=None):
        broker.publish(*(message(f"{n}.csv", "https://127.0.0.1/gone", rel="deletion") for n in range(3000)))
        wait_until(lambda: done() == 3000, 60, pause=0.2)


def test_a_message_is_acknowledged_only_once_the_ledger_has_it(broker, put, output, subscribed, monkeypatch):
    def full(*_):
        raise OutputError(28, "No space left on device")

    with monkeypatch.context() as patch, subscribed() as tally:
        patch.setattr(NoticeBook, "enter", full)
        broker.publish(message("a.csv", *put("a", 10)))
        wait_until(lambda: tally.paused)
    with subscribed() as tally:
        wait_until(lambda: tally.events["thinned"], 30)


def test_data_that_failed_on_a_limit_are_thinned_once_it_is_raised(broker, cache, put, output, subscribed):
    with subscribed(input_max_observations=5, feed_attempts=1) as tally:
        broker.publish(message("a.csv", *put("a", 10)))
        wait_until(lambda: tally.events["failed"])
    with subscribed() as tally:
        wait_until(lambda: tally.events["thinned"], 30)
    assert len(cache.requests) == 1


def test_the_daemon_is_unhealthy_while_the_broker_is_away(broker, put, subscribed):
    broker.kill()
    with subscribed() as tally:
        assert "no answer from the broker" in wait_until(lambda: tally.unlisted)
        broker.start()
        wait_until(lambda: not tally.unlisted)
        broker.publish(message("a.csv", *put("a", 10)))
        wait_until(lambda: tally.events["thinned"])


@pytest.mark.long
def test_kills_of_the_daemon_and_of_the_broker_lose_and_double_nothing(broker, put, feed, output, tmp_path):
    links = {f"g{number:02}.csv": put(f"g{number:02}.csv", number, lat=3 * number - 45) for number in range(30)}
    copies = [message(name, f"{link}?{mirror}", data) for name, (link, data) in links.items() for mirror in "ab"]
    random.Random(0).shuffle(copies)
    command = [*TSVR, "watch", broker.url, "--topic", *TOPICS, "-o", output, "--workers", 1, "--format", "csv"]
    for turn in range(3):
        with running(*command, "--window", "1h", "--wait", 0, stderr=subprocess.PIPE, text=True) as daemon:
            wait_until(lambda: '"started"' in daemon.stderr.readline())
            broker.publish(*copies[20 * turn :][:10])
            if turn < 2:
                awaited = ('"downloaded"', '"thinned"')[turn]
                wait_until(lambda awaited=awaited: awaited in daemon.stderr.readline(), pause=0)
                daemon.kill()
            broker.publish(*copies[20 * turn :][10:20])
            broker.save()
            broker.kill()
            broker.start()
            if turn == 2:
                with working_in_process():
                    stream.replay(
                        feed, expected := tmp_path / "expected", configured(output_format="csv", windows_length="1h")
                    )
                wait_until(lambda: len(published(output)) >= len(links) and is_quiet(output), 30)
                wait_until(lambda: contents(expected).items() <= contents(output).items(), 30)
    assert contents(output, "granules") == contents(expected, "granules")
    assert values_in(output / "windows") == values_in(expected / "windows")
    assert stream.status(output)["granules"]["thinned"] == len(links)


@pytest.mark.parametrize("topic", ["", "a/#/b", "a+", "a\0"])
def test_a_bad_topic_is_refused(topic):
    with pytest.raises(UsageError, match="topic"):
        configured(feed_topics=topic)


def test_topics_need_a_broker(feed, output):
    with pytest.raises(UsageError, match="mqtts://"):
        stream.watch(feed, output, configured(feed_topics=TOPICS))
    assert not output.exists()
