import pickle

import pytest
import xarray as xr

from kernelcore.errors import UsageError
from stream import Settings
from stream.settings.products import general_error_use, refuse_other_units


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "run.toml").write_text(text, encoding="utf-8-sig")
        return tmp_path / "run.toml"

    return save


def test_overrides_win_and_displace_their_rivals(saved):
    path = saved("[thinning]\nresolution = 80\nvalues = 'raw'\n[cluster]\nscheduler_file = 'dask.json'")
    settings = Settings.load(path, {"thinning.keep": 0.2, "cluster.workers": 1})
    assert (settings.thinning.keep, settings.thinning.resolution, settings.thinning.values) == (0.2, None, "raw")
    assert (settings.cluster.workers, settings.cluster.scheduler_file) == (1, None)


def test_a_profile_is_found_beside_the_settings_and_travels_with_them(saved, tmp_path):
    (tmp_path / "mine.toml").write_text("lat = 'Y'")
    settings = Settings.load(saved("[input]\nproduct = 'mine.toml'\nfill = 'none'"))
    (tmp_path / "mine.toml").unlink()
    for copy in (pickle.loads(pickle.dumps(settings)), Settings.model_validate_json(settings.model_dump_json())):
        assert (copy.input.product.name, copy.input.product.lat) == ("mine", "Y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[thinning]\nkep = 0.1", "thinning.kep: unknown setting"),
        ("keep = 0.1", "keep: unknown setting"),
        ("input = 3", "input: should be a table"),
        ("[input]\nerror = 0", "greater than 0"),
        ("[input]\nbounds = [3, 1]", "lower bound first"),
        ("[input]\nreject = 'flag & x'", "whole number"),
        ("[output]\nformat = 'grib'", "output.format"),
        ("[thinning]\nmethod = 'superob'\n[output]\nall_rows = true", "keep none of them"),
        ("[products.ghrst.thinning]\nkeep = 0.1", "products.ghrst: no such product; the products are .* ghrsst"),
        ("[products.ascat.thinning]\nkep = 0.1", "products.ascat.thinning.kep: unknown setting"),
        ("[products.ascat.windows]\nlength = 1", "products.ascat.windows: unknown setting"),
        ("[products]\nascat = 1", "ascat: should be a table"),
        ("[windows]\nlength = '6h'\ntogether = [['ascat', 'windrat']]", "together: no such product windrat"),
        ("[thinning", "run.toml: not valid TOML"),
    ],
)
def test_a_fault_is_named(saved, text, message):
    with pytest.raises(UsageError, match=message):
        Settings.load(saved(text))


def test_a_path_serves_wherever_a_file_is_named(tmp_path):
    keys = ("cluster.scheduler_file", "cluster.tls.ca_file", "cluster.tls.cert", "cluster.tls.key", "feed.state_dir")
    assert Settings.load(None, dict.fromkeys(keys, tmp_path)) == Settings.load(None, dict.fromkeys(keys, str(tmp_path)))


PRODUCTS = """
[thinning]
keep = 0.2
spikes = false
svr = {C = 5, degree = 2}
[input]
error = 1.5
[output]
constants = {a = 1}
[products.GHRSST.thinning]
resolution = 25
svr = {C = 7}
[products.GHRSST.input]
error = []
[products.GHRSST.output]
constants = {b = 2}
"""


def test_a_products_tables_lie_over_the_general_ones(saved):
    settings = Settings.load(saved(PRODUCTS))
    for copy in (
        settings,
        pickle.loads(pickle.dumps(settings)),
        Settings.model_validate_json(settings.model_dump_json()),
    ):
        own = copy.for_product("ghrsst")
        assert (own.thinning.keep, own.thinning.resolution, own.thinning.spikes) == (None, 25, False)
        assert (own.thinning.svr.C, own.thinning.svr.degree) == (7, 2)
        assert (own.input.error, own.output.constants) == ((), {"a": 1, "b": 2})
        other = copy.for_product("ascat")
        assert (other.thinning.keep, other.input.error, other.output.constants) == (0.2, (1.5,), {"a": 1})


def test_an_override_reaches_a_product_only_if_it_is_meant_to(saved):
    def budget(overrides, **options):
        thinning = Settings.load(saved(PRODUCTS), overrides, **options).for_product("ghrsst").thinning
        return thinning.keep, thinning.resolution

    assert budget({"thinning.keep": 0.5}) == (None, 25)
    assert budget({"thinning.keep": 0.5}, over_products=True) == (0.5, None)
    assert budget({"products.ghrsst.thinning.keep": 0.4}) == (0.4, None)


def test_a_products_own_files_are_found_beside_the_settings(saved, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "buoys.toml").write_text("[match]\nvariables = ['station']")
    text = "[input]\nprofiles = 'mine'\n[products.buoys.input]\nforecast = ['a,b', 's3://bucket/c', '/d']"
    own = Settings.load(saved(text)).for_product("buoys")
    assert own.input.forecast == (str(tmp_path / "a,b"), "s3://bucket/c", "/d")


def test_products_that_share_a_file_must_agree(saved):
    settings = Settings.load(saved(PRODUCTS))
    assert settings.for_products(["ascat", "windrad"]).thinning.keep == 0.2
    with pytest.raises(UsageError, match=r"\[products.ascat.thinning\] and \[products.ghrsst.thinning\]"):
        settings.for_products(["ascat", "ghrsst"])


def test_one_general_error_serves_one_unit(saved):
    settings = Settings.load(saved(PRODUCTS))

    def use(product, units):
        return general_error_use(
            settings, xr.Dataset({"x": ("obs", [1.0], {"units": units})}, attrs={"product": product})
        )

    refuse_other_units(use("ascat", "m s-1"), use("windrad", "m/s"))
    assert use("ghrsst", "K") is None
    with pytest.raises(UsageError, match=r"ascat in m s-1 and atms in K; .* \[products.atms.input\]"):
        refuse_other_units(use("ascat", "m s-1"), use("atms", "K"))
