import itertools
import threading

import pytest
import xarray as xr
from dask.callbacks import Callback

import stream
import thinning
from stream.loading import Loaded
from stream.pipeline import cut, thin_file
from tests.support.rig import wait_until


def granule(number=0, duration="3min"):
    return stream.simulate(start="2020-01-01", duration=duration, grid_step=50, orbit=number)


def test_results_are_those_of_thin_in_order():
    granules = [granule(number) for number in range(3)]
    for kept, observations in zip(stream.thin_stream(granules, keep=0.2), granules, strict=True):
        xr.testing.assert_identical(kept, thinning.thin(observations, keep=0.2))


@pytest.fixture
def batches_fitted():
    """The results of Dask's tasks, by the thread that ran each. A batch that is fitted elsewhere leaves none."""
    results = []
    with Callback(posttask=lambda key, result, graph, state, thread: results.append((thread, type(result).__name__))):
        yield results


@pytest.mark.parametrize("workers", [1, 2])
def test_each_batch_of_a_file_is_a_dask_task_in_every_round(tmp_path, workers, batches_fitted):
    settings = stream.Settings.load(overrides={"cluster.workers": workers})
    observations = stream.simulate(duration="30min")
    batches = len(thinning.plan(observations).prepared.fitting_jobs)
    thin_file(Loaded(observations, settings), tmp_path / "out.nc")
    threads, kinds = zip(*batches_fitted, strict=True)
    assert kinds.count("tuple") == batches > 2
    assert kinds.count("Offers") == 2 * batches
    assert workers == 1 or threading.get_ident() not in threads


def test_the_cells_of_a_stream_are_fitted_by_dask(batches_fitted):
    list(stream.thin_stream([granule()]))
    assert {kind for _, kind in batches_fitted} == {"Offers", "tuple"}


def test_each_product_of_a_stream_gets_its_own_settings():
    settings = stream.Settings.load(overrides={"thinning.keep": 0.2, "products.synthetic.thinning.keep": 0.4})
    granules = [granule(), granule().assign_attrs(product="ascat")]
    for kept, observations, keep in zip(stream.thin_stream(granules, settings), granules, (0.4, 0.2), strict=True):
        xr.testing.assert_identical(kept, thinning.thin(observations, keep=keep))


def test_chunks_are_the_granules_that_a_feed_would_send():
    whole = granule(duration="9min").assign_attrs(rejected_flagged=5)
    chunks = [rows for _, rows in cut(whole, 180)]
    xr.testing.assert_equal(xr.concat(chunks, "obs"), whole)
    xr.testing.assert_equal(chunks[0], granule())
    assert [rows.attrs["rejected_flagged"] for rows in chunks] == [5, 0, 0]
    assert len(list(stream.thin_stream([whole], chunk="3min"))) == 3


def test_the_source_runs_ahead_of_the_fit_but_no_further_than_asked():
    drawn, threads, observations = [], set(threading.enumerate()), granule()
    results = stream.thin_stream((drawn.append(number) or observations for number in itertools.count()), ahead=2)
    next(results)
    wait_until(lambda: len(drawn) >= 3)
    results.close()
    wait_until(lambda: set(threading.enumerate()) <= threads)
    assert len(drawn) == 3


def test_an_error_of_the_source_comes_after_the_results_before_it():
    def source():
        yield granule()
        raise OSError("the line went dead")

    results = stream.thin_stream(source())
    assert next(results).sizes["obs"]
    with pytest.raises(OSError, match="went dead"):
        next(results)


def test_reading_and_writing_at_the_same_time(tmp_path):
    """Stage one reads netCDF while the caller writes it, which crashes a library that is not guarded."""
    stream.write(granule(), tmp_path / "in.nc")
    for number, kept in enumerate(stream.thin_stream(map(stream.read, [tmp_path / "in.nc"] * 40))):
        stream.write(kept, tmp_path / f"out-{number}.nc")
    outputs = [path.read_bytes() for path in tmp_path.glob("out-*")]
    assert (len(outputs), len(set(outputs))) == (40, 1)
