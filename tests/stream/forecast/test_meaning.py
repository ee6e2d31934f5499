"""A field's axes, levels, statistic and land are established, or the field is refused."""

import numpy as np
import pyproj
import pytest
import xarray as xr

from kernelcore.errors import DataError
from tests.support.forecasts import (
    after,
    along_axes,
    backgrounds,
    grib_handle,
    gridded,
    observed,
    regular_keys,
    saved,
    sea,
    true_wind,
    write_grib,
)

POLAR = pyproj.Proj(proj="stere", lat_0=90, lat_ts=60, lon_0=-105, R=6_371_229)
X = np.arange(-20, 21) * 1e5 + 3e4
LON, LAT = POLAR(*np.meshgrid(X, X), inverse=True)
ALONG = along_axes(true_wind(LAT, LON), np.radians(-105 - LON))
AROUND_THE_POLE = np.array([75, 78, 80.5, 84, 89.7, 90]), np.array([-105, -165, -15, 75, 20, 0.0])
CURRENT = ("eastward_sea_water_velocity", "northward_sea_water_velocity")
BOX = regular_keys([30, 20, 10], [0, 10, 20])
SIGMA = np.array([0.1, 0.3, 0.5, 0.7, 0.9, 1.0])


def message(value, **keys):
    return grib_handle("GRIB2", np.broadcast_to(value, (3, 3)), **BOX, **keys)


def parameter(discipline, category, number, surface, value=0, digits=0):
    keys = {"discipline": discipline, "parameterCategory": category, "parameterNumber": number}
    level = {"scaleFactorOfFirstFixedSurface": digits, "scaledValueOfFirstFixedSurface": value}
    return keys | {"typeOfFirstFixedSurface": surface} | level


def on_the_map(fields, names, about=({}, {}), **coordinates):
    variables = {name: (("y", "x"), *each) for name, *each in zip(names, fields, about, strict=True)}
    return xr.Dataset(variables, {"lat": (("y", "x"), LAT), "lon": (("y", "x"), LON)} | coordinates)


def is_the_true_wind(path, names=("eastward_wind", "northward_wind"), **settings):
    found = backgrounds(observed(*AROUND_THE_POLE, names=names), path, **settings)
    return np.abs(found - true_wind(*AROUND_THE_POLE)).max() < 0.03


@pytest.mark.parametrize("is_along_grid", [True, False])
@pytest.mark.parametrize(("names", "first"), [(("eastward_wind", "northward_wind"), (0, 2)), (CURRENT, (10, 1))])
def test_any_vector_on_a_polar_grib_grid_follows_its_flag(tmp_path, names, first, is_along_grid):
    keys = {"Nx": 41, "Ny": 41, "DxInMetres": 1e5, "DyInMetres": 1e5, "jScansPositively": 1, "shapeOfTheEarth": 6}
    keys |= {"latitudeOfFirstGridPointInDegrees": LAT[0, 0], "longitudeOfFirstGridPointInDegrees": LON[0, 0] % 360}
    keys |= {"orientationOfTheGridInDegrees": 255, "LaDInDegrees": 60, "resolutionAndComponentFlags": 8 * is_along_grid}
    level = (1,) if first[0] else (103, 10)
    messages = [
        grib_handle("polar_stereographic_sfc_grib2", values, **keys, **parameter(*first, number, *level))
        for number, values in enumerate(ALONG if is_along_grid else true_wind(LAT, LON), 2)
    ]
    assert is_the_true_wind(write_grib(tmp_path / "f", *messages), names)


@pytest.mark.parametrize(
    ("names", "about", "named"),
    [
        (("UGRD_10maboveground", "VGRD_10maboveground"), ({}, {}), {}),
        (("a", "b"), ({"standard_name": "u_component"}, {}), {"wind": "a,b"}),
        # cfgrib calls every u eastward, and has no flag to copy from the polar template.
        (
            ("u10", "v10"),
            [
                {"GRIB_shortName": f"10{c}", "standard_name": f"{way}ward_wind"}
                for c, way in (("u", "east"), ("v", "north"))
            ],
            {},
        ),
    ],
)
def test_a_turned_grid_that_does_not_state_its_axes_is_asked_about(tmp_path, names, about, named):
    for axes, fields in (("grid", ALONG), ("earth", true_wind(LAT, LON))):
        path = saved(on_the_map(fields, names, about), tmp_path / f"{axes}.nc")
        assert is_the_true_wind(path, forecast_variables=named, forecast_axes=axes)
    with pytest.raises(DataError, match="give --forecast-axes grid"):
        is_the_true_wind(path, forecast_variables=named)


def test_a_grid_that_is_not_turned_needs_no_answer(tmp_path):
    lon, lat = np.meshgrid(np.arange(0, 40.0, 4), np.arange(40, 80.0, 4))
    forecast = xr.Dataset(
        {
            name: (("j", "i"), each)
            for name, each in zip(("u10", "v10", "lat", "lon"), (*true_wind(lat, lon), lat, lon), strict=True)
        }
    )
    found = backgrounds(observed(60, 20), saved(forecast, tmp_path / "f.nc"))
    assert found[:, 0] == pytest.approx(true_wind(60, 20))


@pytest.mark.parametrize("layout", ["y, x", "x, y", "both backwards"])
def test_currents_lie_along_the_x_axis_however_it_is_stored(tmp_path, layout):
    about = [{"standard_name": f"sea_water_{axis}_velocity"} for axis in "xy"]
    forecast = on_the_map(ALONG, "ab", about, x=X, y=X)
    forecast = {"x, y": forecast.transpose(), "both backwards": forecast.reindex(x=X[::-1], y=X[::-1])}.get(
        layout, forecast
    )
    assert is_the_true_wind(saved(forecast, tmp_path / "f.nc"), CURRENT, forecast_axes="earth")


def aloft(path, hectopascals, lon=0.0):
    """The temperatures of these tests are the logarithm of their pressure, so this gives that pressure in hPa."""
    rows = observed(20, lon, names=["air_temperature"], units="K", pressure=100.0 * np.array(hectopascals))
    return np.exp(backgrounds(rows, path)[0]) / 100


@pytest.mark.parametrize(
    "terms",
    ["a: a b: b p0: p0 ps: surface", "ap: ap b: b ps: surface", "sigma: lev ps: surface ptop: top", "field", "none"],
)
def test_the_pressure_of_a_models_level_is_worked_out(tmp_path, terms):
    surface = xr.DataArray([[700.0, 1000]] * 2, {"lat": [10, 30], "lon": [0, 10]}, attrs={"units": "hPa"})
    sigma = xr.DataArray(SIGMA, dims="lev")
    pascals = 5000 * (1 - sigma) + sigma * 100 * surface
    forecast = xr.Dataset({"surface": surface, "b": sigma, "a": 0.05 * (1 - sigma), "p0": 1e5, "top": 5000.0})
    forecast["ap"] = (50 * (1 - sigma)).assign_attrs(units="hPa")
    forecast["p0"].attrs["units"] = forecast["top"].attrs["units"] = "Pa"
    forecast["t"] = np.log(pascals).assign_attrs(standard_name="air_temperature", units="K")
    about = {"units": "hPa", "long_name": "hybrid level"} | ({"formula_terms": terms} if ":" in terms else {})
    forecast["lev"] = ("lev", SIGMA * (1 if "sigma" in terms else 1000), about)
    if terms == "field":
        forecast["p"] = (pascals / 100).assign_attrs(standard_name="air_pressure", units="hPa")
    path = saved(forecast, tmp_path / "f.nc")
    if terms == "none":
        with pytest.raises(DataError, match="no field for air_temperature on pressure levels"):
            aloft(path, 500)
    else:
        found = aloft(path, [100, 120, 500, 699, 800, 800], [0, 0, 0, 0, 0, 10])
        np.testing.assert_allclose(found, [np.nan, 120, 500, 699, np.nan, 800], rtol=1e-4)


@pytest.mark.parametrize("given", ["sp", "lnsp", "pres", "nothing"])
def test_the_pressure_of_a_hybrid_level_in_grib(tmp_path, given):
    a, b = np.array([0, 2e4, 1e4, 0]), np.array([0, 0.2, 0.6, 1])
    pressures = (a[1:] + a[:-1] + 7e4 * (b[1:] + b[:-1])) / 2
    vertical = {} if given == "pres" else {"PVPresent": 1, "pv": np.r_[a, b]}
    messages = [message(np.log(p), **parameter(0, 0, 0, 105, n), **vertical) for n, p in enumerate(pressures, 1)]
    write_grib(tmp_path / "levels", *messages)
    others = {
        "sp": [(7e4, (0, 3, 0, 1))],
        "lnsp": [(np.log(7e4), (0, 3, 25, 105, 1))],
        "pres": [(p, (0, 3, 0, 105, n)) for n, p in enumerate(pressures, 1)],
    }
    write_grib(tmp_path / "more", *(message(value, **parameter(*which)) for value, which in others.get(given, ())))
    if given == "nothing":
        with pytest.raises(DataError, match="lacks the surface pressure"):
            aloft(tmp_path, 500)
    else:
        np.testing.assert_allclose(aloft(tmp_path, [200, 500, 650]), [200, 500, np.nan], rtol=1e-4)


def test_grib_levels_keep_their_fractions(tmp_path):
    messages = (message(np.log(pascals), **parameter(0, 0, 0, 100, pascals)) for pascals in (40, 150, 250))
    np.testing.assert_allclose(aloft(write_grib(tmp_path / "f", *messages), [1, 2]), [1, 2], rtol=1e-4)


@pytest.mark.parametrize(("sign", "about"), [(1, {"positive": "down"}), (-1, {"positive": "up"})])
def test_rows_in_the_sea_are_placed_by_their_depth(tmp_path, sign, about):
    forecast = gridded(30)[["field2"]] * 0 + xr.DataArray([280.0, 290, 300], dims="z")
    forecast["z"] = ("z", sign * np.array([1000, 100, 0.5]), {"units": "m"} | about)
    forecast["field2"].attrs = {"standard_name": "sea_water_temperature", "units": "K"}
    path = saved(forecast, tmp_path / "f.nc")
    assert backgrounds(sea(0, 0), path).item() == 300
    floats = observed(0, 0, names=["sea_water_temperature"], units="K", depth=[0, 550, 2000.0])
    np.testing.assert_allclose(backgrounds(floats, path)[0], [300, 285, np.nan])
    with pytest.raises(DataError, match="no field for sea_surface_temperature"):
        backgrounds(sea(0, 0), saved(forecast.isel(z=[0, 1]), tmp_path / "deep.nc"))
    with pytest.raises(DataError, match="no field for sea_water_temperature on depth levels"):
        backgrounds(floats, saved(gridded(30), tmp_path / "surface.nc"))


@pytest.mark.parametrize(
    ("names", "about"),
    [
        (("u100", "v100"), {}),
        (("U80M", "V80M"), {}),
        ("ab", {"long_name": "wind at 50-meter"}),
        ("ab", {"GRIB_typeOfLevel": "maxWind"}),
    ],
)
def test_a_wind_at_another_height_is_no_ten_metre_wind(tmp_path, names, about):
    forecast = gridded(30).rename(field0=names[0], field1=names[1])
    for name in names:
        forecast[name].attrs |= about
    with pytest.raises(DataError, match="no field for eastward_wind"):
        backgrounds(observed(0, 0), saved(forecast, tmp_path / "f.nc"))


@pytest.mark.parametrize(
    ("about", "serves_if_named"),
    [
        ({"cell_methods": "area: mean where sea time: maximum"}, True),
        ({"cell_methods": "time: mean realization: standard_deviation"}, False),
        ({"GRIB_dataType": "es"}, False),
        ({"GRIB_stepType": "max"}, True),
        ({"long_name": "Ensemble spread of SST"}, False),
    ],
)
def test_a_spread_or_an_extreme_in_netcdf_is_no_background(tmp_path, about, serves_if_named):
    other = gridded(30) * 0 + 7
    other["field2"].attrs = gridded(30)["field2"].attrs | about
    path = saved(other, tmp_path / "a.nc")
    with pytest.raises(DataError, match="no field for sea"):
        backgrounds(sea(0, 0), path)
    named = {"forecast_variables": {"sea_surface_temperature": "field2"}}
    if serves_if_named:
        assert backgrounds(sea(0, 0), path, **named).item() == 7
    saved(gridded(30), tmp_path / "b.nc")
    assert backgrounds(sea(0, 0), tmp_path).item() == backgrounds(sea(0, 0), tmp_path, **named).item() == 294


@pytest.mark.parametrize(
    "keys",
    [
        {"productDefinitionTemplateNumber": 2, "derivedForecast": 4},
        {"productDefinitionTemplateNumber": 5},
        {"productDefinitionTemplateNumber": 6, "percentileValue": 90},
        {"typeOfGeneratingProcess": 7},
        {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 3},
    ],
)
def test_a_spread_or_an_extreme_in_grib_is_no_background(tmp_path, keys):
    which = parameter(10, 3, 0, 1)
    with pytest.raises(DataError, match="no field for sea"):
        backgrounds(sea(20, 10), write_grib(tmp_path / "a", message(1, **keys, **which)))
    write_grib(tmp_path / "b", message(290, productDefinitionTemplateNumber=2, derivedForecast=0, **which))
    assert backgrounds(sea(20, 10), tmp_path).item() == 290


@pytest.mark.parametrize("form", ["grib", "netcdf"])
def test_a_mean_belongs_to_the_middle_of_its_interval_and_serves_all_of_it(tmp_path, form):
    if form == "grib":
        keys = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 0} | parameter(10, 3, 0, 1)
        write_grib(tmp_path / "f", *(message(280 + hour, **keys, stepRange=f"{hour}-{hour + 12}") for hour in (0, 12)))
    else:
        forecast = gridded(30, [0, 12]) - gridded(30).isel(time=0) + 280
        forecast["field2"].attrs = gridded(30)["field2"].attrs | {"cell_methods": "time: mean"}
        forecast["time"] = ("time", [12, 24], {"units": "hours since 2024-01-01", "bounds": "ends"})
        saved(forecast.assign(ends=(("time", "two"), [[0, 12], [12, 24]])), tmp_path / "f")
    found = backgrounds(sea(20, 10, [-1, 1, 6, 12, 23, 25]), tmp_path / "f")[0]
    np.testing.assert_allclose(found, [np.nan, 280, 280, 286, 292, np.nan])


@pytest.mark.parametrize("land", [0.0, -999.0, "land_binary_mask", "sea_binary_mask"])
def test_land_is_known_by_its_values_or_by_a_mask(tmp_path, land):
    forecast = gridded()
    is_land = (forecast["x"] >= 100) & (forecast["y"] < 99)
    if isinstance(land, str):
        forecast["mask"] = (is_land if "land" in land else ~is_land).astype("i1").assign_attrs(standard_name=land)
    forecast["field2"].values[:] = np.where(
        is_land.T, 270 if isinstance(land, str) else land, 285 + forecast["y"].values[:, None] / 100
    )
    path = saved(forecast, tmp_path / "f.nc")
    np.testing.assert_allclose(backgrounds(sea(0, [50, 98.9, 99.1]), path)[0], [285, 285, np.nan])
    assert np.isfinite(backgrounds(observed(0, 150), path)).all()


def test_a_grib_mask_in_another_file_keeps_the_land_from_a_sea_temperature(tmp_path):
    write_grib(tmp_path / "f", message([290, 290, 320], **parameter(0, 0, 0, 1)))
    write_grib(tmp_path / "invariant", message([0, 0, 1], dataDate=20200101, **parameter(2, 0, 0, 1)))
    found = backgrounds(sea(20, [14, 16]), tmp_path, forecast_variables={"sea_surface_temperature": "t"})[0]
    np.testing.assert_allclose(found, [290, np.nan])


@pytest.mark.parametrize(("levels", "top"), [([-0.9, -0.5, -0.1], 300), ([-900, -500, -1.0], None)])
def test_levels_without_units_have_a_top_only_as_shares_of_the_depth(tmp_path, levels, top):
    forecast = gridded(30)[["field2"]] * 0 + xr.DataArray([280.0, 290, 300], dims="s")
    forecast["field2"].attrs = {"standard_name": "sea_water_temperature", "units": "K"}
    path = saved(forecast.assign_coords(s=("s", levels, {"positive": "up"})), tmp_path / "f.nc")
    if top:
        assert backgrounds(sea(0, 0), path).item() == top
    else:
        with pytest.raises(DataError, match="no field for sea"):
            backgrounds(sea(0, 0), path)


def test_a_scalar_date_is_not_the_time_of_fields_that_have_their_own(tmp_path):
    forecast = gridded(30, [0, 6]).rename(time="clock")
    forecast = xr.Dataset({"began": after(-48)}).merge(forecast)
    assert backgrounds(sea(0, 0, 3), saved(forecast, tmp_path / "f.nc")).item() == 297
