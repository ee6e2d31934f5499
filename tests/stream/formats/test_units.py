import numpy as np
import pytest
from cf_units import Unit

from stream.formats.units import convert, same_units, square_root


@pytest.mark.parametrize(
    ("source", "target"),
    [("knots", "m s**-1"), ("km/h", "m.s-1"), ("cm s-1", "m/s"), ("degC", "K"), ("degree_Fahrenheit", "Celsius"),
     ("hPa", "Pa"), ("millibar", "kPa"), ("km", "meters"), ("%", "1"), ("W m**-2", "W m-2")],
)  # fmt: skip
def test_conversions_agree_with_udunits(source, target):
    values = np.array([-3.0, 0, 290])
    np.testing.assert_allclose(convert(values, source, target), Unit(source).convert(values, Unit(target)), atol=1e-9)


def test_different_things_are_refused():
    assert not same_units("K", "degC")
    assert not same_units("mW", "MW")
    with pytest.raises(ValueError, match="cannot be converted"):
        convert(np.zeros(1), "K", "m s-1")


@pytest.mark.parametrize("square", ["K2", "K^2", "m2 s-2", "m**2/s**2", "(m/s)^2", "mol2.m-4", "knots2"])
def test_square_roots_agree_with_udunits(square):
    assert Unit(square_root(square)) ** 2 == Unit(square)


def test_unknown_units_are_the_same_however_their_powers_are_spelt():
    assert same_units("mol/m^2", "m-2 mol")
    assert not same_units("mol/m2", "mol m2")
