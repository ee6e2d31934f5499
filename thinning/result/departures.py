"""The mean and RMS departure of the input and of what was kept, which a centre watches.

They are attributes of each variable that has a background: `input_departure_mean`, `kept_departure_rms` and so on.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

STAGES = ("input", "kept")
_LARGEST = 1e29  # anything beyond is a fill value that was never decoded


class Departures(NamedTuple):
    """Of one variable, at one of the `STAGES`."""

    size: int
    mean: float
    rms: float

    @classmethod
    def measure(cls, values: np.ndarray, background: np.ndarray) -> "Departures":
        """Over the rows that have both. They are sorted, so that the order of the rows cannot change a sum."""
        with np.errstate(invalid="ignore"):
            departures = np.subtract(values, background, dtype=np.float64)
        departures.sort()
        departures = departures[slice(*departures.searchsorted([-_LARGEST, _LARGEST]))]
        size = max(len(departures), 1)
        return cls(len(departures), float(departures.sum() / size), float(np.square(departures).sum() / size) ** 0.5)

    @classmethod
    def read(cls, variable: xr.Variable | xr.DataArray, stage: str) -> "Departures | None":
        """From the attributes of a thinned variable; None if it has none."""
        names = attribute_names(stage)
        return cls(*(variable.attrs[name] for name in names)) if names[0] in variable.attrs else None

    def attributes(self, stage: str) -> dict[str, float]:
        """None at all if there was no departure."""
        return dict(zip(attribute_names(stage), self, strict=True)) if self.size else {}


def attribute_names(stage: str) -> list[str]:
    """The attributes that hold the fields of `Departures`."""
    return [f"{stage}_departure_{figure}" for figure in ("count", "mean", "rms")]


def without_departures(attributes: dict) -> dict:
    """The other attributes of a variable."""
    names = {name for stage in STAGES for name in attribute_names(stage)}
    return {name: value for name, value in attributes.items() if name not in names}
