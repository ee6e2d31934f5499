import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kernelcore.kernels.two_scales import TwoScales, two_scale_gram, wind_gram
from tests.thinning.fields import xyz
from thinning.points.points import pad
from thinning.tessellation.cells import assign
from thinning.tessellation.offsets import as_sites


@given(seed=st.integers(0, 10**6), seeds=st.integers(3, 300), spread=st.sampled_from([0.01, 5, 90]))
def test_each_place_gets_the_nearest_seed_of_its_sheet(seed, seeds, spread):
    random = np.random.default_rng(seed)
    centres, places = (xyz(*random.uniform(-spread, spread, (2, count)) ** 3 / spread**2) for count in (seeds, 500))
    seed_sheets, sheets = np.sort(np.arange(seeds) % 3), np.sort(random.integers(0, 3, 500))
    cells = assign(centres, seed_sheets, pad(np.vstack([places.T, sheets])).copy(order="C"), sheets)
    distances = np.where(sheets[:, None] == seed_sheets, cdist(places, centres), np.inf)
    np.testing.assert_array_equal(cells.cell_of, distances.argmin(axis=1))
    np.testing.assert_allclose(np.sqrt(cells.squares), distances.min(axis=1), atol=1e-9)


def test_ties_go_to_the_first_seed_in_any_order_of_the_places():
    seeds = np.mgrid[0:20:2, 0:20:2, 0:1].reshape(3, -1).T.astype(float)
    places = np.random.default_rng(0).permutation(np.mgrid[0:19, 0:19, 0:1, 0:1].reshape(4, -1).T).astype(float)
    cells = assign(seeds, np.zeros(100, int), pad(places.T).copy(order="C"), np.zeros(361, int))
    np.testing.assert_array_equal(cells.cell_of, cdist(places[:, :3], seeds).argmin(axis=1))


def test_the_compiled_kernels_agree_with_their_formulas():
    shape = TwoScales(length=70.0, tail=0.4, rotation=0.8)
    offsets = np.random.default_rng(0).uniform(-300, 300, (16, 3)).astype(np.float32) * np.float32([1, 1, 0])
    km = cdist(offsets, offsets)
    gram = two_scale_gram(shape, offsets, as_sites(offsets, np.arange(16)))
    np.testing.assert_allclose(gram, shape.correlation(km), atol=1e-6)
    plane = offsets[:, :2].T.copy()
    winds = wind_gram(shape, plane, plane[:, ::-1][:, ::-1]).reshape(16, 2, 2, 16)
    heading = (plane[:, :, None] - plane[:, None]) / np.maximum(km, 1e-9)
    np.testing.assert_allclose(np.einsum("aij,iabj,bij->ij", heading, winds, heading)[km > 0], gram[km > 0], atol=1e-5)
    expected = 2 * shape.correlation(km) - shape.rotation * shape.sideways_loss(km)
    np.testing.assert_allclose(np.einsum("iaaj->ij", winds), expected, atol=1e-5)
