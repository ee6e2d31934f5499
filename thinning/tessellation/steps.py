"""How large a step in value is, from a point to its neighbour, with all variables taken together."""

from typing import NamedTuple, Self

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.tessellation.scale import Sample, quantile

VECTOR = 2  # up to so many variables are the components of one quantity, such as a wind
_LEAST_UNIT = 1e-3  # of a variable's spread; a channel with smaller steps is flat, and would make any step a jump


class Ruler(NamedTuple):
    """A step's size is its length for a vector. Of channels the largest counts, or the sound would hide the bad."""

    units: np.ndarray  # (variable,)

    @classmethod
    def of(cls, values: np.ndarray, sample: Sample, scales: np.ndarray) -> Self:
        """A vector is measured in its spread, and each channel in a large one of its own steps."""
        if len(scales) <= VECTOR or not len(sample.points):
            return cls(scales)
        steps = np.sort(np.abs(values[sample.points] - values[sample.neighbours[:, 0]]).T)
        units = steps[:, int(0.9 * steps.shape[1])]
        return cls(np.where(units > _LEAST_UNIT * scales, units, scales))

    def size(self, difference: np.ndarray) -> float:
        """Of one difference in value."""
        return float(self.distances(np.zeros((1, len(self.units))), difference[None], np.zeros((1, 1), np.int64))[0, 0])

    def distances(self, values: np.ndarray, origins: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """From each of some values, the `origins`, to those of a row of `neighbours`."""
        return _distances(values, 1 / self.units, np.ascontiguousarray(origins), np.ascontiguousarray(neighbours))

    def steps(self, values: np.ndarray, some: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """From some points to each of their neighbours."""
        return self.distances(values, values.take(some, axis=0), neighbours)

    def usual_step(self, values: np.ndarray, sample: Sample) -> float:
        """What nine points in ten stay within of their second most similar neighbour; 0 in a flat field."""
        steps = np.sort(self.steps(values, sample.points, sample.neighbours))[:, 1]
        return quantile(steps[steps > 0], 0.9) if steps.any() else 0.0


@compiled
def _distances(values: np.ndarray, gauges: np.ndarray, origins: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The gauges are the inverses of the ruler's units."""
    distances = np.empty(neighbours.shape)
    for row in range(len(neighbours)):
        for slot in range(neighbours.shape[1]):
            square = 0.0
            for q in range(len(gauges)):
                part = ((values[neighbours[row, slot], q] - origins[row, q]) * gauges[q]) ** 2
                square = (part if part > square else square) if len(gauges) > VECTOR else square + part
            distances[row, slot] = np.sqrt(square)
    return distances


class Roughness(NamedTuple):
    """A granule's sizes of step, on its ruler."""

    ruler: Ruler
    fitted: float  # the usual step in what is fitted
    observed: float  # that in the values as observed, which is the same unless departures are fitted
    stated_error: float  # of a usual observation; infinite if none is stated


def measure_roughness(
    values: np.ndarray, observed: np.ndarray | None, sample: Sample, scales: np.ndarray, errors: np.ndarray
) -> Roughness:
    ruler = Ruler.of(values, sample, scales)
    fitted = ruler.usual_step(values, sample)
    return Roughness(
        ruler, fitted, fitted if observed is None else ruler.usual_step(observed, sample), ruler.size(errors)
    )
