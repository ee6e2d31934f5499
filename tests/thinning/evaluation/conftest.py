import pytest

from stream.simulator import simulate


@pytest.fixture(scope="package")
def swath():
    """Six minutes of winds over the North Pole, with their background and truth."""
    return simulate(start="2024-01-01T00:22", duration="6min", noise=0.2)
