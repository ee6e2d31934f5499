"""Folders keep their settings, and those of earlier releases open whole.

`folders-format-1.zip` was written by the first release. Its `feed` was replayed as CSV into `plain`, into `windows`
with windows of six hours, and into `departures` with these and a profile, a background, a budget and a fill value.
`folders-format-2.zip` was written by the second, with every row kept. Its `a.csv` and `b.csv` were replayed into `csv`
and `cf`, and with windows into `retained`, where a daemon with `--retain` had let `old-*.csv` expire before.
"""

import contextlib
import hashlib
import json
import sqlite3
import zipfile
from pathlib import Path

import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import look_at
from tests.stream.ledger.conftest import EVERY_ROW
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
FORMAT_2 = {
    "retained": EVERY_ROW,
    "csv": EVERY_ROW | {"windows_length": None},
    "cf": EVERY_ROW | {"windows_length": None, "output_format": "cf"},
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
    backgrounds = (float(line.rpartition(",")[2]) - n % 7 / 100 for n, line in enumerate(lines))
    return "\n".join([f"{header},sst_background", *map("{},{}".format, lines, backgrounds), ""])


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


@pytest.fixture
def format_2(tmp_path, monkeypatch, in_process):
    """Unpack the folders of format 2 into the working folder, and give a way to replay into one as it was made."""
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(Path(__file__).with_name("folders-format-2.zip")) as sample:
        sample.extractall()
    for name in FORMAT_2:
        with ledger_of(name) as ledger:
            for table_name in ("sources", "granules", "aliases"):
                ledger.execute(f"UPDATE {table_name} SET path = ? || path", (str(tmp_path),))
    return lambda name, inputs="feed": stream.replay(inputs, name, configured(**FORMAT_2[name]))


def test_a_folder_of_format_2_still_knows_its_granules_and_its_expired_inputs(format_2):
    before = contents(Path("retained")), stream.status("retained")["observations"]
    assert before[1]["read"] == 5 * 12
    assert format_2("retained").events["duplicate"] == 5
    assert (contents(Path("retained")), stream.status("retained")["observations"]) == before
    stream.replay("feed/a.csv", "new")
    assert schema("retained") == schema("new")


@pytest.mark.parametrize("name", FORMAT_2)
@pytest.mark.parametrize(("other", "event"), [({}, "reissued"), ({"lat": 30}, "thinned"), ({"column": "t"}, "thinned")])
def test_a_granule_of_format_2_is_replaced_only_by_what_covers_it(format_2, name, other, event):
    Path("feed/a.csv").write_text(table("2024-01-02T01:00:00", 11, **other))
    assert format_2(name, "feed/a.csv").events[event] == 1


@pytest.mark.parametrize("memory", ["has the paths", "was full"])
def test_the_expired_files_in_the_feed_of_a_folder_of_format_2_are_not_even_opened(format_2, memory):
    old = sorted((look_at(str(path.resolve())) for path in Path("feed").glob("old-*")), key=lambda each: each.changed)
    positions = sorted(f"{source.changed:020} {source.path}" for source in old)
    # The stamps and the hashes of the paths are those of the place where the sample was made.
    with ledger_of("retained") as ledger:
        ledger.execute("UPDATE facts SET value = ? WHERE name LIKE '%feed'", (json.dumps(str(Path("feed").resolve())),))
        ledger.execute("UPDATE summaries SET first = ?, last = ?", (positions[0], positions[-1]))
        if memory == "was full":
            ledger.execute("UPDATE remembered SET entries = zeroblob(125000) WHERE list = 'marks'")
        else:
            pairs = [text for source in old for text in (source.path.encode(), Path(source.path).read_bytes())]
            entries = b"".join(hashlib.sha256(text).digest()[:8] for text in pairs)
            ledger.execute("REPLACE INTO remembered VALUES ('paths', 0, ?)", (entries,))
    Path("feed/new.csv").write_text(table("2023-01-01T01:00:00"))
    done = format_2("retained")
    assert (done.done_before, done.events["thinned"]) == (3, 1)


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
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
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
