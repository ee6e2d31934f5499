"""The quality indices of motion vectors, under one name each however a BUFR message holds them.

A message gives several confidences in percent, and for each the number of the application that made it. In sequence
3-10-077 they are plain elements, numbered by WMO code table 0 01 044. In the older sequences they are attached to the
wind speed, and each producer has its own numbers; those here are as in NOAA-EMC/GSI, src/gsi/read_satwnd.f90.
"""

import itertools

import numpy as np

from stream.readers.containers.bufr_message import Message, without_marks

_ANY = "windConfidence"  # the one attached first; of plain elements, one without the forecast if there is one
_STANDARD_APPLICATIONS = {"qiWithoutForecast": (5, 4, 2), "qiWithForecast": (6, 1), "expectedError": (7,)}
_EUMETSAT, _JMA, _NESDIS = 254, 34, 160
_OWN_APPLICATIONS = {
    "qiWithoutForecast": {_EUMETSAT: 2, _JMA: 102, _NESDIS: 1},
    "qiWithForecast": {_EUMETSAT: 1, _JMA: 101, _NESDIS: 3},
    "expectedError": {_JMA: 103, _NESDIS: 4},
}
QUALITY_INDICES = (_ANY, *_STANDARD_APPLICATIONS)


def quality_index(message: Message, name: str) -> np.ndarray | None:
    """One of `QUALITY_INDICES` in each subset, or None if the message does not hold it."""
    keys = ("windSpeed" + "->percentConfidence" * depth for depth in itertools.count(1))
    if attached := list(itertools.takewhile(message.key, keys)):
        return _attached_index(message, name, attached)
    if not message.key("standardGeneratingApplication") or not message.key("percentConfidence"):
        return None
    numbers = itertools.chain(*_STANDARD_APPLICATIONS.values()) if name == _ANY else _STANDARD_APPLICATIONS[name]
    listed = message.listed("standardGeneratingApplication")
    keys = (f"#standardGeneratingApplication:{number}#percentConfidence" for number in numbers if number in listed)
    candidates = [without_marks(message.column(key)) for key in keys]
    if name == _ANY:
        candidates += [np.broadcast_to(each, message.subsets) for each in message.occurrences("percentConfidence")]
    return _first_known(candidates)


def _attached_index(message: Message, name: str, keys: list[str]) -> np.ndarray | None:
    if name == _ANY:
        return message.column(keys[0])
    # An application is named again for each kind of quality information that it gives.
    applications = message.occurrences("generatingApplication")
    repeats, left_over = divmod(len(applications), len(keys))
    wanted = _OWN_APPLICATIONS[name].get(message.column("centre")[0])
    if not repeats or left_over:
        return None
    made_by = zip(keys, applications[::repeats], strict=True)
    return _first_known([without_marks(message.column(key)) for key, numbers in made_by if wanted in numbers])


def _first_known(candidates: list[np.ndarray]) -> np.ndarray | None:
    """In each subset, the first candidate that is not NaN there."""
    if not candidates:
        return None
    return np.choose(np.isnan(candidates).argmin(axis=0), candidates)
