"""Reading DART's observation sequences, compared with pydartdiags and with the tables that they were written from."""

import gzip

import numpy as np
import pytest
from pydartdiags.obs_sequence.obs_sequence import ObsSequence

import stream
from kernelcore.errors import DataError
from tests.support.dart import records, write_sequence

AIRS, U, V = "AIRS_TEMPERATURE", "SAT_U_WIND_COMPONENT", "SAT_V_WIND_COMPONENT"


@pytest.fixture
def airs(tmp_path):
    return write_sequence(tmp_path / "obs_seq.final", records(AIRS, 6))


@pytest.mark.parametrize("name", [AIRS, "ACARS_TEMPERATURE", "GPSRO_REFRACTIVITY"])
def test_a_real_type_is_what_pydartdiags_reads(real_file, name):
    path = real_file("dart/obs_seq.final")
    theirs = ObsSequence(str(path)).df.query("type == @name and Data_QC <= 3 and DART_quality_control <= 3")
    ours = stream.read(path, variables=name)
    level = ours["height" if name.startswith("GPS") else "pressure"]
    np.testing.assert_allclose(
        [ours[name], ours[f"{name}_background"], ours[f"{name}_error"] ** 2, ours["lon"] % 360, ours["lat"], level],
        theirs[["observation", "prior_ensemble_mean", "obs_err_var", "longitude", "latitude", "vertical"]].T,
        atol=1e-9,
    )
    np.testing.assert_array_equal(ours["time"], theirs["time"])


@pytest.mark.parametrize("seed", range(3))
def test_components_are_paired_by_place_and_time_whatever_their_order(tmp_path, seed):
    random = np.random.default_rng(seed)
    u = records(U, 40, seed, observation=np.arange(40.0))
    v = u.assign(type=V, observation=-u["observation"]).sample(frac=1, random_state=seed)
    u, v = (each[random.random(40) < 0.8] for each in (u, v))
    winds = stream.read(write_sequence(tmp_path / "obs_seq", v, u), variables=V)
    assert set(winds["eastward_wind"].values) == set(u["observation"]) & set(-v["observation"])
    np.testing.assert_array_equal(winds["northward_wind"], -winds["eastward_wind"])
    assert winds.attrs["rejected_missing"] == len(u) + len(v) - 2 * winds.sizes["obs"]


def test_what_failed_quality_control_is_rejected(tmp_path):
    marks = {"DART quality control": [*range(9), 0, 0], "Data QC": [0] * 9 + [3, 4]}
    path = write_sequence(tmp_path / "obs_seq", records(AIRS, 11, second=np.arange(11), **marks))
    assert stream.read(path)["source_index"].values.tolist() == [0, 1, 2, 3, 9]


def test_members_give_the_background_and_a_failed_operator_gives_none(tmp_path):
    members = {"prior ensemble member      1": [1.0, -888_888.0], "prior ensemble member      2": [3.0, -888_888.0]}
    table = records(AIRS, 2, second=[0, 1], truth=7.0, **members, **{"posterior ensemble member      1": 9.0})
    copies = ["truth", "observation", *members, "posterior ensemble member      1"]
    read = stream.read(write_sequence(tmp_path / "obs_seq", table, copies=copies, qc=[]))
    np.testing.assert_array_equal(read[AIRS], table["observation"])
    np.testing.assert_array_equal(read[f"{AIRS}_members"], [[1, 3], [np.nan, np.nan]])
    np.testing.assert_array_equal(read[f"{AIRS}_background"], [2, np.nan])


def test_in_the_sea_a_height_is_a_depth(tmp_path):
    read = stream.read(write_sequence(tmp_path / "obs_seq", records("FLOAT_TEMPERATURE", 2, code=3, level=150.0)))
    assert read["depth"].values.tolist() == [150, 150]


def test_several_types_and_vertical_coordinates_need_a_choice(tmp_path):
    path = write_sequence(tmp_path / "obs_seq", records(AIRS, 3), records(AIRS, 2, code=3), records("OTHER", 1))
    with pytest.raises(DataError, match=f"--var from {AIRS}:pressure, {AIRS}:height, OTHER"):
        stream.read(path)
    with pytest.raises(DataError, match="has no type AIRS "):
        stream.read(path, variables="airs")
    assert stream.read(path, variables="airs_temperature:height")["height"].values.tolist() == [50_000] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"prior ", "prior\N{NO-BREAK SPACE}".encode()),
        lambda text: text.replace(b"\n", b"\n\n"),
        lambda text: text.replace(b"1.4399999999999999", b"0.144D+01"),
        lambda text: text.replace(b"50000.00000000000", b"\n50000.0\n"),  # as Intel's Fortran wraps a long line
        lambda text: text.replace(b"5          -1          -1", b"5,  2*-1"),
        lambda text: text.replace(b"obs_type_def", b"obs_kind_def").replace(b"observation", b"AIRS observation"),
        gzip.compress,
    ],
)
def test_other_spellings_read_the_same(airs, change):
    clean, text = stream.read(airs), airs.read_bytes()
    assert change(text) != text
    airs.write_bytes(change(text))
    assert stream.read(airs).identical(clean)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:150], "header"),
        (lambda text: text[:-200], "says 6 records, and 5 are whole"),
        (lambda text: text[:-30], "record 6"),
        (lambda text: text.replace(b"loc3d", b"loc1d"), "loc1d"),
        (lambda text: text.replace(b"observation", b"truth"), "no measured values"),
        (lambda text: text.replace(b"10 AIRS", b"11 AIRS"), "does not name the type 10"),
        (lambda text: text.replace(b"0.0000000000000000     \n", b"", 1), "record 1 should have 4 numbers"),
        (lambda text: text.replace(b"     3.", b"   203.", 1), "not in radians"),
        (lambda _: b"\x0c\0\0\0obs_sequence\x0c\0\0\0", "binary"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(airs, change, message):
    airs.write_bytes(change(airs.read_bytes()))
    with pytest.raises(DataError, match=message):
        stream.read(airs)
