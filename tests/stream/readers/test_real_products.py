"""The known answers of real files, worked out independently of this project."""

import numpy as np
import pytest
import xarray as xr

import stream
import thinning
from kernelcore.errors import DataError
from thinning.observations import SCREENS, rejections, value_names

UNSCREENED = {"allow_missing_flags": True}
GPM = {"variables": "FS/SLV/precipWater[157]", "time": "none"}
# file, options, valid, kept, means
PRODUCTS = [
    ("ascat-25km/*45145*", {}, 38780, 38478, [-0.1693, -0.7020]),
    ("ascat-25km/*45146*", {}, 41941, 41554, [0.4959, 1.2703]),
    ("ascat-25km/*76026*", {}, 30430, 29945, [0.3050, 2.4663]),
    ("ascat-coastal/*.gz", {}, 125072, 124570, [-0.2984, -1.6699]),
    ("ascat-edge-cases/SS_*", {}, 12354, 12320, [2.0681, -0.0317]),
    ("ascat-edge-cases/*35024*", {}, 12413, 12208, [-1.7367, 0.4432]),
    ("ascat-edge-cases/*48037*", UNSCREENED, 11208, 11208, [-2.3178, -2.1860]),
    ("ascat-edge-cases/*48038*", {}, 0, 0, []),
    ("ascat-edge-cases/not_empty*", {}, 164, 164, [7.1023, -3.0506]),
    ("ghrsst-l2p/*AMSR2*", {}, 105536, 28739, [280.6994]),
    ("ghrsst-l2p/*AMSR2*", {"bias": 0}, 105536, 28739, [280.7274]),
    ("ghrsst-l2p/*AMSR2*", {"screen": False, "reject": "quality_level < 4"}, 105536, 32609, []),
    ("ghrsst-l2p/*VIIRS*", {}, 8294, 8294, [279.1236]),
    ("bufr/asel*", {}, 15, 15, [-5.6610, 0.7088]),
    ("bufr/aseh*", {}, 0, 0, []),
    ("bufr/asca*", {}, 0, 0, []),
    ("bufr/asca*", {"variables": "#1#backscatter"}, 2016, 2016, [-19.9616]),
    ("bufr/amv2*", {}, 915, 915, [16.8976, 5.6343]),
    ("bufr/amv2*", {"reject": "#1#windSpeed->percentConfidence < 80"}, 915, 421, []),
    ("bufr/atms*", {}, 189, 189, [279.6599]),
    ("bufr/atms*", {"channels": "22,1"}, 189, 189, [243.3572, 279.6599]),
    ("ioda/fed*", {}, 8281, 8281, [0.1216]),
    ("ioda/gdas*", {"variables": "wind", "pressure": "none"}, 121, 121, []),
    ("ioda/gdas*", {"variables": "windSpeed", "pressure": "none"}, 121, 121, [9.2083]),
    ("other/FY3E_WRAD-*", {"group": "C_band"}, 43250, 42061, [-0.5274, -1.6773]),
    ("other/FY3E_WRAD-*", {"group": "Ku_band"}, 39824, 31873, [-0.6084, -1.3623]),
    ("other/FY3E_WRAD-*", {"group": "Dual_band"}, 40378, 32826, [-0.5995, -1.7254]),
    ("other/FY3E_WRADC*", {}, 47857, 46374, [0.6206, -0.4625]),
    ("other/satwinds*", {}, 34024, 34024, [2.0013, 0.6503]),
    ("other/JA1*", {"variables": "swh_ku"}, 1890, 1824, [2.6332]),
    ("other/S5P*subset*", UNSCREENED, 52210, 52210, [1845.3971]),
    ("other/S5P*SUB*", {}, 3, 0, []),
]
# file, options, flat index, lat, lon, time, values
ROWS = [
    ("ascat-25km/*45145*", {}, 901 * 42 + 7, -25.10471, 0.73519, "2015-07-02T09:38:18", [-9.231, 4.363]),
    ("ascat-25km/*45146*", {}, 798 * 42 + 22, -2.59991, 329.89758, "2015-07-02T11:13:52", [-8.366, -1.505]),
    ("ascat-25km/*76026*", {}, 970 * 42 + 30, -39.96467, 88.54784, "2021-06-14T01:15:37", [8.946, -5.186]),
    ("ascat-coastal/*.gz", {}, 1797 * 82 + 40, -28.93405, 108.79829, "2021-01-01T01:05:09", [-3.550, 9.295]),
    ("ascat-edge-cases/SS_*", {}, 201 * 42 + 11, -46.16905, 355.17834, "2015-07-02T09:44:22", [10.119, -10.552]),
    ("ascat-edge-cases/*35024*", {}, 278 * 42 + 27, 31.42808, 145.64128, "2013-07-19T23:45:52", [4.049, -2.366]),
    ("ascat-edge-cases/*48037*", UNSCREENED, 264 * 42 + 33, -27.84737, 347.43307, "2021-12-20T23:07:44", [-3.394]),
    ("ascat-edge-cases/not_empty*", {}, 82, -51.14719, 108.00561, "2016-01-01T02:26:31", [4.138, -11.126]),
    ("ghrsst-l2p/*AMSR2*", {"bias": 0}, 383 * 243 + 204, -50.84, -65.77, "2019-08-21T17:57:45", [279.17]),
    ("ghrsst-l2p/*VIIRS*", {"bias": 0}, 142 * 1320 + 195, 70.44926, -146.45563, "2019-08-05T20:37:16.25", [279.13]),
    ("bufr/asel*", {}, 274, -0.60890, -40.00429, "2012-11-02T00:24:49", [-5.766, 0.790]),
    ("bufr/amv2*", {}, 457, 31.26962, -4.96524, None, [26.177, 7.014]),
    ("bufr/atms*", {}, 0, 4.67613, 32.87187, None, [279.67]),
    ("ioda/fed*", {}, 0, 30.29409, 257.80365, "2019-05-20T23:00", []),
    ("other/FY3E_WRAD-*", {"group": "C_band"}, 435 * 70 + 64, 21.37148, -44.78476, "2022-12-12T08:27:59.808", [6.824]),
    ("other/FY3E_WRADC*", {}, 439 * 70 + 48, 20.07857, -37.16199, "2022-06-27T08:09:52.461", [-7.198, 0.948]),
    ("other/satwinds*", {}, 17012, -37.24, 106.59, "2021-08-01T03:00", [5.728, 10.772]),
    ("other/JA1*", {"variables": "swh_ku"}, 1282, -28.769698, 277.303095, None, [3.401]),
    ("other/S5P*subset*", UNSCREENED, 1733 * 215 + 135, 9.8463, 22.4542, None, [1859.75]),
    ("other/GPM*", GPM, 3 * 49 + 14, None, None, None, [1.14087]),
]


@pytest.mark.parametrize(("pattern", "options", "valid", "kept", "means"), PRODUCTS)
def test_counts_and_means_and_that_it_thins(real_file, tmp_path, pattern, options, valid, kept, means):
    observations = stream.read(real_file(pattern), **options)
    assert observations.sizes["obs"] == kept
    assert kept + rejections(observations).get("flagged", 0) == valid
    found = [float(observations[name].mean()) for name in value_names(observations)[: len(means)]]
    assert found == pytest.approx(means, abs=1e-4)
    thinned = thinning.thin(observations)
    stream.write(thinned, tmp_path / "thinned.nc")
    xr.testing.assert_equal(stream.open_thinned(tmp_path / "thinned.nc"), thinned)
    assert thinned["count"].sum() + sum(rejections(thinned).get(reason, 0) for reason in SCREENS) == kept


@pytest.mark.parametrize(("pattern", "options", "index", "lat", "lon", "time", "values"), ROWS)
def test_one_row(real_file, pattern, options, index, lat, lon, time, values):
    row = stream.read(real_file(pattern), **options).swap_dims(obs="source_index").sel(source_index=index)
    if lat is not None:
        assert [row["lat"], row["lon"]] == pytest.approx([lat, (lon + 180) % 360 - 180], abs=1e-4)
    if time:
        assert abs(row["time"].values - np.datetime64(time)) < np.timedelta64(1, "ms")
    assert [float(row[name]) for name in list(row.data_vars)[: len(values)]] == pytest.approx(values, abs=6e-3)


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("ascat-edge-cases/*48037*", {}, "lacks the quality flag wvc_quality_flag; give --allow-missing-flags"),
        ("other/S5P*subset*", {}, "qa_value; give --allow-missing-flags"),
        ("other/FY3E_WRAD-*", {}, "C_band, Ku_band, Dual_band.*--group"),
        ("other/JA1*", {}, "--var from swh_ku, ssha"),
        (
            "other/GPM*",
            GPM | {"variables": "FS/SLV/precipWater"},
            r"extra dimension nbin.*--var 'FS/SLV/precipWater\[0\]'",
        ),
        ("ascat-25km/*45145*", {"variables": "wind_dir"}, "is a direction.*--wind"),
        ("ascat-25km/*45145*", {"product": "generic", "wind": "wind_speed,wind_dir"}, "--wind-convention"),
        ("ascat-25km/*45145*", {"product": "atms"}, "comes as bufr"),
        ("bufr/atms*", {"channels": 23}, "no channel 23"),
    ],
)
def test_nothing_is_guessed(real_file, pattern, options, message):
    with pytest.raises(DataError, match=message):
        stream.read(real_file(pattern), **options)


def test_a_product_is_known_by_content_and_flags_can_stand_in_for_its_profile(real_file, tmp_path):
    (tmp_path / "sst.csv").symlink_to(real_file("ascat-25km/*76026*"))
    recognised = stream.read(tmp_path / "sst.csv")
    assert (recognised.attrs["product"], recognised.attrs["platform"]) == ("ascat", "Metop-A")
    flags = {"wind": "wind_speed,wind_dir", "reject": "wvc_quality_flag & 0x70000"}
    spelt_out = stream.read(
        tmp_path / "sst.csv", product="generic", background_variables="model_speed,model_dir", **flags
    )
    xr.testing.assert_equal(spelt_out, recognised)


def test_motion_vectors_come_with_layers_categories_and_priority(real_file):
    vectors = stream.read(real_file("other/satwinds*"))
    assert vectors["type"].to_series().value_counts().to_dict() == {
        "IR": 17968,
        "VIS": 9041,
        "WVCT": 4772,
        "WVCA": 2243,
    }
    assert (vectors.attrs["categories"], vectors["priority"].min(), vectors["pressure"][0]) == ("sat type", 0.8, 79000)
    pressure = stream.read(real_file("bufr/amv2*"))["pressure"].values
    assert (pressure.min(), pressure[457], pressure.max()) == (12580, 32250, 90790)


def test_radiances_stay_raw(real_file):
    kept = thinning.thin(stream.read(real_file("bufr/atms*")))
    assert kept["field_of_view_number"].dtype == np.int64
    assert (kept["brightness_temperature_ch7"] == kept["brightness_temperature_ch7_raw"]).all()


def test_a_motion_vector_in_bufr_is_written_as_it_was_measured(real_file, tmp_path):
    """Among them is one of +32.7 m/s, with a good quality index, that a fit brings to about 2 m/s."""
    vectors = stream.read(real_file("bufr/amv2*"), error=4)
    stream.write(vectors, tmp_path / "ioda.nc", format="ioda")
    for observations in (vectors, stream.read(tmp_path / "ioda.nc")):
        kept = thinning.thin(observations, resolution=200)
        assert (kept["eastward_wind"] == observations["eastward_wind"].values[kept["source_index"]]).all()


def test_bare_arrays_thin_through_python(real_file):
    lon, lat, kelvin = np.load(real_file("other/ssmis_swath.npz"))["data"].T
    valid = kelvin > 0
    swath = xr.Dataset({"tb": ("obs", kelvin[valid])}, {"lat": ("obs", lat[valid]), "lon": ("obs", lon[valid])})
    kept = thinning.thin(swath, outliers="both")  # a fair sample of the radiances, with no preference for clear scenes
    assert kept.attrs["observations_read"] == 299610
    assert np.average(kept["tb"], weights=kept["count"]) == pytest.approx(223.2363, abs=0.5)


def test_a_sounding_is_thinned_layer_by_layer(real_file):
    observations = stream.read(real_file("ioda/gdas*"), variables="wind")
    assert observations.sizes["obs"] + observations.attrs["rejected_pressure"] == 121
    levels, kept = np.log(observations["pressure"].values), np.log(thinning.thin(observations)["pressure"].values)
    assert len(kept) < len(levels)
    assert np.abs(levels[:, None] - kept).min(axis=1).max() < 0.02  # each level has a kept one within 2%
