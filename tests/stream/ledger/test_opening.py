"""Folders keep their settings, and those of format 1 open whole.

`folders-format-1.zip` was written by the first release. Its `feed` was replayed as CSV into `plain`, into `windows`
with windows of six hours, and into `departures` with these and a profile, a background, a budget and a fill value.
`folder-format-2.zip` is from before the ledger had summaries. Two of its granules have expired, and the ledger has only
the content of one of these.
"""

import contextlib
import json
import sqlite3
import zipfile
from pathlib import Path

import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError, UsageError
from tests.stream.runs.conftest import configured, deliver
from tests.support.rig import contents, published
from tests.support.runs import csv_rows, table, values_in

ONE = "2024-01-01T01:00:00"
FORMAT_1 = {
    "plain": {},
    "windows": {"windows_length": "6h"},
    "departures": {
        "windows_length": "6h",
        "thinning_background": True,
        "thinning_keep": 0.2,
        "input_product": "sst.toml",
        "input_fill": "-999",
        "output_sst_units": "K",
    },
}


def ledger_of(folder):
    return contextlib.closing(sqlite3.connect(Path(folder, ".tsvr/ledger.sqlite"), isolation_level=None))


def schema(folder):
    with ledger_of(folder) as ledger:
        names = sorted(ledger.execute("SELECT name FROM sqlite_master"))
        return {name: ledger.execute(f"PRAGMA table_info('{name}')").fetchall() for (name,) in names}


@pytest.fixture
def old_run(tmp_path, monkeypatch, in_process):
    """Unpack the folders of format 1 into the working folder, and give a way to replay into one as it was made."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(Path(__file__).with_name("folders-format-1.zip")) as sample:
        sample.extractall()
    for name in FORMAT_1:
        with ledger_of(name) as ledger:
            for table_name in ("sources", "granules"):
                ledger.execute(f"UPDATE {table_name} SET path = ? || path", (str(tmp_path),))
    return lambda name, **keys: stream.replay("feed", name, configured(output_format="csv", **FORMAT_1[name] | keys))


def with_background(when, value):
    header, *lines = table(when, value, rows=100).splitlines()
    return "\n".join(
        [f"{header},sst_background", *(f"{line},{value - n % 7 / 10}" for n, line in enumerate(lines)), ""]
    )


@pytest.mark.parametrize("name", FORMAT_1)
def test_a_folder_of_format_1_redoes_nothing_and_knows_its_granules(old_run, name):
    state = contents(Path(name), ".tsvr/pieces"), Path(name, ".tsvr/ledger.sqlite").read_bytes()
    before = contents(Path(name)), stream.status(name)["observations"]
    assert state == (contents(Path(name), ".tsvr/pieces"), Path(name, ".tsvr/ledger.sqlite").read_bytes())
    assert old_run(name).events["duplicate"] == 3
    assert before == (contents(Path(name)), stream.status(name)["observations"])

    Path("feed/latest.csv").write_text(with_background("2024-01-01T03:00:00", 30))
    Path("feed/b.csv").write_text(with_background("2024-01-01T02:00:00", 40))
    done = old_run(name)
    assert (done.events["thinned"], done.events["reissued"], done.window_failures) == (1, 1, 0)
    assert values_in(Path(name, "granules")).keys() == {20, 30, 40}
    assert values_in(Path(name, "windows")).keys() == ({20, 30, 40} if name != "plain" else set())
    assert len(published(Path(name), "windows")) == (name != "plain")


def test_a_folder_of_format_1_goes_on_without_a_background_where_a_new_one_uses_it(old_run):
    old_run("plain")
    Path("feed/new.csv").write_text(with_background("2024-01-02T03:00:00", 30))
    old_run("plain")
    stream.replay("feed/new.csv", "off", configured(output_format="csv", thinning_background=False))
    stream.replay("feed/new.csv", "default", configured(output_format="csv"))
    rows = {name: csv_rows(Path(name, "granules/new.csv")) for name in ("plain", "off", "default")}
    assert rows["plain"] == rows["off"] != rows["default"]
    assert stream.status("plain")["settings"]["thinning.background"] is False
    assert "thinning.background" not in stream.status("default")["settings"]
    with pytest.raises(UsageError, match=r"thinning.background was false and is true"):
        old_run("plain", thinning_background=True)


def test_a_folder_of_format_1_goes_on_with_fitted_motion_vectors_until_told_otherwise(old_run, real_file):
    def winds(folder, keys):
        stream.replay(real_file("bufr/amv*"), folder, stream.Settings.load(None, {"output.format": "csv"} | keys))
        return [row["eastward_wind"] for row in csv_rows(*Path(folder).glob("granules/amv*"))]

    raw = {"products.amv-bufr.thinning.values": "raw"}
    assert winds("plain", {}) == winds("fitted", {"thinning.values": "fitted"}) != winds("new", {})
    assert winds("plain", raw) == winds("new", {})


def test_an_ioda_folder_of_format_1_goes_on_in_kelvins_where_a_new_one_follows_its_input(old_run):
    record = json.loads(Path("plain/.tsvr/folder.json").read_text())
    record["settings"]["output.format"] = '"ioda"'
    Path("plain/.tsvr/folder.json").write_text(json.dumps(record))
    Path("sst.csv").write_text(table(ONE, column="sea_surface_temperature (degC)"))
    stream.write(stream.read("sst.csv", error=0.5), "celsius.nc", format="ioda", sst_units="C")
    for folder, expected in (("plain", 293.15), ("new", 20)):
        stream.replay("celsius.nc", folder, configured(output_format="ioda"))
        values = xr.load_dataset(f"{folder}/granules/celsius.nc", group="ObsValue")["seaSurfaceTemperature"]
        assert float(values.mean()) == pytest.approx(expected, abs=0.2)
    with pytest.raises(UsageError, match="sst_units"):
        stream.replay("celsius.nc", "new", configured(output_format="ioda", output_sst_units="K"))


def test_an_upgraded_ledger_has_the_tables_of_a_new_one(old_run):
    old_run("windows")
    stream.replay("feed/latest.csv", "new")
    assert schema("windows") == schema("new")
    assert stream.status("windows")["products"]["generic"]["granules"] == 2


def test_a_folder_of_format_2_without_summaries_still_knows_its_granules_and_expired_contents(old_run):
    Path("feed").rename("feed-1")
    with zipfile.ZipFile(Path(__file__).with_name("folder-format-2.zip")) as sample:
        sample.extractall()
    with ledger_of("retained") as ledger:
        ledger.execute("UPDATE sources SET path = ? || path", (str(Path.cwd()),))
    assert stream.status("retained")["granules"]["thinned"] == 3
    done = stream.replay("feed", "retained", configured(output_format="csv"))
    assert (done.events["duplicate"], published(Path("retained"))) == (3, ["current.csv"])
    stream.replay("feed/current.csv", "new")
    assert schema("retained") == schema("new")


def test_a_granule_that_format_1_never_got_into_place_is_made_again(old_run):
    Path("plain/granules/b.csv").unlink()
    with ledger_of("plain") as ledger:
        ledger.execute("INSERT INTO moves VALUES (1, 'granules/.part.0123456789ab.tmp', 'granules/b.csv')")
    old_run("plain")
    assert published(Path("plain")) == ["b.csv", "copy.csv"]


def test_pieces_of_format_1_share_a_window_with_new_ones_and_a_newer_format_is_refused(output, granules, in_process):
    with zipfile.ZipFile(Path(__file__).with_name("state-format-1.zip")) as sample:
        sample.extractall(output)
    assert stream.status(output)["products"]["synthetic"]["granules"] == 1
    stream.replay(granules[1], output, configured(windows_length="1h", windows_offset="30min"))
    (window,) = output.glob("windows/*")
    assert stream.open_thinned(window).attrs["granule_count"] == 2
    record = output / ".tsvr/folder.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 3}))
    with pytest.raises(DataError, match="newer tsvr"):
        stream.status(output)


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": "1"}', '{"format_version": 1}'])
def test_a_damaged_record_is_said_to_be(output, text):
    (output / ".tsvr").mkdir(parents=True)
    (output / ".tsvr/folder.json").write_text(text)
    with pytest.raises(DataError, match="is damaged"):
        stream.status(output)


def test_other_settings_are_refused_by_name_unless_nothing_was_thinned(granules, output, in_process):
    assert stream.replay(granules[0], output, configured(input_variables="absent")).failed
    assert not stream.replay(granules[0], output).failed
    with pytest.raises(UsageError, match=r"thinning.keep was unset and is 0.2"):
        stream.replay(granules[1], output, configured(thinning_keep=0.2))
    assert len(published(output)) == 1


def test_a_folder_with_strange_files_is_refused(granules, output):
    deliver(granules[0], output / "granules" / granules[0].name)
    with pytest.raises(UsageError, match="no ledger accounts for"):
        stream.replay(granules[0], output)


def test_a_state_folder_can_be_shared_and_is_remembered(granules, tmp_path, in_process):
    settings = configured(feed_state_dir=str(tmp_path / "state"))
    for name in ("one", "two"):
        assert stream.replay(granules[0], tmp_path / name, settings).events["thinned"] == 1
    assert stream.replay(granules[0], tmp_path / "one").done_before == 1
    (tmp_path / "state").rename(tmp_path / "moved")
    with pytest.raises(DataError, match="is missing"):
        stream.replay(granules[0], tmp_path / "one")
    assert stream.replay(granules[0], tmp_path / "one", configured(feed_state_dir=str(tmp_path / "moved"))).done_before
    assert stream.status(tmp_path / "one")["granules"]["thinned"] == 1
