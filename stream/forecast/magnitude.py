"""Refusing a field that cannot be a forecast of the observations, such as an unlabelled spread or one in other units.

Only temperatures and air pressures are judged. A true forecast of a wind, of rain or of ice may be near zero anywhere.
"""

import re
from collections.abc import Mapping

import numpy as np

from kernelcore.errors import DataError
from stream.forecast.fields import Field
from stream.forecast.wanted import Wanted
from stream.formats.units import can_convert, parse_unit

_KELVINS_APART = 150  # more than the highest cloud is below the hottest ground, and less than 0 degrees Celsius
_TIMES_APART = 20  # for pressures; hPa for Pa is 100
_PRESSURE = re.compile(r"(air|station|surface(_air)?|(mean_)?sea_level)_pressure(_at_\w+)?")
_ROWS_JUDGED = 2000


def refuse_absurd(wanted: Wanted, observed: np.ndarray, samples: Mapping[Field, np.ndarray]) -> None:
    """`samples` holds some values of each field at the rows, in the units of the observations."""
    is_temperature = can_convert(wanted.units, "K") if wanted.units else wanted.standard_name.endswith("temperature")
    if not (is_temperature or _PRESSURE.fullmatch(wanted.standard_name)):
        return
    observed = observed[:: 1 + len(observed) // _ROWS_JUDGED]
    observed = observed[np.isfinite(observed) & (observed != 0)]  # zeros stand in where only a background is wanted
    if not len(observed):
        return
    low, usual, high = np.percentile(observed, [5, 50, 95])
    margin = _KELVINS_APART / parse_unit(wanted.units).scale
    least, most = (low - margin, high + margin) if is_temperature else (low / _TIMES_APART, high * _TIMES_APART)
    for field, values in samples.items():
        if len(values) and not least <= (level := np.median(values)) <= most:
            raise DataError(
                f"{field.entry.name} in {field.entry.source.path} is about {level:.4g} where {wanted.name} is about "
                f"{f'{usual:.4g} {wanted.units}'.strip()}; name only the forecast's files in --forecast, without a "
                "spread or an increment, and check the units of both"
            )
