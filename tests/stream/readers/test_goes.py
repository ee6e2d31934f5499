"""The GOES products that have no real sample: their variables, on the grid of the one that has."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError
from thinning.observations import category_names, rejections, value_names

FIELD = np.add.outer(np.arange(10.0), np.arange(10.0))
CORNER = FIELD < 2  # three pixels


@pytest.fixture
def sector(real_file):
    with xr.open_dataset(real_file("other/OR_ABI-L2-LST*"), decode_cf=False) as whole:
        return whole.isel(x=slice(10), y=slice(10)).load()


def image(values, **about):
    return ("y", "x", "pressure")[: values.ndim], values, {"grid_mapping": "goes_imager_projection"} | about


def product(sector, path, **variables):
    sector.drop_vars(["LST", "DQF"]).assign(variables).to_netcdf(path)
    return path


def test_each_band_has_its_own_flag_and_goes_to_ioda_as_a_radiance(sector, tmp_path):
    bands = {}
    for band in (8, 13):
        bands[f"CMI_C{band:02}"] = image(250 + FIELD, units="K", standard_name="toa_brightness_temperature")
        bands[f"DQF_C{band:02}"] = image(np.int8(CORNER * (band == 8)))
    read = stream.read(product(sector, tmp_path / "bands.nc", **bands), error=1)
    assert (read.attrs["product"], value_names(read)) == ("goes-abi-bands", ["CMI_ch8", "CMI_ch13"])
    assert read["CMI_ch8"].isnull().values.tolist() == CORNER.ravel().tolist()
    stream.write(read, tmp_path / "bands.ioda")
    with netCDF4.Dataset(tmp_path / "bands.ioda") as file:
        assert file["ObsValue/brightnessTemperature"][:, 1].tolist() == (250 + FIELD).ravel().tolist()


def test_a_sounding_is_screened_by_its_overall_flag_at_every_level(sector, tmp_path):
    sector = sector.assign_coords(pressure=("pressure", [950.0, 925.0], {"units": "hPa"}))
    flags = image(np.int8(CORNER), flag_values=np.int8([0, 1]))
    profiles = image(280 + FIELD[..., None] - [0, 2], units="K")
    read = stream.read(product(sector, tmp_path / "sounding.nc", LVT=profiles, DQF_Overall=flags))
    assert (read.attrs["product"], rejections(read)) == ("goes-abi-sounding", {"flagged": 6})
    assert category_names(read) == ["pressure"]
    assert read["pressure"].values[:2].tolist() == [95_000, 92_500]


def test_a_bit_that_only_informs_rejects_nothing(sector, tmp_path):
    meanings = "day_algorithm_pixel_qf night_algorithm_pixel_qf good_quality_qf degraded_due_to_twilight_qf"
    flags = image(np.int8(1 + 2 * CORNER), flag_masks=np.int8([1, 1, 30, 30]), flag_meanings=meanings)
    assert rejections(stream.read(product(sector, tmp_path / "cod.nc", COD=image(FIELD), DQF=flags))) == {"flagged": 3}


def test_an_array_that_left_its_grid_mapping_behind_says_so(sector):
    with pytest.raises(DataError, match="lacks its grid mapping goes_imager_projection; give the whole Dataset"):
        stream.read(sector["LST"])
