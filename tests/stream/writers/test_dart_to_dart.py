"""From one observation sequence to another: what is thinned changes, and nothing else does."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from stream.loading import load_for_file
from stream.pipeline import thin_file
from tests.stream.granules import winds
from tests.support.dart import read_sequence, records, write_sequence

AIRS, SONDE, GPS = "AIRS_TEMPERATURE", "RADIOSONDE_TEMPERATURE", "GPSRO_REFRACTIVITY"
U, V = "SAT_U_WIND_COMPONENT", "SAT_V_WIND_COMPONENT"
OCCULTATION = "gpsroref     504\n   0.0   0.0   0.0   0.0   0.0   0.0      GPSREF\n"


@pytest.fixture
def thin(tmp_path):
    def run(*sources, **tables):
        target = tmp_path / "obs_seq.out"
        settings = stream.Settings.checked({"cluster": {"workers": 1}} | tables)
        thin_file(load_for_file(sources, settings, target), target)
        return target

    return run


@pytest.fixture
def mixed(tmp_path):
    u = records(U, 100, 1)
    tables = [records(AIRS, 200), u, u.assign(type=V), records(GPS, 20, 2, code=3, extra=OCCULTATION)]
    return write_sequence(tmp_path / "obs_seq.final", *tables)


def words_of_records(path):
    """How often each record occurs, as its words without its number and its links."""
    texts = re.split(r"OBS +\d+", path.read_text())[1:]
    return Counter(tuple(re.sub(r"\S+ +\S+ +(\S+\s+obdef)", r"\1", text).split()) for text in texts)


def counts(path):
    return read_sequence(path)["type"].value_counts().to_dict()


def test_the_real_file_loses_only_records_of_the_chosen_type(real_file, thin):
    source = real_file("dart/obs_seq.final")
    target = thin(source, input={"variables": AIRS}, thinning={"keep": 0.5, "values": "raw"})
    before, after = words_of_records(source), words_of_records(target)
    assert not after - before
    assert Counter(words[words.index("kind") + 1] for words in (before - after).elements()) == {"83": 81 - 21}
    assert set(read_sequence(target).query("type == @AIRS")["DART_quality_control"]) == {0}


def test_each_type_has_its_own_budget_and_winds_stay_in_pairs(mixed, thin):
    target = thin(mixed, thinning={"keep": 0.2, "background": False})
    assert counts(target) == {AIRS: 40, U: 20, V: 20, GPS: 4}
    table = read_sequence(target)
    assert set(table.query("type == @U")["latitude"]) == set(table.query("type == @V")["latitude"])
    # Only the retrieval is a smooth field, and so fitted.
    changed = words_of_records(target) - words_of_records(mixed)
    assert {words[words.index("kind") + 1] for words in changed} == {"10"}
    fitted = table.query("type == @AIRS")
    assert (fitted["observation"] - 280 - np.sin(fitted["latitude"])).abs().max() < 0.5


def test_a_changed_error_is_written_beside_the_extra_lines(mixed, thin):
    table = read_sequence(thin(mixed, input={"variables": GPS, "inflate_error": 2}, thinning={"keep": 0.5}))
    kept = table.query("type == @GPS")
    np.testing.assert_allclose(kept["obs_err_var"], [4 * 1.44] * 10)
    assert all(lines[0].split() == ["gpsroref", "504"] and len(lines) == 2 for lines in kept["metadata"])


def test_channels_at_one_place_are_not_merged(tmp_path, thin):
    lines = "mw\n 1.0 2.0\n 1 19 3 {}\n 0.0 0.0\n 77\n"
    channels = [records("NOAA_19_AMSUA_TB", 50, code=-2, extra=lines.format(channel)) for channel in (5, 6)]
    text = thin(write_sequence(tmp_path / "in", *channels), thinning={"method": "box", "keep": 1}).read_text()
    assert text.count(" 1 19 3 5\n") == text.count(" 1 19 3 6\n") > 25


def test_means_are_written_where_they_are_with_the_mean_prior(mixed, thin):
    table = read_sequence(thin(mixed, input={"variables": AIRS}, thinning={"method": "superob"})).query("type == @AIRS")
    np.testing.assert_allclose(table["prior_ensemble_mean"] - table["observation"], 0.5)
    assert not set(table["latitude"].round(8)) <= set(records(AIRS, 200)["lat"].round(8))
    with pytest.raises(UsageError, match=f"extra lines of {GPS}"):
        thin(mixed, thinning={"method": "superob"})


def test_all_rows_marks_what_was_not_kept(tmp_path, thin):
    u = records(U, 50)
    source = write_sequence(tmp_path / "in", u, u.assign(type=V)[1:])
    table = read_sequence(thin(source, thinning={"method": "random", "keep": 0.2}, output={"all_rows": True}))
    assert (len(table), (table["Data_QC"] <= 3).sum()) == (99, 20)


def test_sequences_and_products_merge_and_no_record_comes_twice(mixed, tmp_path, thin):
    copy = write_sequence(tmp_path / "b", records(AIRS, 200)[:50], records(SONDE, 7), copies=["observation"], qc=[])
    stream.write(winds(10), tmp_path / "winds.nc")
    tables = {"products": {"dart": {"input": {"variables": "none"}}}, "thinning": {"method": "random"}}
    table = read_sequence(thin(mixed, copy, tmp_path / "winds.nc", **tables))
    scatterometer = {"QKSWND_U_WIND_COMPONENT": 10, "QKSWND_V_WIND_COMPONENT": 10}
    assert table["type"].value_counts().to_dict() == {AIRS: 200, U: 100, V: 100, GPS: 20, SONDE: 7} | scatterometer
    sondes = table.query("type == @SONDE")
    assert (sondes["Data_QC"] == 0).all()
    assert not (sondes["prior_ensemble_mean"] > 0).any()


def test_without_its_other_copies_a_sequence_has_the_header_of_any_other_file(mixed, thin):
    target = thin(mixed, input={"variables": "none"}, output={"dart_copies": False})
    assert "num_copies: 1 num_qc: 1\nnum_obs: 420 max_num_obs: 420\nobservation\nData QC\n" in target.read_text()
    assert set(read_sequence(target).query("type == @AIRS")["observation"]) == set(records(AIRS, 200)["observation"])


@pytest.mark.parametrize("method", ["random", "superob"])
def test_the_times_of_an_idealised_model_come_back(tmp_path, thin, method):
    source = write_sequence(tmp_path / "in", records(SONDE, 50, day=3, second=600))
    stream.write(stream.read(source), tmp_path / "obs_seq.whole")
    for path in (thin(source, thinning={"method": method}), tmp_path / "obs_seq.whole"):
        assert {words[-3:-1] for words in words_of_records(path)} == {("600", "3")}


def test_one_error_cannot_serve_several_types(mixed, thin):
    with pytest.raises(UsageError, match="one --error cannot serve several types"):
        thin(mixed, input={"error": 1})


def test_from_python_a_type_keeps_its_name_and_level(mixed, tmp_path):
    source = write_sequence(tmp_path / "in", records("METAR_ALTIMETER", 3, code=-1, level=120.0))
    stream.write(stream.read(source), tmp_path / "obs_seq.out")
    table = read_sequence(tmp_path / "obs_seq.out")[["type", "vertical", "vert_unit"]]
    assert table.drop_duplicates().to_numpy().tolist() == [["METAR_ALTIMETER", 120, "surface (m)"]]
    with pytest.raises(DataError, match="extra lines"):
        stream.write(stream.read(mixed, variables=GPS), tmp_path / "obs_seq.out")


def test_chunks_and_windows_hold_every_passing_record_once_even_after_the_input_is_gone(tmp_path):
    (folder := tmp_path / "in").mkdir()
    u = records(U, 100, second=np.repeat([600, 4200], 50))
    sondes = records(SONDE, 4, second=[0, 3600, 3601, 10_000])
    first = write_sequence(folder / "a", records(AIRS, 100, second=900), u, u.assign(type=V), sondes)
    tables = {"input": {"variables": [AIRS, U]}, "thinning": {"method": "random", "keep": 0.2}}
    tables |= {"output": {"format": "dart"}, "windows": {"length": "1h"}, "feed": {"chunk": "1h"}}
    settings = stream.Settings.checked(tables | {"cluster": {"workers": 1}})
    stream.replay(str(folder), tmp_path / "run", settings)
    chunks = pd.concat(map(read_sequence, (tmp_path / "run").glob("granules/**/*.out")))
    assert chunks["type"].value_counts().to_dict() == {AIRS: 20, U: 20, V: 20, SONDE: 4}

    known = words_of_records(first)
    first.unlink()
    write_sequence(folder / "b", sondes[1:2], records(SONDE, 1, 5, second=100))  # which has none of the chosen types
    stream.replay(str(folder), tmp_path / "run", settings)
    windows = sorted((tmp_path / "run" / "windows").glob("*.out"))
    expected = [{SONDE: 1}, {AIRS: 20, U: 10, V: 10, SONDE: 2}, {U: 10, V: 10, SONDE: 1}, {SONDE: 1}]
    assert list(map(counts, windows)) == expected
    assert set(read_sequence(windows[2]).query("type == @U")["observation"]) < set(u["observation"][50:])
    assert all(words[:5] in {each[:5] for each in known} for words in words_of_records(windows[2]))


def test_the_next_cycle_under_the_same_name_does_not_withdraw_the_records_that_passed(tmp_path):
    tables = {"input": {"variables": "none"}, "output": {"format": "dart"}, "cluster": {"workers": 1}}
    settings = stream.Settings.checked(tables | {"thinning": {"method": "random"}})
    for day in (153_005, 153_006):
        source = write_sequence(tmp_path / "obs_seq.in", records(SONDE, 3, day=day))
        stream.replay(str(source), tmp_path / "run", settings)
    assert list(map(counts, (tmp_path / "run").glob("granules/**/*.out"))) == [{SONDE: 3}] * 2
