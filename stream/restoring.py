"""The positions at which a thinned file is restored, with the background that it was fitted against."""

from pathlib import Path

import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.forecast.background import with_forecast
from stream.readers.positions import read_positions
from stream.settings.input import InputSettings
from thinning.companions import BACKGROUND, forecast_names
from thinning.observations import DIMENSION, category_names, value_names
from thinning.result.restoration import settings_of

_ROUNDING = 0.05  # in m/s or K; as much as packing a forecast anew may change it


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
    positions = positions.drop_vars(forecast_names(value_names(kept)), errors="ignore")
    if not settings.forecast or not kept.sizes[DIMENSION]:
        return positions
    if not _is_same_forecast(kept, settings):
        raise DataError(f"the thinned file was fitted against {used}, and this forecast has other values")
    # Its files may have other names by now.
    return with_forecast(positions, settings, like=kept).assign_attrs(background_source=used)


def _is_same_forecast(kept: xr.Dataset, settings: InputSettings) -> bool:
    """Whether the forecast gives the backgrounds that the kept points hold. Means of rows cannot tell."""
    if settings_of(kept).traits.averages:
        return True
    again = with_forecast(kept, settings)
    names = [BACKGROUND.of(name) for name in value_names(kept) if BACKGROUND.of(name) in kept]
    return not any(
        (abs(again.variables[name] - kept.variables[name]) > _ROUNDING).any() for name in names if name in again
    )
