"""The channels that decide which scenes are kept."""

import re
from dataclasses import replace

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import companion_names
from thinning.points.points import Points
from thinning.settings import Settings

_MOST_CHANNELS = 256  # neighbouring channels of a spectrum see the same cloud, so more would only cost time
_CHANNEL = re.compile(r".+_ch(\d+)")


def deciding_points(points: Points, observations: xr.Dataset, settings: Settings) -> tuple[Points, xr.Dataset]:
    """The points and the observations with only the channels of `choose_on`, or by default all.

    Of very many, some are taken from all over the spectrum.
    """
    places = np.arange(len(points.names))
    if wanted := set(getattr(settings, "choose_on", ())):
        numbers = [int(parts[1]) if (parts := _CHANNEL.fullmatch(name)) else None for name in points.names]
        if absent := wanted - set(numbers):
            raise DataError(f"has no channel {min(absent)} to choose on (--choose-on)")
        places = np.flatnonzero([number in wanted for number in numbers])
    if len(places) > _MOST_CHANNELS:
        places = places[np.arange(_MOST_CHANNELS) * len(places) // _MOST_CHANNELS]
    if len(places) == len(points.names):
        return points, observations
    names = [points.names[place] for place in places]
    observed = None if points.observed is None else points.observed.take(places, axis=1)
    columns = [each for name in names for each in (name, *companion_names(name)) if each in observations.variables]
    return replace(points, names=names, values=points.values.take(places, axis=1), observed=observed), observations[
        columns
    ]
