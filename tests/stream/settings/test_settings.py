import pickle

import pytest

from kernelcore.errors import UsageError
from stream import Settings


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
        ("[thinning", "run.toml: not valid TOML"),
    ],
)
def test_a_fault_is_named(saved, text, message):
    with pytest.raises(UsageError, match=message):
        Settings.load(saved(text))


def test_a_path_serves_wherever_a_file_is_named(tmp_path):
    keys = ("cluster.scheduler_file", "cluster.tls.ca_file", "cluster.tls.cert", "cluster.tls.key", "feed.state_dir")
    assert Settings.load(None, dict.fromkeys(keys, tmp_path)) == Settings.load(None, dict.fromkeys(keys, str(tmp_path)))
