"""BUFR out: every element of every kept subset, as ecCodes decodes it, is that of the input."""

import eccodes
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError, UsageError
from stream.loading import load_for_file
from stream.pipeline import thin_file
from stream.writers.bufr import excerpt
from tests.stream.granules import write_bufr, write_points


def subsets_of(path):
    """All the numbers of each subset. Those of an uncompressed message must be equally many."""
    subsets = []
    with path.open("rb") as file:
        while (message := eccodes.codes_bufr_new_from_file(file)) is not None:
            eccodes.codes_set(message, "skipExtraKeyAttributes", 1)
            eccodes.codes_set(message, "unpack", 1)
            count = eccodes.codes_get(message, "numberOfSubsets")
            subsets += eccodes.codes_get_array(message, "numericValues").reshape(count, -1).tolist()
            if eccodes.codes_is_defined(message, "localNumberOfObservations"):
                assert eccodes.codes_get(message, "localNumberOfObservations") == count
            eccodes.codes_release(message)
    return subsets


def thin(sources, target, **tables):
    (kept,) = thin_file(load_for_file(sources, stream.Settings(**tables), target), target)
    return kept


def swath(path, minute=0, compressed=True):
    """Two messages of 100 subsets behind a bulletin's heading, each subset a second after the one before."""
    contents = []
    for first in (0, 100):
        numbers = first + np.arange(100)
        values = {"latitude": numbers // 10 / 4 + minute, "longitude": numbers % 10 / 4, "second": numbers % 60}
        values |= {"minute": minute + numbers // 60, "airTemperature": 250 + np.sin(numbers / 7)}
        values |= {key: [value] * 100 for key, value in {"year": 2024, "month": 1, "day": 13, "hour": 3}.items()}
        contents.append(write_bufr(path, [301011, 301013, 301021, 12101], 100, values, compressed).read_bytes())
    path.write_bytes(b"\x01\r\r\n001\r\r\nISXX01 EUMS 130300\r\r\n".join([b"", *contents]))
    return path


@pytest.mark.parametrize("name", ["amsa_55", "amv2_87", "asel_139", "atms_201", "crit_202", "csrh_189", "iasi_241"])
def test_an_excerpt_of_a_real_file_has_every_element(real_file, tmp_path, name):
    source = real_file(f"bufr/{name}.bufr")
    subsets = subsets_of(source)
    for size in (1, len(subsets) // 7):
        chosen = np.sort(np.random.default_rng(size).choice(len(subsets), size, replace=False))
        (path := tmp_path / "excerpt.bufr").write_bytes(excerpt(source.read_bytes(), chosen))
        assert subsets_of(path) == [subsets[place] for place in chosen]


@pytest.mark.parametrize("compressed", [True, False])
def test_text_stays_with_its_subset(tmp_path, compressed):
    ship = "shipOrMobileLandStationIdentifier"
    values = {"latitude": [1.0, 2, 3], "longitude": [4.0, 5, 6], "airTemperature": [280.0] * 3, ship: ["A", "BC", "D"]}
    source = write_bufr(tmp_path / "a.bufr", [301021, 12101, 1011], 3, values, compressed)
    source.write_bytes(excerpt(source.read_bytes(), np.array([1, 2])))
    read = stream.read(source, categories=ship)
    assert read[read.attrs["categories"]].values.tolist() == ["BC", "D"]


def test_subsets_of_unequal_lengths_stay_whole(tmp_path):
    values = {"latitude": [1.0, 2, 3], "longitude": [4.0, 5, 6], "airTemperature": [280.0, 250, 220, 281, 282, 252]}
    source = write_bufr(tmp_path / "a.bufr", [301021, 101000, 31001, 12101], 3, values, False, [3, 1, 2])
    source.write_bytes(excerpt(source.read_bytes(), np.array([2])))
    assert subsets_of(source) == [pytest.approx([3, 6, 2, 282, 252])]


@pytest.mark.parametrize("compressed", [True, False])
def test_the_kept_rows_of_several_inputs_are_written_as_measured(tmp_path, compressed):
    sources = [swath(tmp_path / f"{minute}.bufr", minute, compressed) for minute in (0, 10)]
    kept = thin(sources, tmp_path / "kept.bufr")
    rows = sorted(zip(kept["source_file"].values, kept["source_index"].values, strict=True))
    subsets = {source.name: subsets_of(source) for source in sources}
    assert len(rows) == 40
    assert sorted(subsets_of(tmp_path / "kept.bufr")) == sorted(subsets[name][place] for name, place in rows)


def test_a_window_has_the_subsets_of_its_own_time(tmp_path):
    (incoming := tmp_path / "in").mkdir()
    for minute in (0, 10):
        swath(incoming / f"{minute}.bufr", minute)
    settings = stream.Settings(output={"format": "bufr"}, windows={"length": "12min"})
    stream.replay([incoming], tmp_path / "out", settings)
    granules, windows = (sorted((tmp_path / "out" / name).rglob("*.bufr")) for name in ("granules", "windows"))
    kept = [subset for path in granules for subset in subsets_of(path)]
    assert len(kept) == 40
    *_, earlier, later = map(subsets_of, windows)
    assert sorted(earlier) == sorted(subset for subset in kept if (0, 0) < tuple(subset[4:6]) <= (12, 0))
    assert sorted(later) == sorted(subset for subset in kept if tuple(subset[4:6]) > (12, 0))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"thinning": {"method": "superob"}}, "the means of superob"),
        ({"thinning": {"values": "fitted"}}, "fitted values"),
        ({"output": {"all_rows": True}}, "--all-rows"),
        ({"output": {"constants": {"x": 1}}}, "--constant"),
    ],
)
def test_what_a_copy_cannot_hold_is_refused(tmp_path, tables, message):
    with pytest.raises(UsageError, match=message):
        thin([swath(tmp_path / "a.bufr")], tmp_path / "kept.bufr", **tables)
    assert not (tmp_path / "kept.bufr").exists()


def test_only_bufr_becomes_bufr(tmp_path):
    with pytest.raises(DataError, match="needs a BUFR file"):
        thin([write_points(tmp_path / "a.nc", x=np.arange(4.0))], tmp_path / "kept.bufr")
