"""A signed URL is fetched, also after a restart, and its query is in no file of the folder, no log and no status.

`signed-urls-format-2.zip` was written by the second release, from a server of its `www` at `OLD_SITE`. In the folder
`named`, a.csv was named on standard input and thinned, and b.csv could not be had. In `wis2`, so it went with c.csv and
d.csv, of the dataset urn:sst.
"""

import contextlib
import logging
import sqlite3
import zipfile
from pathlib import Path
from unittest import mock

import pytest

import stream
from stream.ledger.books.notices import NoticeBook
from tests.stream.runs.conftest import configured, watching
from tests.support.brokers import TOPICS, Mosquitto, message
from tests.support.rig import wait_until
from tests.support.runs import table, values_in
from tests.support.websites import serving

OLD_SITE = "http://127.0.0.1:47811"
TOKEN = "?token=SECRET123"
KEYS = {"output_format": "csv", "thinning_method": "random", "thinning_keep": 1.0, "feed_retry_delay": 0}


@pytest.fixture
def assert_no_leak(caplog, in_process):
    caplog.set_level(logging.INFO)

    def check(folder):
        assert "SECRET" not in f"{[vars(record) for record in caplog.records]} {stream.status(folder)}"
        assert not [path for path in folder.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()]

    return check


@pytest.fixture
def site(feed):
    for number, name in enumerate("ab", 1):
        (feed / f"{name}.csv").write_text(table(f"2024-01-01T0{number}:00:00", 10 * number, lat=10 * number))
    with serving(feed) as server:
        yield server


def test_a_replay_resumes_and_makes_a_lost_file_again(site, feed, replay, output, assert_no_leak):
    urls = [f"{site.url}/{name}.csv{TOKEN}" for name in "ab"]
    assert replay(urls).events["thinned"] == 2
    assert replay(urls).done_before == 2
    assert replay(f"{urls[0]}-renewed").events["duplicate"] == 1
    for piece in (output / ".tsvr/pieces").glob("?" * 32 + ".npz"):
        piece.unlink()
    (feed / "c.csv").write_text(table("2024-01-01T03:00:00", 30, lat=30))
    assert replay(f"{site.url}/c.csv").events["remade"] == 2
    assert values_in(output / "windows") == {10: 12, 20: 12, 30: 12}
    assert (output / ".tsvr/key").stat().st_mode & 0o777 == 0o600
    assert_no_leak(output)


def test_urls_that_differ_only_in_their_query_are_different_inputs(site, replay, output):
    for name in "ab":
        site.answers[f"/get?id={name}"] = (302, {"Location": f"/{name}.csv"})
    replay([f"{site.url}/get?id={name}" for name in "ab"])
    assert values_in(output / "granules") == {10: 12, 20: 12}


def test_a_feed_whose_index_has_signed_links_and_a_signed_forecast(feed, output, assert_no_leak):
    stream.write(stream.simulate(duration="1min", grid_step=50), feed / "a.nc")
    stream.simulate_forecast(duration="1min", grid_step=5).to_netcdf(feed / "forecast.nc")
    with serving(feed) as site:
        (feed / "index.html").write_text(f'<a href="{site.url}/a.nc{TOKEN}">a</a>')
        with watching(f"{site.url}/", output, input_forecast=f"{site.url}/forecast.nc{TOKEN}") as tally:
            wait_until(lambda: tally.events["thinned"] or tally.events["failed"])
    assert (tally.events["thinned"], tally.events["without_forecast"]) == (1, 0)
    assert {path for _, path in site.requests} == {"/", f"/a.nc{TOKEN}", f"/forecast.nc{TOKEN}"}
    assert_no_leak(output)


@pytest.mark.parametrize("has_key", [True, False])
def test_a_named_url_is_tried_again_after_a_restart(site, output, assert_no_leak, has_key):
    site.answers[f"/a.csv{TOKEN}"] = (503, {})
    with watching([f"{site.url}/a.csv{TOKEN}"], output, **KEYS | {"feed_retry_delay": 100}) as tally:
        wait_until(lambda: tally.events["failed"])
    site.answers.clear()
    if not has_key:
        (output / ".tsvr/key").unlink()
    tally = stream.watch([], output, configured(**KEYS, feed_settle=0))
    assert tally.events["thinned"] == has_key
    assert has_key or "whole URL" in stream.status(output)["failures"][0]["reason"]
    assert_no_leak(output)


@pytest.fixture
def old_site(tmp_path):
    """Unpack the folders of format 2, and move what they say of their place and their server to this test's."""
    with zipfile.ZipFile(Path(__file__).with_name("signed-urls-format-2.zip")) as sample:
        sample.extractall(tmp_path)
    columns = {"sources": "path", "granules": "path", "aliases": "path", "copies": "copy"}
    with serving(tmp_path / "www") as site:
        for name in ("named", "wis2"):
            with contextlib.closing(sqlite3.connect(tmp_path / name / ".tsvr/ledger.sqlite")) as ledger, ledger:
                for change in ((OLD_SITE, site.url), ("/tmp/tsvr-fixture", str(tmp_path))):
                    for of, column in columns.items():
                        ledger.execute(f"UPDATE {of} SET {column} = replace({column}, ?, ?)", change)
                ledger.execute("UPDATE copies SET due = 1")
        yield site


def test_named_urls_of_format_2_go_on(old_site, tmp_path, assert_no_leak):
    folder = tmp_path / "named"
    assert "SECRET" not in str(stream.status(folder))
    assert not (folder / ".tsvr/key").exists()
    done = f"{old_site.url}/a.csv{TOKEN}&as=a.gz"
    assert stream.watch([done], folder, configured(**KEYS, feed_settle=0)).events["thinned"] == 1
    (tmp_path / "www/a.csv").write_text(table("2024-01-01T01:00:00", 111))
    assert stream.replay(done, folder, configured(**KEYS)).events["reissued"] == 1
    assert values_in(folder / "granules") == {111: 12, 20: 12}
    assert_no_leak(folder)


def test_wis2_data_that_format_2_had_forgotten_can_be_deleted_weeks_later(old_site, tmp_path, monkeypatch, in_process):
    folder = tmp_path / "wis2"
    with contextlib.closing(sqlite3.connect(folder / ".tsvr/ledger.sqlite")) as ledger:
        ledger.executescript("DELETE FROM notices; DELETE FROM copies")
    monkeypatch.setattr("stream.runs.live.wis2._REMEMBERED", -10)
    monkeypatch.setattr(
        NoticeBook, "forget", forget := mock.create_autospec(NoticeBook.forget, side_effect=NoticeBook.forget)
    )
    with Mosquitto(tmp_path) as broker, watching(broker.url, folder, feed_topics=TOPICS, **KEYS) as tally:
        wait_until(lambda: forget.called, 30)
        broker.publish(message("c.csv", old_site.url, rel="deletion", metadata_id="urn:sst"))
        wait_until(lambda: tally.events["withdrawn"], 30)


def test_wis2_data_of_format_2_go_on(old_site, tmp_path, caplog, assert_no_leak):
    folder = tmp_path / "wis2"
    link = f"{old_site.url}/c.csv{TOKEN}"
    with Mosquitto(tmp_path) as broker, watching(broker.url, folder, feed_topics=TOPICS, **KEYS) as tally:
        wait_until(lambda: tally.events["thinned"])
        assert values_in(folder / "granules") == {30: 12, 40: 12}
        broker.publish(*(message("c.csv", link, rel=rel, metadata_id="urn:sst") for rel in ("canonical", "deletion")))
        wait_until(lambda: tally.events["withdrawn"], 30)
    assert values_in(folder / "granules") == {40: 12}
    assert old_site.requests == [("GET", f"/d.csv{TOKEN}")]
    assert_no_leak(folder)
