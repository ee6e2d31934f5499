"""TAI93, the time of NASA's Earth Observing System: a count since 1993 that includes the leap seconds."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

IS_TAI93 = "_is_tai93"  # the attribute of a time that xarray has decoded as if it had no leap seconds
# The days that began after a leap second. From the IERS, by way of tzdata's leap-seconds.list.
_DAYS_AFTER_A_LEAP = (
    *("1993-07-01", "1994-07-01", "1996-01-01", "1997-07-01", "1999-01-01"),
    *("2006-01-01", "2009-01-01", "2012-07-01", "2015-07-01", "2017-01-01"),
)
_ENDS_OF_LEAPS = np.array(_DAYS_AFTER_A_LEAP, "M8[us]").astype(float) + 1e6 * np.arange(1, len(_DAYS_AFTER_A_LEAP) + 1)
_SINCE_1993 = re.compile(r"(?i)since +1993-0?1-0?1(?!\d)")
_TAI = re.compile(r"(?i:(?<![a-z])tai(?![a-z])|atomic time)|(?<=[a-z])TAI(?![A-Za-z])")
_DESCRIPTIONS = ("long_name", "description", "title")


def is_tai93(name: str, attributes: Mapping[str, Any], units: str) -> bool:
    """Whether a variable counts from 1993 and says that it is in TAI. The epoch alone does not tell."""
    described = (str(value) for key, value in attributes.items() if key.lower() in _DESCRIPTIONS)
    return bool(_SINCE_1993.search(units)) and any(map(_TAI.search, (name, *described)))


def without_leap_seconds(microseconds: np.ndarray) -> np.ndarray:
    """Correct microseconds since 1970 that were made from TAI93 as if every day had 86,400 seconds."""
    return microseconds - 1e6 * np.searchsorted(_ENDS_OF_LEAPS, microseconds, "right")
