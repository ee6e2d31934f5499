"""Glances: what they find between two listings, and what they leave alone."""

import os
from unittest import mock

import pytest

from stream.feeds.arrivals import Arrivals
from stream.feeds.seen import Seen
from stream.feeds.sources import Lister, Source
from stream.settings.feed import FeedSettings


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def glancing(place):
    """List a place, and give a way to glance at it."""
    lister, seen = Lister(FeedSettings()), Seen()
    list(lister.list(str(place), seen))
    return lambda *again: set(lister.glance(str(place), seen, map(str, again)))


@pytest.mark.parametrize("named", ["", "*", "**", "**/*.nc", "day/*.nc"])
def test_a_glance_finds_the_new_granules_of_a_listing_once(tmp_path, named):
    write(tmp_path, "old.nc", "day/old.nc", "day/old.zarr/zarr.json", "empty/README")
    place = tmp_path / named
    before = set(Lister(FeedSettings()).list(str(place)))
    glance = glancing(place)
    write(tmp_path, "a.nc", "day/b.nc", "empty/c.nc", "new/deep/d.nc", "day/s.zarr/c/0", "tmp/x.nc", "day/y.nc.part")
    new = set(Lister(FeedSettings()).list(str(place))) - before
    assert new
    assert (glance(), glance()) == (new, set())


def test_a_file_renamed_over_another_is_new_and_one_that_grows_is_looked_at_on_request(tmp_path):
    write(tmp_path, "latest.nc", "growing.nc", ".next")
    glance = glancing(tmp_path)
    (tmp_path / ".next").rename(tmp_path / "latest.nc")
    (tmp_path / "growing.nc").write_text("some more of it")
    assert [source.name for source in glance()] == ["latest.nc"]
    assert [source.stamp.split()[0] for source in glance(tmp_path / "growing.nc", tmp_path / "gone.nc")] == ["15"]


def test_a_folder_is_read_again_only_if_it_has_changed_or_could_have_within_a_tick(tmp_path, monkeypatch):
    write(tmp_path, "a.nc")
    frozen = tmp_path.stat()
    glance = glancing(tmp_path)
    write(tmp_path, "b.nc")
    with mock.patch("os.stat", return_value=frozen), mock.patch("stream.feeds.sources.is_store", return_value=False):
        assert [source.name for source in glance()] == ["b.nc"]
    monkeypatch.setattr("stream.feeds.seen._COARSEST_TICK", -1)
    glance()
    with mock.patch("os.scandir", wraps=os.scandir) as scandir:
        assert (glance(), scandir.call_count) == (set(), 0)


def test_the_chunks_of_a_folder_that_turns_out_to_be_a_store_are_not_granules(tmp_path):
    write(tmp_path, "unnamed/c/0")
    glance = glancing(tmp_path)
    write(tmp_path, "unnamed/zarr.json", "unnamed/c/1")
    assert not glance(tmp_path / "unnamed/c/0")


def test_a_glance_makes_nothing_forgotten_and_can_finish_a_settling(monkeypatch):
    done, early, late = (Source(name, "1") for name in ("done", "early", "late"))
    arrivals = Arrivals(5, lambda source: None if source == done else 0)
    ready = []
    for now, listing in enumerate([[done, early], [late], [], [], [], [early, late], [late]]):
        monkeypatch.setattr("stream.feeds.arrivals.time.monotonic", lambda now=now: now)
        ready.append(arrivals.ready(listing, is_whole=not now))
    assert ready == [[], [], [], [], [], [early], [late]]
    assert all(map(arrivals.is_listed, (done, early, late)))
