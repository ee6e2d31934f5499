"""A whole spectrum is stored on a dimension, and comes back as the columns that it was."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError
from stream.formats.spectra import MOST_APART
from tests.stream.writers.test_writing import assert_follows_cf


def spectrum(count: int = MOST_APART + 1) -> xr.Dataset:
    """With its channels out of order, the first of them dead, and a carried column for each."""
    rng = np.random.default_rng(0)
    lat, lon = np.mgrid[0:6, 0:6].reshape(2, -1) / 4
    place = {"lat": ("obs", lat), "lon": ("obs", lon), "time": ("obs", np.full(36, np.datetime64("2024-01-01", "ns")))}
    variables, names = {}, [f"brightness_temperature_ch{2 * number}" for number in range(count, 0, -1)]
    for number, name in enumerate(names):
        about = {"units": "K", "standard_name": "toa_brightness_temperature", "wavenumber_per_m": 9e4 - 25.0 * number}
        variables[name] = ("obs", 250 + lat + rng.normal(0, 0.2, 36) if number else lat * np.nan, about)
        variables[f"{name}_error"] = ("obs", np.full(36, 1 + number / count), {"units": "K"})
        variables[f"{name}_background"] = ("obs", 250 + lat, {"units": "K"})
        place[f"mark_ch{2 * (count - number)}"] = ("obs", np.arange(36) + number, {"long_name": f"mark {number}"})
    return xr.Dataset(variables, place, {"channel_variables": " ".join(names)})


@pytest.fixture(scope="module")
def observations():
    return spectrum()


@pytest.fixture(scope="module")
def kept(observations):
    return thinning.thin(observations, keep=0.25)


@pytest.fixture(scope="module")
def path(kept, tmp_path_factory):
    stream.write(kept, path := tmp_path_factory.mktemp("spectra") / "kept.nc")
    return path


def test_a_spectrum_lies_on_a_dimension(kept, path):
    stored = xr.load_dataset(path)
    assert (stored.attrs["tsvr_format_version"], len(stored.variables) < 30) == (3, True)
    one = stored.sel(channel=16)
    for suffix in ("", "_raw", "_error", "_background", "_misfit"):
        np.testing.assert_array_equal(
            one[f"brightness_temperature{suffix}"], kept[f"brightness_temperature_ch16{suffix}"]
        )
    assert one["brightness_temperature_wavenumber_per_m"] == kept["brightness_temperature_ch16"].wavenumber_per_m
    assert_follows_cf(path)


def test_fewer_channels_are_a_variable_each(tmp_path):
    names = [f"brightness_temperature_ch{2 * number + 2}" for number in range(MOST_APART)]
    stream.write(spectrum(MOST_APART)[names].reset_coords(drop=True), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert (file.tsvr_format_version, list(file.variables)) == (2, names)


def test_it_opens_as_it_was(kept, observations, path):
    opened = stream.open_thinned(path)
    names = thinning.observations.value_names(kept)
    assert (thinning.observations.value_names(opened), set(opened.coords)) == (names, set(kept.coords))
    assert opened.variables.keys() == kept.variables.keys()
    assert all(opened.variables[name].equals(column) for name, column in kept.variables.items())
    for name in (*names, "mark_ch16"):
        assert {"long_name": name.replace("_", " ")} | kept.variables[name].attrs == opened.variables[name].attrs
    here, there = (thinning.restore(each, at=observations)[names[5]] for each in (opened, kept))
    np.testing.assert_array_equal(here, there)


@pytest.mark.parametrize("opening", [str, xr.load_dataset])
def test_it_reads_as_observations(kept, path, opening):
    read = stream.read(opening(path), channels="16,2")
    assert thinning.observations.value_names(read) == ["brightness_temperature_ch16", "brightness_temperature_ch2"]
    for name in ("mark_ch16", *(f"brightness_temperature_ch16{each}" for each in ("", "_error", "_background"))):
        np.testing.assert_array_equal(read[name], kept[name])
    assert read["brightness_temperature_ch2"].wavenumber_per_m == kept["brightness_temperature_ch2"].wavenumber_per_m
    assert "tsvr_spectra" not in read.attrs


def test_an_empty_one_keeps_its_channels(kept, tmp_path):
    stream.write(kept.isel(obs=slice(0)), tmp_path / "a.nc")
    assert stream.open_thinned(tmp_path / "a.nc").variables.keys() == kept.variables.keys()


def test_a_column_named_channel_is_not_replaced(observations, tmp_path):
    values = observations[thinning.observations.value_names(observations)].reset_coords(drop=True)
    stream.write(values.assign_coords(channel=("obs", np.arange(36))), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert (file["channel"].dimensions, len(file.variables)) == (("obs",), MOST_APART + 2)


@pytest.mark.parametrize("opening", [stream.read, stream.open_thinned])
def test_one_that_has_lost_its_numbers_is_refused(path, tmp_path, opening):
    xr.load_dataset(path).drop_vars("channel").to_netcdf(tmp_path / "a.nc")
    with pytest.raises(DataError, match="the channels' numbers"):
        opening(tmp_path / "a.nc")
