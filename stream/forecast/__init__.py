"""The user's forecast, interpolated to the observations as their background."""

from stream.forecast.background import Sampled, sample_forecast, with_forecast
from stream.forecast.catalogue import ForecastChangedError, list_forecast

__all__ = ["ForecastChangedError", "Sampled", "list_forecast", "sample_forecast", "with_forecast"]
