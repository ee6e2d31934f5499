"""The user's forecast, interpolated to the observations as their background."""

from stream.forecast.background import Sampled, add_forecast, sample_forecast
from stream.forecast.catalogue import ForecastChangedError, list_forecast

__all__ = ["ForecastChangedError", "Sampled", "add_forecast", "list_forecast", "sample_forecast"]
