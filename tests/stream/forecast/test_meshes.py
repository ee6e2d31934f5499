"""Meshes against SciPy's own triangulation, and as MPAS, ICON and UGRID write them."""

import numpy as np
import pytest
import xarray as xr
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import ConvexHull

import stream
from kernelcore.errors import DataError
from stream.forecast.grids import mesh
from stream.settings.input import InputSettings
from tests.support.forecasts import (
    backgrounds,
    everywhere,
    frame,
    globe_mesh,
    grib_handle,
    observed,
    saved,
    sea,
    true_sst,
    true_wind,
    write_grib,
)

LAT, LON = globe_mesh(6000)
UUID = "a27b8de6-18c4-11e4-820a-b5b098c6a5c0"


def test_the_weights_are_those_of_scipys_delaunay_triangles():
    random = np.random.default_rng(0)
    points = (np.mgrid[:30, :30].reshape(2, -1) + random.uniform(-0.25, 0.25, (2, 900))) / 100
    values, at = random.normal(size=900), random.uniform(0.02, 0.27, (2, 2000))
    stencil = mesh.Mesh(*points).stencil(*at)
    misses = np.abs(stencil.mean(values[stencil.points]) - LinearNDInterpolator(points.T, values)(at.T))
    assert np.mean(misses < 1e-3) > 0.95  # the rest have a corner that is not among their six nearest points


def test_there_is_no_background_outside_a_mesh_or_in_a_hole():
    lat, lon = np.mgrid[:40, :40].reshape(2, -1) / 10
    is_sea = np.hypot(lat - 2, lon - 2) > 0.5
    weights = (
        mesh.Mesh(lat[is_sea], lon[is_sea])
        .stencil(np.array([1.03, 0, 2, -0.02, -50]), np.array([1.01, 0, 2, 1, 170]))
        .weights
    )
    assert np.isfinite(weights[0]).tolist() == [True, True, False, False, False]


def mpas(**fields):
    times = np.array(["2024-01-01_00:00:00".ljust(64)], "S")
    return xr.Dataset(
        {"xtime": ("Time", times)}
        | {name: (("Time", "nCells", "nVertLevels")[: each.ndim + 1], [each]) for name, each in fields.items()}
    )


MPAS_GRID = xr.Dataset({"latCell": ("nCells", np.radians(LAT)), "lonCell": ("nCells", np.radians(LON))})


def test_mpas_is_right_everywhere_and_searched_once(tmp_path, monkeypatch):
    built = []
    tree = mesh.cKDTree
    monkeypatch.setattr(mesh, "cKDTree", lambda *given, **options: built.append(1) or tree(*given, **options))
    lat, lon = globe_mesh(6001)
    wind = dict(zip(("u10", "v10"), true_wind(lat, lon), strict=True))
    forecast = mpas(**wind).assign(latCell=("nCells", np.radians(lat)), lonCell=("nCells", np.radians(lon)))
    for name in ("first.nc", "second.nc"):
        found = backgrounds(observed(*everywhere()), saved(forecast, tmp_path / name))
        np.testing.assert_allclose(found, true_wind(*everywhere()), atol=0.15)
    assert len(built) == 1
    step = stream.add_forecast(observed(*everywhere()), InputSettings(forecast=tmp_path / name)).attrs[
        "forecast_grid_km"
    ]
    assert step == pytest.approx(np.sqrt(4 * np.pi / 6001) * 6371, rel=0.05)


def test_mpas_on_its_levels_with_the_positions_in_another_file(tmp_path):
    pressure = np.add.outer(LAT * 50, [9e4, 6e4, 2e4])
    forecast = mpas(
        uReconstructZonal=np.log(pressure),
        uReconstructMeridional=0 * pressure,
        pressure_p=pressure - 1e4,
        pressure_base=0 * pressure + 1e4,
    )
    path = saved(forecast, tmp_path / "history.nc", format="NETCDF3_64BIT")
    rows = observed([10, 40], 30, pressure=[3e4, 8e4])
    with pytest.raises(DataError, match="--forecast-grid"):
        backgrounds(rows, path)
    found = backgrounds(rows, path, forecast_grid=saved(MPAS_GRID, tmp_path / "static.nc"))
    np.testing.assert_allclose(found[0], np.log([3e4, 8e4]), atol=1e-4)


@pytest.mark.parametrize("grid_form", ["netcdf", "grib"])
@pytest.mark.parametrize("form", ["netcdf", "grib"])
def test_icon_takes_its_positions_from_the_grid_file_that_it_names(tmp_path, form, grid_form):
    def message(values, category, number, uuid=UUID, discipline=0):
        keys = {
            "gridDefinitionTemplateNumber": 101,
            "numberOfDataPoints": len(values),
            "uuidOfHGrid": uuid.replace("-", ""),
        }
        return grib_handle(
            "GRIB2", values, **keys, discipline=discipline, parameterCategory=category, parameterNumber=number
        )

    def grid(uuid):
        if grid_form == "grib":
            return [
                write_grib(tmp_path / f"{uuid}{n}", message(each, 191, n, uuid)) for n, each in ((1, LAT), (2, LON))
            ]
        cells = MPAS_GRID.rename(latCell="clat", lonCell="clon", nCells="cell")
        return saved(cells.assign_attrs(uuidOfHGrid=uuid), tmp_path / uuid)

    path = tmp_path / "forecast"
    if form == "grib":
        write_grib(path, message(true_sst(LAT, LON), 3, 0, discipline=10))
    else:
        time = ("time", [20240101.25], {"units": "day as %Y%m%d.%f"})
        forecast = xr.Dataset({"t_seasfc": (("time", "ncells"), [true_sst(LAT, LON)], {"units": "K"})}, {"time": time})
        saved(forecast.assign_attrs(uuidOfHGrid=UUID), path)
    rows = sea(*everywhere(100), 0 if form == "grib" else 6)
    np.testing.assert_allclose(
        backgrounds(rows, path, forecast_grid=grid(UUID))[0], true_sst(*everywhere(100)), atol=0.02
    )
    with pytest.raises(DataError, match="not one grid"):
        backgrounds(rows, path, forecast_grid=grid("b" + UUID[1:]))
    with pytest.raises(DataError, match="--forecast-grid"):
        backgrounds(rows, path)


@pytest.mark.parametrize("location", ["node", "face"])
def test_ugrid_need_not_give_the_positions_of_its_faces(tmp_path, location):
    nodes = frame(LAT, LON)[0]
    faces = ConvexHull(nodes).simplices
    values = 288 + (nodes if location == "node" else nodes[faces].mean(axis=1)) @ [6.0, 8.0, -5.0]
    topology = {"cf_role": "mesh_topology", "node_coordinates": "Mesh_x Mesh_y", "face_node_connectivity": "corners"}
    grid = xr.Dataset(
        {
            "Mesh": ((), 0, topology),
            "Mesh_x": ("node", LON, {"units": "degrees_east"}),
            "Mesh_y": ("node", LAT, {"units": "degrees_north"}),
            "corners": (
                ("face", "most"),
                np.c_[faces + 1, np.full(len(faces), -1)],
                {"start_index": 1, "_FillValue": -1},
            ),
        }
    )
    data = xr.Dataset({"sst": (location, values, {"units": "K", "mesh": "Mesh", "location": location})})
    apart = {"forecast": saved(data, tmp_path / "data.nc"), "forecast_grid": saved(grid, tmp_path / "grid.nc")}
    for settings in (apart, {"forecast": saved(data.merge(grid), tmp_path / "both.nc")}):
        np.testing.assert_allclose(
            backgrounds(sea(*everywhere(100)), **settings)[0], true_sst(*everywhere(100)), atol=0.03
        )


def test_the_real_ugrid_mesh(real_file):
    """The data file has longitudes of its own, in radians without saying so."""
    rows = observed(-0.8640715, 43.305878, names=["gaussian"], units=None)
    settings = {"forecast_grid": real_file("models/ugrid_grid.nc"), "forecast_variables": {"gaussian": "gaussian"}}
    assert backgrounds(rows, real_file("models/ugrid_data.nc"), **settings).item() == pytest.approx(0.16393, abs=1e-4)


def test_a_grid_file_without_positions_is_named(tmp_path):
    path = saved(mpas(sst=LAT), tmp_path / "history.nc")
    with pytest.raises(DataError, match=r"history\.nc: has no latitudes"):
        backgrounds(sea(0, 0), path, forecast_grid=path)
