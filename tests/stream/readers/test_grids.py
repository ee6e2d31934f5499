"""Positions from CF grid mappings, against formulas and published answers."""

import sys

import numpy as np
import pyproj
import pytest
import xarray as xr

import stream
from kernelcore.errors import DataError, UsageError
from stream.readers.columns import projection
from tests.stream.granules import LAT, LON, write_netcdf
from tests.support.disk import write_disk
from thinning.observations import rejections

RADIUS = 6_371_000.0
POLAR = {
    "grid_mapping_name": "polar_stereographic",
    "latitude_of_projection_origin": 90.0,
    "straight_vertical_longitude_from_pole": -45.0,
    "scale_factor_at_projection_origin": 1.0,
    "earth_radius": RADIUS,
}


def write_grid(path, mapping, x, y, units, axis="projection_{}_coordinate", names="xy", **others):
    variables = {
        "crs": ("", np.int32(0), mapping),
        "x": ("x", x, {"standard_name": axis.format(names[0]), "units": units}),
        "y": ("y", y, {"standard_name": axis.format(names[1]), "units": units}),
        "ice": ("x y", np.add.outer(x, np.multiply(y, 10)), {"grid_mapping": "crs"}),
    }
    return write_netcdf(path, variables | others)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "grid"


def test_a_polar_grid_in_kilometres_with_a_false_origin(path):
    x, y = np.array([100.0, 600, 1100]), np.array([-900.0, 200])
    read = stream.read(write_grid(path, POLAR | {"false_easting": 100.0}, x, y, "km"))
    east, north = (each.ravel() for each in np.meshgrid(x - 100, y, indexing="ij"))
    assert read["ice"].values == pytest.approx(east + 100 + 10 * north)
    assert read["lat"].values == pytest.approx(90 - 2 * np.degrees(np.arctan(np.hypot(east, north) * 500 / RADIUS)))
    assert read["lon"].values == pytest.approx(np.degrees(np.arctan2(east, -north)) - 45)


def test_a_rotated_pole(path):
    mapping = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 40.0,
        "grid_north_pole_longitude": -170.0,
    }
    read = stream.read(write_grid(path, mapping, [0.0, 1], [0.0, 5], "degrees", "grid_{}", ("longitude", "latitude")))
    assert (read["lat"].values[:2], read["lon"].values[:2]) == (pytest.approx([50, 55]), pytest.approx([10, 10]))


def test_a_mapping_given_as_well_known_text(path):
    read = stream.read(write_grid(path, {"crs_wkt": pyproj.CRS(32633).to_wkt()}, [5e5, 6e5], [0.0, 1e5], "m"))
    assert (read["lat"].values[0], read["lon"].values[0]) == (0, 15)


@pytest.mark.parametrize(
    ("name", "about_x", "platform", "is_west"),
    [
        ("mtg_geos_projection", {}, "", True),
        ("crs", {"long_name": "azimuth angle encoded as column"}, "", True),
        ("crs", {}, "MTI1", True),
        ("mtg_geos_projection", {"units": "m"}, "MTI1", False),
        ("crs", {}, "MSG4", False),
    ],
)
def test_meteosat_third_generation_counts_its_scan_angle_westward(name, about_x, platform, is_west):
    height = 35_786_400.0
    mapping = {"grid_mapping_name": "geostationary", "perspective_point_height": height, "sweep_angle_axis": "y"}
    about = {"units": "radian"} | about_x
    angles = np.array([0.05, 0.06]) * (height if about["units"] == "m" else 1)
    disk = xr.Dataset(
        {"t": (("y", "x"), np.eye(2), {"grid_mapping": name}), name: ((), 0, mapping)},
        {"x": ("x", angles, about), "y": ("y", angles, {"units": about["units"]})},
        {"platform": platform},
    )
    east, north = pyproj.Proj(proj="geos", h=height, sweep="y")(0.05 * height, 0.05 * height, inverse=True)
    first = stream.read(disk).isel(obs=0)
    assert (first["lon"].item(), first["lat"].item()) == pytest.approx((-east if is_west else east, north))


def test_the_real_abi_sector_needs_no_options(real_file):
    read = stream.read(real_file("other/OR_ABI*"))
    assert (read.attrs["product"], read.sizes["obs"]) == ("goes-abi", 46_692)
    assert float(read["LST"].mean()) == pytest.approx(306.5042, abs=1e-4)
    pixel = read.isel(obs=np.searchsorted(read["source_index"], 21 * 500 + 212))
    assert [pixel[name].item() for name in ("lat", "lon", "LST")] == pytest.approx(
        [38.9189, -102.20416, 297.175], abs=2e-5
    )
    assert str(pixel["time"].values).startswith("2021-05-18T17:00:56")
    assert 2.4 < read.attrs["grid_step_km"] < 3.2  # 2 km below the satellite


def test_a_disk_loses_its_corners_and_is_navigated_once(tmp_path, monkeypatch):
    path = write_disk(tmp_path / "disk", 200, cloud=0, fill_space=False)
    read = stream.read(path)
    assert rejections(read).keys() == {"position"}
    assert read.sizes["obs"] == pytest.approx(200**2 * np.pi / 4, rel=0.02)
    # The satellite sees 81.3 degrees from the point below it. The outermost ring of pixels has no measured area.
    cap = 2 * np.pi * 6371**2 * (1 - np.cos(np.radians(81.3)))
    assert 0.85 * cap < read.sizes["obs"] * read.attrs["grid_step_km"] ** 2 < cap

    monkeypatch.setitem(sys.modules, "pyproj", None)
    projection._projection.cache_clear()
    later = stream.read(write_disk(tmp_path / "later", 200, cloud=0.3))
    assert rejections(later)["flagged"] > 5000
    assert np.isin(later["lat"], read["lat"]).all()
    with pytest.raises(UsageError, match=r"tsvr\[projections\]"):
        stream.read(write_disk(tmp_path / "other", 20))


@pytest.mark.parametrize("options", [{}, {"variables": "ice[0,0]"}, {"lat": "sub_lat", "lon": "sub_lon"}])
def test_a_scalar_latitude_is_never_the_position_of_a_grid(path, options):
    below = {"sub_lat": ("", 0.0, LAT), "sub_lon": ("", -75.0, LON)}
    write_netcdf(path, below | {"ice": ("y x", np.eye(3), {})})
    with pytest.raises(DataError, match="ice is a grid, and sub_lat and sub_lon are only one position"):
        stream.read(path, **options)


def test_a_scalar_latitude_is_the_position_of_a_station(path):
    station = {"lat": ("", 3.0, LAT), "lon": ("", 4.0, LON), "time": ("time", [0, 1], {"units": "days since 2020-1-1"})}
    assert stream.read(write_netcdf(path, station | {"t": ("time", [1.0, 2], {})}))["lat"].values.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("mapping", "units", "message"),
    [
        ({"grid_mapping_name": "bent"}, "m", "not understood"),
        ({"grid_mapping_name": "geostationary"}, "rad", "lacks the attribute"),
        (POLAR, "pixels", "axes in pixels"),
    ],
)
def test_a_faulty_mapping_is_refused(path, mapping, units, message):
    with pytest.raises(DataError, match=message):
        stream.read(write_grid(path, mapping, [0.0, 1], [0.0, 1], units))
