import os
import shutil
import zipfile

import pytest

from stream.feeds.sources import Lister, look_at
from stream.settings.feed import FeedSettings
from tests.support.rig import free_port
from tests.support.websites import serving

STORES = ("day/s.zarr/c/0", "day/s.zarr/zarr.json", "day/unnamed/zarr.json", "day/unnamed/c/0")
PASSED_OVER = ("day/tmp/x.nc", "day/y.nc.part", "day/README.txt", "day/_SUCCESS", "day/a.nc.met")


@pytest.fixture
def folder(tmp_path):
    for name in ("day/a.nc", "day/b.csv", "day/deep/c.nc", "other/d.nc", *STORES, *PASSED_OVER):
        (tmp_path / "feed" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "feed" / name).write_text(name)
    return tmp_path / "feed"


@pytest.fixture(params=["folder", "web", "store"])
def place(request, folder):
    """The same files by their path, on a web server, and through an fsspec file system that states sizes."""
    if request.param == "web":
        with serving(folder) as site:
            yield site.url
    else:
        yield str(folder) if request.param == "folder" else f"local://{folder}"


def listed(place, lister=None):
    sources = list((lister or Lister(FeedSettings())).list(place))
    assert len(sources) == len({source.name for source in sources})
    return {source.name: source for source in sources}


@pytest.mark.parametrize(
    ("named", "names"),
    [
        ("day", "a.nc b.csv c.nc s.zarr unnamed"),
        ("day/", "a.nc b.csv c.nc s.zarr unnamed"),
        ("day/**", "a.nc b.csv c.nc s.zarr unnamed"),
        ("day/*.nc", "a.nc"),
        ("**/*.nc", "a.nc c.nc d.nc"),
        ("o*", "d.nc"),
        ("*/*.zarr", "s.zarr"),
        ("day/s.zarr", "s.zarr"),
        ("day/unnamed", "unnamed"),
        ("day/README.txt", "README.txt"),
        ("day/*.bufr", ""),
    ],
)
def test_every_kind_of_place_gives_the_same_granules(place, named, names):
    found = listed(f"{place}/{named}")
    assert sorted(found) == names.split()
    assert all(source.path.startswith(place) for source in found.values())


@pytest.mark.parametrize("changed", ["a.nc", "s.zarr/c/0"])
@pytest.mark.parametrize("grows", [True, False])
def test_a_change_shows_in_the_stamp_of_that_granule_alone(place, folder, changed, grows):
    lister = Lister(FeedSettings())
    before = listed(f"{place}/day", lister)
    file = folder / "day" / changed
    modified = file.stat().st_mtime
    file.write_text(file.read_text().upper() + "more" * grows)
    os.utime(file, (modified, modified if grows else modified + 2))
    after = listed(f"{place}/day", lister)
    assert [name for name in before if before[name] != after[name]] == [changed.partition("/")[0]]


def test_a_store_looks_as_it_was_listed(folder):
    assert all(look_at(source.path) == source for source in listed(str(folder)).values())


@pytest.mark.parametrize("named", ["day", "day/", "day/*.nc", "day/**/*.nc"])
def test_a_folder_that_is_gone_cannot_be_listed(place, folder, named):
    shutil.rmtree(folder / "day")
    with pytest.raises(FileNotFoundError):
        listed(f"{place}/{named}")


def test_a_folder_that_is_gone_is_not_taken_for_a_glob(tmp_path):
    lister = Lister(FeedSettings())
    (folder := tmp_path / "day [1]").mkdir()
    assert not listed(str(folder), lister)
    folder.rmdir()
    with pytest.raises(FileNotFoundError):
        listed(str(folder), lister)


@pytest.mark.parametrize("named", ["day", "day/", "day/*.nc", "day/a.nc"])
def test_a_server_that_is_down_or_failing_is_not_a_missing_file(folder, named):
    with pytest.raises(OSError, match="Cannot connect") as down:
        listed(f"http://127.0.0.1:{free_port()}/{named}")
    with serving(folder) as site:
        site.answers = dict.fromkeys(("/day", "/day/", "/day/a.nc"), (503, {}))
        with pytest.raises(OSError, match="503") as failing:
            listed(f"{site.url}/{named}")
    assert not isinstance(down.value, FileNotFoundError)
    assert not isinstance(failing.value, FileNotFoundError)


def test_the_other_links_of_an_index_page_are_not_followed(folder):
    links = ["?C=N;O=D", "../", "/", "./", "../day/", "mailto:someone", "#top", "./d.nc"]
    (folder / "other/index.html").write_text("".join(f'<a href="{link}">x</a>' for link in links))
    with serving(folder) as site:
        assert [source.path for source in listed(f"{site.url}/other").values()] == [f"{site.url}/other/d.nc"]


@pytest.mark.parametrize("is_large", [True, False])
def test_a_file_at_rest_in_a_large_web_folder_is_seldom_asked_about_and_a_failed_request_changes_nothing(
    folder, monkeypatch, is_large
):
    monkeypatch.setattr("stream.feeds.web._FEW", 0 if is_large else 1)
    lister = Lister(FeedSettings())
    asked = []
    stamps = set()
    with serving(folder) as site:
        for now in (0, 10, 700, 710, 1200, 1400):
            monkeypatch.setattr("stream.feeds.web.monotonic", lambda now=now: now)
            site.requests.clear()
            site.answers = {"/other/d.nc": (500, {})} if now == 10 else {}
            stamps.add(listed(f"{site.url}/other/", lister)["d.nc"].stamp)
            asked.append(("HEAD", "/other/d.nc") in site.requests)
    assert asked == [True, True, True, not is_large, not is_large, True]
    assert len(stamps) == 1


def test_the_members_of_an_archive_are_listed(folder, tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(folder / "day/a.nc", "day/a.nc")
    for named in ("", "day", "day/*.nc", "**/*.nc", "day/a.nc"):
        (source,) = listed(f"zip://{named}::{tmp_path}/all.zip").values()
        assert source.path == f"zip://day/a.nc::{tmp_path}/all.zip"
