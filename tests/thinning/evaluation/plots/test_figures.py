import io

import numpy as np
import pytest
import xarray as xr
from matplotlib.quiver import Quiver

import thinning
from kernelcore.errors import DataError, UsageError
from stream.simulator import simulate
from tests.thinning.fields import dataset, grid
from thinning.evaluation.plots.scene import Scene


@pytest.fixture(scope="module")
def kept(swath):
    return thinning.thin(swath)


def points(lat, lon, value):
    return xr.Dataset({"value": ("obs", np.asarray(value, float))}, {"lat": ("obs", lat), "lon": ("obs", lon)})


def test_the_close_up_finds_the_storm():
    lat, lon = np.mgrid[-5:5:0.25, 150:210:0.25].reshape(2, -1)
    storm = points(lat, lon, np.exp(-(lat**2) - (lon - 195) ** 2))
    assert Scene(thinning.thin(storm), storm).close_up.holds(np.array([0.0]), np.array([195.0]), margin=-100)


@pytest.mark.parametrize("close_up", [{}, {"centre": (0, 150)}, {"centre": (20, 170), "width": 5000}])
def test_the_whole_close_up_lies_on_the_map_of_everything(close_up):
    lat, lon = np.mgrid[-5:5:0.25, 150:170:0.25].reshape(2, -1)
    at_the_edge = points(lat, lon, np.exp(-(lat**2) - (lon - 150) ** 2))
    scene = Scene(thinning.thin(at_the_edge), at_the_edge, **close_up)
    assert scene.overview.holds(*scene.close_up.outline()).all()
    assert scene.overview.holds(lat, lon).all()


def test_few_kept_points_are_large_enough_to_see_however_fine_the_grid():
    lat, lon = np.mgrid[0:0.2:0.01, 0:0.2:0.01].reshape(2, -1)
    lat, lon = np.r_[lat, lat + 10], np.r_[lon, lon + 10]
    patches = points(lat, lon, np.sin(30 * lat))
    (dots,) = thinning.plot(thinning.thin(patches)).axes[0].collections
    assert np.sqrt(dots.get_sizes()).min() >= 4


def test_the_close_up_shows_one_pass(swath):
    both = xr.concat([swath, swath.assign_coords(time=swath.time + np.timedelta64(2, "h"))], "obs")
    scene = Scene(thinning.thin(both), both)
    assert np.ptp(both.time.values[scene.observed_in_view]) < np.timedelta64(10, "m")
    assert len(scene.seeds()[0]) == pytest.approx(scene.kept.sizes["model_cell"] / 2, abs=2)


def test_the_caption_names_the_layer_and_category(swath):
    rows = swath.sizes["obs"]
    aloft = swath.assign_coords(pressure=("obs", np.full(rows, 25e3)), kind=("obs", np.full(rows, "IR")))
    scene = Scene(thinning.thin(aloft.assign_attrs(categories="kind")), centre=(-10, 190), width=500)
    assert scene.caption() == "500 km across, around 10°S 170°W, kind IR, 200 to 300 hPa"


def test_the_panels_hold_the_data(swath, kept):
    figure = thinning.plot(kept, swath, variable="northward_wind", centre=(90, 0), width=4000, diagnostics=True)
    panels = {axes.get_title(): axes for axes in figure.axes}
    rows = kept.sizes["obs"]
    assert len(panels[f"After: {rows} kept by lssvr (10.0%)"].collections[0].get_offsets()) == rows
    departures = panels["Observed less background"].images[0].get_array()
    assert np.isin(departures.compressed(), swath.northward_wind - swath.northward_wind_background).all()
    assert not arrows_of(panels["Observed"])
    drawn = panels["Observed"].images[0].get_array()
    assert np.isin(drawn.compressed(), swath.northward_wind).all()
    assert 0.1 < drawn.count() / drawn.size < 0.3
    assert panels["Errors"].patches[0].get_data().values.sum() == swath.sizes["obs"]
    assert panels["Weights of the support vectors"].patches[0].get_data().values.sum() == kept.sizes["model_term"]


@pytest.mark.parametrize(
    "awkward",
    [
        points([10.0], [20.0], [1]),
        points(np.zeros(200), np.linspace(170, 190, 200), np.full(200, 280)).assign_attrs(title=r"$\nosuch{$"),
    ],
    ids=["one point", "a constant on a line"],
)
def test_awkward_data_can_be_drawn(awkward):
    picture = io.BytesIO()
    thinning.plot(thinning.thin(awkward), awkward, diagnostics=True).savefig(picture, dpi=30)
    assert picture.getvalue().startswith(b"\x89PNG")


def test_what_cannot_be_drawn_is_refused(swath, kept):
    with pytest.raises(DataError, match="nothing to draw"):
        thinning.plot(thinning.thin(swath.isel(obs=slice(0))))
    with pytest.raises(DataError, match="nowhere near"):
        thinning.plot(kept, simulate(orbit=3, duration="1min"))
    with pytest.raises(UsageError, match="choose from eastward_wind"):
        thinning.plot(kept, variable="rain")
    with pytest.raises(UsageError, match="centre on the globe"):
        thinning.plot(kept, centre=(120, 0))


def arrows_of(axes):
    return [artist for artist in axes.collections if isinstance(artist, Quiver)]


def test_winds_and_their_departures_get_arrows_and_the_map_a_coast():
    lat, lon = grid(40, 40, lat=-4, lon=5)  # the Gulf of Guinea
    observations = dataset(
        lat,
        lon,
        eastward_wind=np.full(1600, 6),
        northward_wind=np.full(1600, 8),
        eastward_wind_background=np.full(1600, 9),
        northward_wind_background=np.full(1600, 4),
    )
    figure = thinning.plot(thinning.thin(observations), observations, centre=(0, 9))
    panels = {axes.get_title(): axes for axes in figure.axes}
    for title, wind in {"Observed": (6, 8), "Observed less background": (-3, 4)}.items():
        (arrows,) = arrows_of(panels[title])
        assert len(arrows.U) > 100
        assert np.abs(np.c_[arrows.U, arrows.V] - wind).max() < 0.1
        assert panels[title].images[0].get_array().compressed() == pytest.approx(np.hypot(*wind))
    coast = panels["Observed"].lines[0].get_xydata()
    assert np.nanmin(np.hypot(*coast.T)) == pytest.approx(35, abs=10)  # km to the shore of Gabon


def test_departures_are_drawn_only_where_there_is_a_background(swath, kept):
    def titles(*datasets):
        return {axes.get_title() for axes in thinning.plot(*datasets).axes}

    assert "Kept less background" in titles(kept)
    bare = swath[["eastward_wind"]]
    assert not any("background" in title for title in titles(thinning.thin(bare), bare))


def test_a_fit_of_departures_is_drawn_against_an_input_that_lacks_the_background(swath, kept):
    scene = Scene(kept, swath[["eastward_wind", "northward_wind"]])
    assert scene.observed.sizes["obs"] == swath.sizes["obs"]
    assert not scene.has_departures


def test_the_caption_names_a_depth():
    deep = dataset(*grid(20, 20), t=np.arange(400)).assign_coords(depth=("obs", np.full(400, 500.0), {"units": "m"}))
    assert Scene(thinning.thin(deep)).caption().endswith("depth about 500 m")
