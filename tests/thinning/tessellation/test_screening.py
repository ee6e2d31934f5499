import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thinning.tessellation.spikes import _lacking_company
from thinning.tessellation.spreads import _steady_variances
from thinning.tessellation.steps import Ruler

tables = given(seed=st.integers(0, 10**6), rows=st.integers(1, 700), variables=st.integers(1, 5))


@tables
def test_the_quick_search_for_company_measures_steps_as_the_ruler_does(seed, rows, variables):
    rng = np.random.default_rng(seed)
    values, ruler = rng.standard_t(2, (rows, variables)), Ruler(rng.uniform(0.5, 2, variables))
    scaled = (values[:, None] - values) / ruler.units
    steps = np.linalg.norm(scaled, np.inf if variables > 2 else 2, axis=-1)
    everyone = np.arange(rows)
    np.testing.assert_allclose(ruler.steps(values, everyone, np.tile(everyone, (rows, 1))), steps)

    lags = np.abs(everyone[:, None] - everyone)
    alike, near = (((lags > 0) & (lags <= lag) & (steps <= most)).sum(axis=1) for lag, most in ((4, 2.0), (8, 3.0)))
    begin = int(rng.integers(rows))
    found = _lacking_company(values, 1 / ruler.units, 4.0, 9.0, begin, rows)
    np.testing.assert_array_equal(found, np.flatnonzero(((alike < 3) | (near < 8)) & (everyone >= begin)))


@tables
def test_tame_values_have_their_usual_variance_whatever_their_mean_and_the_poor_rows(seed, rows, variables):
    rng = np.random.default_rng(seed)
    values = 1e6 + rng.uniform(-1, 1, (rows, variables))
    np.testing.assert_allclose(_steady_variances(values, None), values.var(axis=0), rtol=1e-6)
    with_poor, weights = np.r_[values, values + 50], np.repeat(np.float32([1, 1e-3]), rows)
    np.testing.assert_allclose(_steady_variances(with_poor, weights), values.var(axis=0), rtol=1e-6)
