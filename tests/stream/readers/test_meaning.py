"""What changes the meaning of a number is honoured or refused: units, older dimensions, ids and line breaks."""

import netCDF4
import numpy as np
import pytest

import stream
from kernelcore.errors import DataError
from tests.stream.granules import LAT, LON, TIME, write_netcdf, write_points

VALUES = np.array([1.5, 2.5, 3.5, 4.5])


@pytest.mark.parametrize(
    ("units", "name", "error_units", "expected"),
    [
        ("K", "x_error", "K2", 0.5),
        ("degC", "x_error", "kelvin^2", 0.5),
        ("cm/s", "x_error", "m2 s-2", 50),
        ("mol/m2", "x_error", "mol2 m-4", 0.5),
        ("", "x_error", "K2", 0.5),
        ("K", "error_variance", "", 0.5),
        ("m-2", "x_error", "m-2", 0.25),
        ("1e-3", "x_error", "PSU", 0.25),
        ("dBZ", "x_error", "dB", 0.25),
    ],
)
def test_an_error_may_be_a_variance(tmp_path, units, name, error_units, expected):
    error = (np.full(4, 0.25), {"units": error_units})
    path = write_points(tmp_path / "a", x=(VALUES, {"units": units}), **{name: error})
    np.testing.assert_allclose(stream.read(path, variables="x", error=name)["x_error"], expected)


@pytest.mark.parametrize("companion", ["x_error", "x_background"])
def test_a_companion_in_other_units_is_not_relabelled(tmp_path, companion):
    path = write_points(tmp_path / "a", x=(VALUES, {"units": "K"}), **{companion: (VALUES, {"units": "%"})})
    with pytest.raises(DataError, match=f"{companion} is in %, which cannot be converted to the K of x"):
        stream.read(path)


def test_ioda_on_nlocs_and_nchans_keeps_its_columns_and_channels(tmp_path):
    variables = {
        "nlocs": ("nlocs", np.arange(2), {}),
        "nchans": ("nchans", [7, 9], {}),
        "MetaData/latitude": ("nlocs", [1.0, 2.0], LAT),
        "MetaData/longitude": ("nlocs", [1.0, 2.0], LON),
        "MetaData/dateTime": ("nlocs", [0, 1], TIME),
        "MetaData/sensorZenithAngle": ("nlocs", [10.0, 20.0], {}),
        "MetaData/sensorCentralFrequency": ("nchans", [50.0, 60.0], {}),
        "ObsValue/brightnessTemperature": ("nlocs nchans", 200 + VALUES.reshape(2, 2), {"units": "K"}),
        "ObsBias/brightnessTemperature": ("nlocs nchans", VALUES.reshape(2, 2), {"units": "K"}),
    }
    stream.write(stream.read(write_netcdf(tmp_path / "a", variables), error=1), tmp_path / "b.ioda")
    with netCDF4.Dataset(tmp_path / "b.ioda") as file:
        assert (set(file.variables), file["Channel"][:].tolist()) == ({"Location", "Channel"}, [7, 9])
        for name in list(variables)[5:]:
            np.testing.assert_array_equal(file[name][:], variables[name][1])


@pytest.mark.parametrize("ids", [["3E2345", "3E2346", "400123"], ["12E3", "120e2", "12000"]])
def test_ids_that_look_like_exponents_stay_as_typed(tmp_path, ids):
    (tmp_path / "a").write_text("lat,lon,t,id\n" + "".join(f"1,2,220.5,{each}\n" for each in ids))
    assert stream.read(tmp_path / "a", variables="t", categories="id")["id"].values.tolist() == ids
    assert stream.read(tmp_path / "a", variables="t", reject=f"id == {ids[0]}")["source_index"].values.tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize("name", ["Pier\nhead", "Pier,\n\n1,2,3", 'Pier\n# 7 ""A""'])
@pytest.mark.parametrize("row", [0, 2])
@pytest.mark.parametrize("heading", ["sst", '"sst\n(degC)"'])
def test_a_quoted_cell_may_span_lines(tmp_path, name, row, heading):
    cells = [f'"{name}"' if number == row else "Reef" for number in range(3)]
    rows = "".join(f"{cell},{number},5,26.5\n" for number, cell in enumerate(cells))
    (tmp_path / "a").write_text(f'# 5" of rain\nplace,lat,lon,{heading}\n{rows}')
    read = stream.read(tmp_path / "a", variables="sst", carry="place")
    assert (read["lat"].values.tolist(), read["place"].values[row]) == ([0, 1, 2], name.replace('""', '"'))


@pytest.mark.parametrize(
    ("standard_name", "units", "name", "factor"),
    [
        ("eastward_wind", "knots", "windEastward", 0.514444),
        ("sea_surface_height_above_geoid", "cm", "absoluteDynamicTopography", 0.01),
        ("sea_ice_area_fraction", "%", "seaIceFraction", 0.01),
    ],
)
def test_values_reach_ioda_in_its_units(tmp_path, standard_name, units, name, factor):
    path = write_points(
        tmp_path / "a", x=(VALUES, {"standard_name": standard_name, "units": units}), x_background=VALUES
    )
    stream.write(stream.read(path, error=2), tmp_path / "b.ioda")
    with netCDF4.Dataset(tmp_path / "b.ioda") as file:
        for group, expected in {"ObsValue": VALUES, "ObsError": 2, "ProductBackground": VALUES}.items():
            np.testing.assert_allclose(file[f"{group}/{name}"][:], expected * factor, rtol=1e-5)
