"""The quality indices of motion vectors, under one name each however a BUFR message holds them.

A message gives several confidences in percent, and for each the number of the application that made it. In sequence
3-10-077 they are plain elements, numbered by WMO code table 0 01 044. In the older sequences they are attached to the
wind speed, and each producer has its own numbers; those here are as in NOAA-EMC/GSI, src/gsi/read_satwnd.f90.
"""

import itertools

import numpy as np

from stream.readers.containers.bufr.columns import find_key, read_column
from stream.readers.containers.bufr.subsets import Subsets

_ANY = "windConfidence"  # the one attached first; of plain elements, one without the forecast if there is one
_STANDARD_APPLICATIONS = {"qiWithoutForecast": (5, 4, 2), "qiWithForecast": (6, 1), "expectedError": (7,)}
_EUMETSAT, _JMA, _NESDIS = 254, 34, 160
_OWN_APPLICATIONS = {
    "qiWithoutForecast": {_EUMETSAT: 2, _JMA: 102, _NESDIS: 1},
    "qiWithForecast": {_EUMETSAT: 1, _JMA: 101, _NESDIS: 3},
    "expectedError": {_JMA: 103, _NESDIS: 4},
}
QUALITY_INDICES = (_ANY, *_STANDARD_APPLICATIONS)
_OF_EACH_STEP = ("windSpeed", "windDirection", "u", "v", "pressure", "airTemperature")


def is_intermediate(subsets: Subsets, element: str) -> bool:
    """Whether the occurrences of an element after its first are only steps on the way to a motion vector."""
    return element in _OF_EACH_STEP and subsets.count("satelliteDerivedWindComputationMethod") > 0


def quality_index(subsets: Subsets, name: str) -> np.ndarray | None:
    """One of `QUALITY_INDICES` in each subset, or None if the message does not hold it."""
    keys = ("windSpeed" + "->percentConfidence" * depth for depth in itertools.count(1))
    if attached := list(itertools.takewhile(lambda key: find_key(subsets, key), keys)):
        return _attached_index(subsets, name, attached)
    if not subsets.count("standardGeneratingApplication") or not subsets.count("percentConfidence"):
        return None
    numbers = itertools.chain(*_STANDARD_APPLICATIONS.values()) if name == _ANY else _STANDARD_APPLICATIONS[name]
    keys = (f"#standardGeneratingApplication:{number}#percentConfidence" for number in numbers)
    candidates = [read_column(subsets, key) for key in keys if find_key(subsets, key)]
    if name == _ANY:
        candidates += subsets.occurrences("percentConfidence")
    return _first_known(candidates)


def _attached_index(subsets: Subsets, name: str, keys: list[str]) -> np.ndarray | None:
    if name == _ANY:
        return read_column(subsets, keys[0])
    # An application is named again for each kind of quality information that it gives.
    applications = subsets.occurrences("generatingApplication")
    repeats, left_over = divmod(len(applications), len(keys))
    wanted = _OWN_APPLICATIONS[name].get(read_column(subsets, "centre")[0])
    if not repeats or left_over:
        return None
    made_by = zip(keys, applications[::repeats], strict=True)
    return _first_known([read_column(subsets, key) for key, numbers in made_by if wanted in numbers])


def _first_known(candidates: list[np.ndarray]) -> np.ndarray | None:
    """In each subset, the first candidate that is not NaN there."""
    if not candidates:
        return None
    stacked = np.array(np.broadcast_arrays(*candidates))
    return np.take_along_axis(stacked, np.isnan(stacked).argmin(axis=0, keepdims=True), axis=0)[0]
