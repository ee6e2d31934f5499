"""GRIB forecasts against ecCodes' own positions and nearest points, and against fields that are known everywhere."""

import gzip
import itertools

import eccodes
import numpy as np
import pyproj
import pytest

from kernelcore.errors import DataError
from tests.support import forecasts
from tests.support.forecasts import (
    backgrounds,
    everywhere,
    grib_handle,
    observed,
    regular_keys,
    sea,
    true_sst,
    true_wind,
    write_grib,
)

LAT, LON = np.arange(90, -91, -3.0), np.arange(0, 360, 3.0)
GLOBAL = regular_keys(LAT, LON)


def wind_messages(sample, wind=true_wind, names=("10u", "10v"), **keys):
    return [
        grib_handle(sample, lambda lat, lon, part=part: wind(lat, lon)[part], **keys, shortName=name)
        for part, name in enumerate(names)
    ]


def constant(value, name="sst", sample="regular_ll_sfc_grib2", **keys):
    named = {"paramId": 34} if name == "sst" else {"shortName": name}
    return grib_handle(sample, np.full(LAT.size * LON.size, value), **GLOBAL, **named, **keys)


@pytest.mark.parametrize("name", ["reduced_gg", "lambert_grid", "regular_ll_msl", "fields_with_missing_values"])
def test_real_fields_agree_with_the_nearest_points_of_eccodes(real_file, name):
    path = real_file(f"grib/{name}.grib")
    with path.open("rb") as file:
        message = eccodes.codes_grib_new_from_file(file)
    lat, lon = (eccodes.codes_get_array(message, key) for key in ("latitudes", "longitudes"))
    values = eccodes.codes_get_values(message)
    values[values == 9999] = np.nan
    date, time = (eccodes.codes_get(message, key) for key in ("validityDate", "validityTime"))
    valid = np.datetime64(f"{date // 10000}-{date // 100 % 100:02}-{date % 100:02}T{time // 100:02}", "ns")
    named = {"forecast_variables": {"x": eccodes.codes_get(message, "shortName")}}

    def at(lat, lon):
        return backgrounds(observed(lat, lon, names=["x"], units=None, time=valid), path, **named)[0]

    np.testing.assert_allclose(at(lat, lon), values, rtol=1e-6, atol=1e-4 * np.nanstd(values))
    inner = np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(values) & (abs(lat) < 80)), 3)
    for place, found in zip(inner, at(lat[inner] + 0.002, lon[inner] + 0.003), strict=True):
        around = eccodes.codes_grib_find_nearest(message, lat[place] + 0.002, lon[place] + 0.003, npoints=4)
        present = [point.value for point in around if point.value != 9999]
        nearest = min(around, key=lambda point: point.distance).value
        assert found == pytest.approx(nearest, abs=0.2 * np.ptp(present) + 1e-6 * abs(nearest))


def test_real_winds_are_interpolated_between_the_levels_that_each_component_has(real_file):
    path = real_file("grib/uv_on_different_levels.grib")
    fields = {}
    with path.open("rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            key = tuple(eccodes.codes_get(message, key) for key in ("shortName", "level", "step"))
            fields[key] = eccodes.codes_grib_find_nearest(message, 45, 10)[0].value
    rows = observed(45, 10, pressure=[85_000, 30_000], time=np.datetime64("2017-10-18T20:00", "ns"))
    share = np.log(850 / 1000) / np.log(700 / 1000)
    u = [fields["u", 850, step] for step in (6, 12)]
    v = [fields["v", 1000, step] * (1 - share) + fields["v", 700, step] * share for step in (6, 12)]
    expected = np.array([u, v]) @ [2 / 3, 1 / 3]
    np.testing.assert_allclose(backgrounds(rows, path), np.c_[expected, [np.nan] * 2], rtol=1e-5)


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("sample", ["regular_ll_sfc", "regular_gg_sfc", "reduced_gg_pl_48"])
def test_global_winds_are_right_at_the_poles_and_the_seams_too(tmp_path, sample, edition):
    keys = GLOBAL if sample == "regular_ll_sfc" else {}
    path = write_grib(tmp_path / "f", *wind_messages(f"{sample}_grib{edition}", typeOfLevel="surface", **keys))
    lat, lon = everywhere()
    misses = abs(backgrounds(observed(lat, lon), path) - true_wind(lat, lon))
    assert misses.max() < 0.25  # a reduced grid's last row has 20 points
    assert misses[:, abs(lat) < 60].max() < 0.02


@pytest.mark.parametrize("edition", [1, 2])
def test_every_scanning_mode_gives_the_same_values(tmp_path, edition):
    lat, lon = np.array([[11.3, 20, 29.1], [171.2, -179.5, -168.3]])
    modes = itertools.product([1, -1], [1, -1], [0, 1], range(edition))
    for number, (north, east, by_columns, alternating) in enumerate(modes):
        rows, columns = np.arange(10, 31.0)[::north], np.arange(170, 196.0)[::east]
        values = true_sst(rows[:, None], columns)
        values = values.T.copy() if by_columns else values
        keys = regular_keys(rows, columns) | {"jPointsAreConsecutive": by_columns}
        if alternating:
            values[1::2] = values[1::2, ::-1].copy()
            keys["alternativeRowScanning"] = 1
        message = grib_handle(f"regular_ll_sfc_grib{edition}", values, paramId=34, **keys)
        found = backgrounds(sea([*lat, 20, 9], [*lon, 0, 180]), write_grib(tmp_path / f"{number}.grib", message))[0]
        np.testing.assert_allclose(found, [*true_sst(lat, lon), np.nan, np.nan], atol=2e-3)


def test_a_region_of_a_reduced_grid(tmp_path):
    whole = eccodes.codes_grib_new_from_samples("reduced_gg_pl_48_grib2")
    lat, lon = forecasts.grib_points(whole)
    inside = (lat > 20) & (lat < 60) & (lon >= 100) & (lon <= 200)
    rows = np.unique(lat)[::-1]
    keys = {
        "Nj": len(np.unique(lat[inside])),
        "pl": eccodes.codes_get_array(whole, "pl")[(rows > 20) & (rows < 60)],
        "latitudeOfFirstGridPointInDegrees": lat[inside].max(),
        "latitudeOfLastGridPointInDegrees": lat[inside].min(),
        "longitudeOfFirstGridPointInDegrees": 100,
        "longitudeOfLastGridPointInDegrees": 200,
        "typeOfLevel": "surface",
        "numberOfDataPoints": int(inside.sum()),
    }
    message = grib_handle("reduced_gg_pl_48_grib2", true_sst(lat, lon)[inside], paramId=34, **keys)
    found = backgrounds(sea([30.2, 50, 40, 70], [110.3, -170, 90, 150]), write_grib(tmp_path / "f", message))[0]
    np.testing.assert_allclose(found, [*true_sst([30.2, 50], [110.3, -170]), np.nan, np.nan], atol=5e-3)


@pytest.mark.parametrize(("hemisphere", "east", "north", "earth"), [(1, 1, 1, 6), (1, -1, -1, 5), (-1, 1, -1, 6)])
def test_winds_along_a_lambert_grid_are_turned_to_east_and_north(tmp_path, hemisphere, east, north, earth):
    figure = {"R": 6_371_229} if earth == 6 else {"ellps": "WGS84"}
    chart = pyproj.Proj(
        proj="lcc", lat_1=35 * hemisphere, lat_2=35 * hemisphere, lat_0=40 * hemisphere, lon_0=175, **figure
    )
    x, y = np.meshgrid(np.arange(-40, 41)[::east] * 50e3, np.arange(-20, 21)[::north] * 50e3)
    lon, lat = chart(x, y, inverse=True)
    # The textbook rule: a cone's meridians converge by the sine of its parallel.
    angle = np.sin(np.radians(35 * hemisphere)) * np.radians((lon - 175 + 180) % 360 - 180)
    u, v = true_wind(lat, lon)
    along = {"10u": u * np.cos(angle) - v * np.sin(angle), "10v": u * np.sin(angle) + v * np.cos(angle)}
    keys = {"gridDefinitionTemplateNumber": 30, "shapeOfTheEarth": earth, "Nx": 81, "Ny": 41, "uvRelativeToGrid": 1}
    keys |= {f"{key}InDegrees": 35.0 * hemisphere for key in ("Latin1", "Latin2", "LaD")}
    keys |= {"LoVInDegrees": 175.0, "DxInMetres": 50e3, "DyInMetres": 50e3}
    keys |= {"latitudeOfFirstGridPointInDegrees": lat[0, 0], "longitudeOfFirstGridPointInDegrees": lon[0, 0] % 360}
    keys |= {"iScansNegatively": int(east < 0), "jScansPositively": int(north > 0)}
    messages = [grib_handle("GRIB2", values, **keys, shortName=name) for name, values in along.items()]
    lone = write_grib(tmp_path / "lone", eccodes.codes_clone(messages[0]))
    lat, lon = np.array([38, 44, 35]) * hemisphere, np.array([157.0, -166, 180])
    found = backgrounds(observed([*lat, 0], [*lon, 0]), write_grib(tmp_path / "f", *messages))
    np.testing.assert_allclose(found, np.c_[true_wind(lat, lon), [np.nan] * 2], atol=5e-3)
    with pytest.raises(DataError, match="no second component"):
        backgrounds(observed(lat, lon, names=["eastward_wind"]), lone)


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("sample", ["polar_stereographic_sfc", "rotated_ll_sfc"])
def test_other_projections_agree_with_the_positions_of_eccodes(tmp_path, sample, edition):
    keys = {"latitudeOfSouthernPoleInDegrees": -40.0, "longitudeOfSouthernPoleInDegrees": 10.0}
    if sample.startswith("polar"):
        keys = {"jScansPositively": 1, "DxInMetres": 50_000, "DyInMetres": 50_000, "orientationOfTheGridInDegrees": 20}
    message = grib_handle(f"{sample}_grib{edition}", true_sst, paramId=34, **keys)
    lat, lon = (
        each.reshape(31, 16)[1:-1, 1:-1].ravel() for each in forecasts.grib_points(eccodes.codes_clone(message))
    )
    found = backgrounds(sea(lat, lon), write_grib(tmp_path / "f", message))[0]
    np.testing.assert_allclose(found, true_sst(lat, lon), atol=1e-3)


def test_the_ten_metre_wind_is_found_among_others_and_in_a_message_of_several_fields(tmp_path):
    others = [("heightAboveGround", 80), ("isobaricInhPa", 1000), ("maxWind", 0), ("hybrid", 10)]
    decoys = [constant(99.0, name, typeOfLevel=kind, level=level) for kind, level in others for name in "uv"]
    write_grib(tmp_path / "gfs" / "others", *decoys)
    (tmp_path / "gfs" / "others.idx").write_text("1:0:d=2024010100:UGRD:80 m above ground")
    (tmp_path / "gfs" / "notes").write_text("These are GRIB files.")
    packed = eccodes.codes_grib_multi_new()
    for name, value in (("10u", 3.0), ("10v", -4.0)):
        eccodes.codes_grib_multi_append(constant(value, name), 4, packed)
    with (tmp_path / "both").open("wb") as file:
        eccodes.codes_grib_multi_write(packed, file)
    (tmp_path / "gfs" / "both.gz").write_bytes(gzip.compress((tmp_path / "both").read_bytes()))
    assert backgrounds(observed(1, 2), tmp_path / "gfs").tolist() == [[3], [-4]]
    assert backgrounds(observed(1, 2), tmp_path / "gfs", forecast_variables={"wind": "u@80,v@maxWind"}).min() == 99
    with pytest.raises(DataError, match="u@height:80, u@pressure:1000"):
        backgrounds(observed(1, 2), tmp_path / "gfs", forecast_variables={"eastward_wind": "u"})


def test_the_temperature_of_the_air_is_not_that_of_the_ground(tmp_path):
    path = write_grib(tmp_path / "f", constant(310.0, "t", typeOfLevel="surface"), constant(290.0, "2t"))
    rows = observed(1, 2, names=["air_temperature"], units="K")
    assert backgrounds(rows, path).item() == 290
    assert backgrounds(rows, path, forecast_variables={"air_temperature": "130"}).item() == 310
    with pytest.raises(DataError, match="no field for air_temperature on pressure levels"):
        backgrounds(rows.assign_coords(pressure=("obs", [5e4])), path)


def test_the_latest_run_wins_whatever_the_files_are_called(tmp_path):
    write_grib(tmp_path / "a", constant(290.0, step=0), constant(296.0, step=6))
    write_grib(
        tmp_path / "b", *(constant(200.0 + step, dataDate=20231231, dataTime=1800, step=step) for step in (6, 18))
    )
    for places in ([tmp_path], [tmp_path / "b", tmp_path / "a"], [tmp_path / "[ab]"]):
        assert backgrounds(sea(0, 0, [0, 2, 9]), places)[0].tolist() == pytest.approx([290, 292, (296 + 218) / 2])


def test_a_bitmap_masks_land(tmp_path):
    values = np.where(LON < 100, 280.0, np.nan) + 0 * LAT[:, None]
    path = write_grib(tmp_path / "f", grib_handle("regular_ll_sfc_grib1", values, paramId=34, **GLOBAL))
    np.testing.assert_allclose(backgrounds(sea(1, [50, 99, 100, 101, 150]), path)[0], [280] * 3 + [np.nan] * 2)


def test_files_that_cannot_serve_are_named(tmp_path):
    members = [constant(280.0, productDefinitionTemplateNumber=1, perturbationNumber=number) for number in (1, 2)]
    whole = write_grib(tmp_path / "ensemble", *members)
    (tmp_path / "cut").write_bytes(whole.read_bytes()[:-20])
    (tmp_path / "text").write_text("lat,lon")
    write_grib(tmp_path / "spectral", eccodes.codes_grib_new_from_samples("sh_sfc_grib2"))
    faults = {"cut": "cut: cut short", "text": "text: is not a forecast"}
    for name, message in (faults | {"absent": "absent: there is no forecast", "spectral": "no field for sea"}).items():
        with pytest.raises(DataError, match=message):
            backgrounds(sea(0, 0), tmp_path / name)
