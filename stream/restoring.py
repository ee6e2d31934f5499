"""The positions at which a thinned file is restored, with the background that it was fitted against."""

from pathlib import Path

import xarray as xr

from kernelcore.errors import UsageError
from stream.forecast.background import add_forecast
from stream.readers.positions import read_positions
from stream.settings.input import InputSettings
from thinning.observations import DIMENSION, category_names, value_names


def positions_for(kept: xr.Dataset, source: str | Path, settings: InputSettings) -> xr.Dataset:
    """Read the rows of `source` for `thinning.restore`. They bring no background other than the one that `kept` used.

    A file of several platforms is restored, at the rows of one of them, from that platform's fits.
    """
    used = str(kept.attrs.get("background_used", "none"))
    used_forecast = used.startswith("forecast")
    if settings.forecast and not used_forecast and used != "none":
        raise UsageError(f"the thinned file was fitted against {used}, and not a forecast; leave out --forecast")
    positions = read_positions(source, kept, settings.model_copy(update={"forecast": ()}))
    for name in category_names(kept):
        if name not in positions.variables and name in positions.attrs:
            positions.coords[name] = xr.Variable((), positions.attrs[name]).set_dims(
                {DIMENSION: positions.sizes[DIMENSION]}
            )
    if not used_forecast:
        return positions
    positions = positions.drop_vars([f"{name}_background" for name in value_names(kept)], errors="ignore")
    return add_forecast(positions, settings, like=kept) if settings.forecast else positions
