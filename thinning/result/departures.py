"""The mean and RMS departure of the input and of what was kept, which a centre watches.

They are attributes of each variable that has a background: `input_departure_mean`, `kept_departure_rms` and so on.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.observations import LARGEST_VALUE

STAGES = ("input", "kept")


class Departures(NamedTuple):
    """Of one variable, at one of the `STAGES`."""

    size: int
    mean: float
    rms: float

    @classmethod
    def of(cls, sums: np.ndarray) -> "Departures":
        """From what `departure_sums` gives, or the total of several such."""
        count, total, squares = sums.tolist()
        return cls(round(count), total / (count or 1), (squares / (count or 1)) ** 0.5)

    @classmethod
    def read(cls, variable: xr.Variable | xr.DataArray, stage: str) -> "Departures | None":
        """From the attributes of a thinned variable; None if it has none."""
        names = attribute_names(stage)
        return cls(*(variable.attrs[name] for name in names)) if names[0] in variable.attrs else None

    def attributes(self, stage: str) -> dict[str, float]:
        """None at all if there was no departure."""
        return dict(zip(attribute_names(stage), self, strict=True)) if self.size else {}


def departure_sums(values: np.ndarray, background: np.ndarray, sizes: np.ndarray | None = None) -> np.ndarray:
    """The count, the sum and the sum of squares of the departures. Pooled rows count by their `sizes`."""
    with np.errstate(invalid="ignore"):
        departures = np.subtract(values, background, dtype=np.float64)
    largest = LARGEST_VALUE / 10
    if sizes is None:
        departures.sort()  # so that the order of the rows cannot change a sum; pooled rows have only one order
        departures = departures[slice(*departures.searchsorted([-largest, largest]))]
        return np.array([len(departures), departures.sum(), np.square(departures).sum()])
    are_known = np.abs(departures) < largest
    return np.array([(sizes[are_known] * departures[are_known] ** power).sum() for power in range(3)])


def attribute_names(stage: str) -> list[str]:
    """The attributes that hold the fields of `Departures`."""
    return [f"{stage}_departure_{figure}" for figure in ("count", "mean", "rms")]


def without_departures(attributes: dict) -> dict:
    """The other attributes of a variable."""
    names = {name for stage in STAGES for name in attribute_names(stage)}
    return {name: value for name, value in attributes.items() if name not in names}
