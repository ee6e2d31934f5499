import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernelcore.errors import DataError
from stream.feeds.wis2.messages import read_notice
from tests.support.brokers import TOPIC, message

LINK = "https://127.0.0.1/a.nc"


def notice(payload, topic=TOPIC):
    return read_notice(topic, payload.encode())


def changed(**parts):
    return json.dumps(json.loads(message("a", LINK)) | parts)


@given(st.text(min_size=1))
@example("../../a")
@example("a/..")
@example("/")
@example(".hidden")
@example("x" * 5000)
def test_no_data_id_chooses_a_path(data_id):
    name = notice(message(data_id, LINK)).name
    assert re.fullmatch(r"[0-9a-f]{24}/(?![.-])[\w.,+=-]{1,120}", name, re.ASCII)


def test_data_are_known_by_dataset_and_id_and_not_by_link_or_channel():
    name = notice(message("day/a.nc", LINK)).name
    assert name.endswith("/a.nc")
    assert notice(message("day/a.nc", "ftp://127.0.0.1/b"), TOPIC.replace("cache", "origin")).name == name
    assert notice(message("night/a.nc", LINK)).name != name
    assert notice(message("day/a.nc", LINK), TOPIC.replace("metop-b", "metop-c")).name != name


def test_a_stated_dataset_takes_the_place_of_the_topic_but_not_of_the_centre():
    def name(dataset, topic=TOPIC):
        return notice(message("a.nc", LINK, metadata_id=dataset), topic).name

    assert name("urn:winds") == name("urn:winds", TOPIC.replace("metop-b", "metop-c"))
    assert len({name("urn:winds"), name("urn:sst"), name(None), name("urn:winds", TOPIC.replace("xx", "yy"))}) == 4


def test_an_id_that_is_a_signed_url_gives_its_query_to_no_file():
    assert notice(message(f"{LINK}?token=secret", LINK)).name.endswith("/a.nc")


@pytest.mark.parametrize("server", ["127.0.0.1:65536", "127.0.0.1:0", "127.0.0.1:-1", "127.0.0.1:http", "", "[::1"])
def test_a_bad_host_or_port_is_refused_unless_the_data_are_in_the_message(server):
    with pytest.raises(DataError, match="port"):
        notice(message("a", f"http://{server}/a"))
    (copy,) = notice(message("a", f"http://{server}/a", content={"encoding": "utf-8", "value": "x"})).copies
    assert copy.content


def test_versions_are_ordered_by_time_however_it_is_written_and_then_by_relation():
    times = [
        "2024-01-01T02:00:00Z",
        "2024-01-01T02:00:00.500000001Z",
        "2024-01-01T01:00:01-01:00",
        "2024-01-01T02:00:02",
    ]
    payloads = [
        message("a", LINK, pubtime=time, rel=rel) for time in times for rel in ("canonical", "update", "deletion")
    ]
    versions = [notice(payload).version for payload in payloads]
    assert versions == sorted(set(versions))


def test_an_update_link_counts_above_a_canonical_one_and_an_older_message_is_read():
    links = [{"rel": "canonical", "href": "file:///a"}, {"rel": "update", "href": LINK, "length": 7}]
    (copy,) = notice(changed(links=links, version="v04")).copies
    assert (copy.href, copy.length) == (LINK, 7)


@pytest.mark.parametrize(
    "href", ["file:///a.nc", "/a.nc", "s3://b/a.nc", f"simplecache::{LINK}", "data:,1", f" {LINK}"]
)
def test_only_the_standards_schemes_are_taken(href):
    with pytest.raises(DataError, match="not HTTP"):
        notice(message("a", href))


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ("", "JSON"),
        ("[" * 5000, "JSON"),
        ("[]", "object"),
        (" " * 70_000, "longer than"),
        (changed(links=[]), "no canonical"),
        (changed(links="secret"), "links"),
        (message("", LINK), "data_id"),
        (message("a", LINK, pubtime="secret"), "pubtime"),
        (message("a", LINK, integrity={"method": "secret", "value": ""}), "integrity.method"),
    ],
    ids=lambda text: text[:8],
)
def test_a_bad_message_is_refused_with_its_reason_and_not_quoted(payload, reason):
    with pytest.raises(DataError, match=reason) as refusal:
        notice(payload)
    assert "secret" not in str(refusal.value)
