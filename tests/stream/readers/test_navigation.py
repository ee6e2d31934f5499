"""Positions that are interpolated in patches, against pyproj at every point."""

import numpy as np
import pytest

from stream.readers.columns.navigation import navigate_mesh

pyproj = pytest.importorskip("pyproj")
DISK = "+proj=geos +h=35786023 +lon_0=140.7 +sweep=x"


@pytest.mark.parametrize(
    ("system", "x", "y", "most_calls"),
    [
        (DISK, np.arange(-5.6e6, 5.6e6, 2004), np.arange(1e6, 1.2e6, 2004), 0.3),  # the limb and the date line
        (DISK, np.arange(-3e5, 3e5, 2004), np.arange(5.6e6, 5.3e6, -2004), 1.2),  # the top of the disk
        ("EPSG:3413", np.arange(-2e5, 2e5, 1e3), np.arange(-1e5, 1e5, 1e3), 1.2),  # a pole
        ("+proj=lcc +lat_1=38 +lat_0=38", np.geomspace(1e6, 2e6, 321), np.arange(0, 3e5, 3e3), 0.1),  # uneven steps
    ],
)
def test_every_position_is_within_a_centimetre(system, x, y, most_calls):
    transformer, calls = pyproj.Transformer.from_crs(system, "EPSG:4326"), []

    def project(x, y):
        calls.append(x.size)
        positions = np.array(transformer.transform(np.array(x), np.array(y)))
        return np.where(np.isfinite(positions), positions, np.nan)

    found = navigate_mesh(project, x, y)

    assert sum(calls) < most_calls * len(x) * len(y)
    np.testing.assert_allclose(found, project(*np.meshgrid(x, y)), rtol=0, atol=1e-7)
