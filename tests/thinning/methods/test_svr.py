import numpy as np
import pytest
from sklearn.svm import SVR

import thinning
from kernelcore.kernels.basic import KERNEL_NAMES
from tests.thinning.fields import grid, rmse, winds, xyz
from thinning.points.geometry import to_lat_lon

PAPER = {"C": 50, "epsilon": 0.3, "unit": 125}


def test_one_cell_gives_the_union_of_scikit_learns_support_vectors_and_its_fit():
    observations = winds(*np.random.default_rng(0).uniform(0, 3, (2, 120)), noise=0.2)
    kept = thinning.thin(observations, method="svr", cell_size=128, svr=PAPER)
    x = xyz(observations.lat, observations.lon) / 125
    fits = {name: SVR(C=50, gamma=0.5, epsilon=0.3, tol=1e-5).fit(x, observations[name]) for name in "uv"}
    assert set(kept.source_index.values) == {*fits["u"].support_, *fits["v"].support_}
    expected = np.clip(fits["u"].predict(x), observations.u.values.min(), observations.u.values.max())
    np.testing.assert_allclose(thinning.restore(kept, observations).u, expected, atol=5e-3)


@pytest.mark.parametrize("keep", [0.05, 0.1, 0.5, 0.9])
def test_epsilon_is_searched_to_meet_the_count(keep):
    kept = thinning.thin(winds(*grid()), method="svr", keep=keep)
    assert kept.sizes["obs"] == pytest.approx(2500 * keep, rel=0.02)
    again = thinning.thin(winds(*grid()), method="svr", svr={"epsilon": kept.epsilon})
    np.testing.assert_array_equal(again.source_index, kept.source_index)


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_every_kernel_fits_and_restores(kernel):
    observations = winds(*grid(30, 30))
    kept = thinning.thin(observations, method="svr", svr={"kernel": kernel, "epsilon": 0.5, "sigma": 3, "offset": 0.1})
    assert rmse(thinning.restore(kept, observations), observations) < 0.5 * observations.u.std()


def test_pruning_drops_the_small_weights():
    whole, pruned = (thinning.thin(winds(*grid()), method="svr", svr=PAPER | {"prune": p}) for p in (0, 0.2))
    assert pruned.sizes["obs"] == (abs(whole.model_weight).max("model_variable") > 0.2).sum() < whole.sizes["obs"]


def test_the_papers_seeding_takes_every_kth_row():
    observations = winds(*grid())
    kept = thinning.thin(observations, method="svr", seeding="every-kth", cell_size=171, svr=PAPER)
    seeds = {*zip(*np.round(to_lat_lon(kept.model_seed.values), 4), strict=True)}
    assert {
        *zip(observations.lat.values[::171].round(4), observations.lon.values[::171].round(4), strict=True)
    } <= seeds
