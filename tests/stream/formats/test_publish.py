import pytest

import stream
from kernelcore.errors import UsageError
from stream.formats.publish import check_target


def test_nothing_is_written_into_a_zarr_store_that_is_an_input(tmp_path):
    (store := tmp_path / "swath").mkdir()
    (store / "zarr.json").write_text("{}")
    check_target(tmp_path / "swath.nc", [store])
    for name in ("zarr.json", "new/thinned.nc"):
        with pytest.raises(UsageError, match="inside the input"):
            check_target(store / name, [store])
    with pytest.raises(UsageError, match="Zarr store"):
        stream.replay(store, store / "thinned")
    assert [path.name for path in store.iterdir()] == ["zarr.json"]
