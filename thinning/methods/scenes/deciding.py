"""The channels that decide which scenes are kept."""

import re
from dataclasses import replace

import xarray as xr

from kernelcore.errors import DataError
from thinning.channel_numbers import MOST_DECIDING, some_of
from thinning.companions import BACKGROUND, companion_names
from thinning.observations import DECIDING
from thinning.points.measurements import Measurements, background_names
from thinning.points.points import Points, numbers
from thinning.settings import Settings

_CHANNEL = re.compile(r".+_ch(\d+)")


def deciding_channels(observations: xr.Dataset, names: list[str], settings: Settings) -> Measurements:
    """The channels of `choose_on`, or by default all of `names`, with their backgrounds.

    If some have a background that is in use, only those decide. Of very many, some from all over the spectrum do.
    """
    if settings.choose_on:
        names = names + [str(name) for name in observations.coords if str(name).startswith(DECIDING)]
        number_of = {name: int(parts[1]) for name in names if (parts := _CHANNEL.fullmatch(name))}
        wanted = set(settings.choose_on)
        if absent := wanted - set(number_of.values()):
            raise DataError(f"has no channel {min(absent)} to choose on (--choose-on)")
        names = sorted((name for name in number_of if number_of[name] in wanted), key=number_of.__getitem__)
    in_use = set(background_names(observations, settings))
    if in_use:
        in_use |= {name for name in names if name.startswith(DECIDING) and BACKGROUND.of(name) in observations.coords}
    names = some_of([name for name in names if name in in_use] or names)
    backgrounds = {name: numbers(observations, BACKGROUND.of(name)) for name in names if name in in_use}
    return Measurements({name: numbers(observations, name) for name in names}, backgrounds, set(names))


def with_fewer_channels(points: Points, observations: xr.Dataset) -> tuple[Points, xr.Dataset]:
    """The points and the observations with no more channels than it takes to measure a granule."""
    if len(points.names) <= MOST_DECIDING:
        return points, observations
    places = some_of(range(len(points.names)))
    names = [points.names[place] for place in places]
    observed = None if points.observed is None else points.observed.take(places, axis=1)
    fewer = replace(points, names=names, values=points.values.take(places, axis=1), observed=observed)
    columns = (each for name in names for each in (name, *companion_names(name)))
    return fewer, observations[[name for name in columns if name in observations.variables]]
