import io
from html.parser import HTMLParser

import numpy as np
import pyproj
import pytest
import xarray as xr

import thinning
from kernelcore.errors import DataError, UsageError
from stream.simulator import simulate
from thinning.evaluation.plots.maps import Globe, Region, map_of_all
from thinning.evaluation.plots.scene import Scene
from thinning.evaluation.report.page import render


@pytest.fixture(scope="module")
def swath():
    return simulate(start="2024-01-01T00:22", duration="6min")


@pytest.fixture(scope="module")
def kept(swath):
    return thinning.thin(swath)


def points(lat, lon, value):
    return xr.Dataset({"value": ("obs", np.asarray(value, float))}, {"lat": ("obs", lat), "lon": ("obs", lon)})


@pytest.mark.parametrize("centre", [(0, 180), (90, 0), (-90, 30), (-55, -179), (40, 10)])
def test_the_projection_is_projs(centre):
    region = Region(*centre, width=3000)
    lat, lon = region.outline()
    expected = np.array(pyproj.Proj(proj="laea", lat_0=centre[0], lon_0=centre[1], R=6371e3)(lon, lat)) / 1000
    assert np.array(region.project(lat, lon)) == pytest.approx(expected, abs=1e-3)
    assert abs(expected).max(axis=0) == pytest.approx(1500)
    assert not region.holds(np.array([-centre[0]]), np.array([centre[1] + 180]))[0]


def test_data_across_the_date_line_or_a_pole_get_a_small_map_and_an_orbit_the_globe():
    seam = map_of_all(np.array([-1.0, 1]), np.array([179.0, -179]), 0)
    assert (abs(seam.lon), seam.width) == pytest.approx((180, 234), abs=1)
    cap = map_of_all(np.full(4, 88.0), np.arange(0.0, 360, 90), 0)
    assert cap.lat == pytest.approx(90)
    assert cap.width < 500
    orbit = simulate(grid_step=200)
    assert isinstance(map_of_all(orbit.lat.values, orbit.lon.values, 0), Globe)


def test_the_close_up_finds_the_storm():
    lat, lon = np.mgrid[-5:5:0.25, 150:210:0.25].reshape(2, -1)
    storm = points(lat, lon, np.exp(-(lat**2) - (lon - 195) ** 2))
    assert Scene(thinning.thin(storm), storm).close_up.holds(np.array([0.0]), np.array([195.0]), margin=-100)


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
    assert (
        len(panels[f"After: {kept.sizes['obs']} kept by lssvr (10.0%)"].collections[0].get_offsets())
        == kept.sizes["obs"]
    )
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


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_leads_with_the_verdict_and_keeps_text_as_text(swath):
    markup = "<script>alert(1)</script>{{ 7*7 }}$\\x$"
    hostile = swath[["eastward_wind"]].rename(eastward_wind=markup).assign_attrs(title=markup, source_file=markup)
    hostile[markup].attrs["units"] = markup
    table = thinning.compare(hostile, methods=["superob"], fractions=[0.25])
    page = Elements(render(table, thinning.thin(hostile), hostile, 1))
    assert not page.tags & {"script", "link", "iframe"}
    assert [address[:22] for address in page.addresses] == ["data:image/png;base64,"] * 3
    assert page.text.count(markup) >= 4
    assert page.text.index("At 10.0% kept, lssvr has") < page.text.index("Error against the fraction kept")
