"""The query of a URL is sent to its server, and reaches nothing else."""

import logging
import pickle
import sys
import traceback
import zipfile

import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import stream
from kernelcore.errors import DataError
from stream.feeds.sources import Lister, normalise
from stream.formats.secret_urls import hide, reveal, without_secrets
from stream.settings.feed import FeedSettings
from tests.support.rig import free_port
from tests.support.runs import table
from tests.support.websites import serving
from tsvr import app

QUERY = "?token=SECRET/123.x&v=1"


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "www").mkdir()
    (folder / "a.csv").write_text(table("2024-01-01T01:00:00", rows=60))
    (folder / "bad.csv").write_bytes(b"\0" * 100)
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(folder / "a.csv", "a.csv")
    with serving(folder) as server:
        server.answers[f"/busy.csv{QUERY}"] = (503, {})
        server.answers["/moved.csv"] = (302, {"Location": f"/busy.csv{QUERY}"})
        yield server


@given(
    st.sampled_from(["http://h/a.nc?", "HTTPS://h:1?", "az://c@account/a.nc?sig=", "zip://a?.nc::https://h/a.zip?"]),
    st.text(),
)
def test_a_hidden_url_is_whole_in_another_process_and_unlike_any_other(start, rest):
    url = hide(address := f"{start}SECRET{rest}")
    assert "SECRET" not in f"{url} {url!r}"
    assert url.startswith(start.rpartition("?")[0])
    assert reveal(pickle.loads(pickle.dumps(hide(url)))) == address
    assert url != hide(address + "1")
    assert without_secrets(f"{url}: is empty") == f"{url}: is empty"


@pytest.mark.parametrize("place", ["/data/a?b=c", "s3://bucket/year=202?/a_??.nc", "sftp://me@host/a", "http://h/a@b"])
def test_what_has_no_secret_is_left_alone(place):
    assert hide(place) is place


@pytest.mark.parametrize("address", ["https://SECRET@h/a", "ftp://me:SECRET@h/a"])
def test_a_login_is_hidden_too(address):
    assert "SECRET" not in hide(address) + without_secrets(f"cannot open {address}")


def test_a_value_that_a_server_quotes_is_struck_out():
    assert without_secrets("403, bad token SECRET/1", "http://h/a?t=SECRET%2F1&v=3") == "403, bad token ..."


def test_the_text_alone_is_not_asked_for(site):
    with pytest.raises(DataError, match="whole URL"):
        stream.read("".join(hide(f"{site.url}/a.csv{QUERY}")))
    assert not site.requests


def test_a_dataset_names_its_file_alone(site):
    assert stream.read(f"{site.url}/a.csv{QUERY}").attrs["source_file"] == "a.csv"
    assert {path for _, path in site.requests} == {f"/a.csv{QUERY}"}


@pytest.mark.parametrize("place", ["/day/", "/day", "/day/*.csv", "/d*/a.csv"])
def test_the_query_of_a_folder_is_sent_for_its_files(site, tmp_path, place):
    (tmp_path / "www/day/later").mkdir(parents=True)
    (tmp_path / "www/a.csv").rename(tmp_path / "www/day/a.csv")
    (source,) = Lister(FeedSettings()).list(normalise(f"{site.url}{place}{QUERY}"))
    assert reveal(source.path) == f"{site.url}/day/a.csv{QUERY}"
    assert all(path.endswith(QUERY) for _, path in site.requests)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_the_query_of_a_store_is_sent_for_its_chunks(site, tmp_path):
    stream.write(stream.simulate(duration="1min", grid_step=50), tmp_path / "a.nc")
    xr.load_dataset(tmp_path / "a.nc", decode_cf=False).to_zarr(tmp_path / "www/a.zarr")
    stream.simulate_forecast(duration="1min", grid_step=5).to_zarr(tmp_path / "www/f.zarr")
    read = stream.read(f"{site.url}/a.zarr{QUERY}", forecast=f"{site.url}/f.zarr{QUERY}")
    assert (read.attrs["background_source"], read.attrs["background_missing"]) == ("forecast f.zarr", 0)
    assert all(path.endswith(QUERY) for _, path in site.requests)


@pytest.mark.parametrize(
    "url",
    [
        "{site}/absent.csv{query}",
        "{site}/busy.csv{query}",
        "{site}/bad.csv{query}",
        "{site}/moved.csv",
        "{site}/absent/*.csv{query}",
        "{down}/a.csv{query}",
        "http://127.0.0.1:port/a.csv{query}",
        "zip://a.csv::{site}/absent.zip{query}",
        "unknown://host/a.csv{query}",
    ],
)
def test_no_error_holds_the_query(site, url):
    url = url.format(site=site.url, query=QUERY, down=f"http://127.0.0.1:{free_port()}")
    for source, forecast in ((url, ()), (f"{site.url}/a.csv", url)):
        with pytest.raises((OSError, ValueError)) as failure:
            stream.read(source, forecast=forecast)
        assert "SECRET" not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("thin {a} -o out/x.nc", 0),
        ("thin {a} {a}2 -o out/x.csv", 0),
        ("info {a}", 0),
        ("info {a} {a}", 2),
        ("info {a} --config {a}", None),
        ("thin {a} -o out/x.nc --forecast {a}", 1),
        ("restore {a} --at {a} -o out/x.nc", 1),
        ("select {a} --target absent", None),
        ("submit {a} -o out --forecast={a} --set cluster.jobs.system=slurm --dry-run", 0),
    ],
)
def test_no_command_shows_or_writes_the_query(site, tmp_path, monkeypatch, capsys, caplog, command, status):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["tsvr", *command.format(a=f"{site.url}/a.csv{QUERY}").split()])
    caplog.set_level(logging.INFO)
    with pytest.raises(SystemExit) as ended:
        app.main()
    assert ended.value.code == status if status is not None else ended.value.code
    assert "SECRET" not in f"{capsys.readouterr()} {caplog.text}"
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.glob("out/*"))
