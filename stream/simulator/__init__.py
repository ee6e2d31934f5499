"""Synthetic observations whose truth is known, and a forecast of the same weather."""

from stream.simulator.forecast import simulate_forecast
from stream.simulator.granule import simulate
from stream.simulator.orbit import EPOCH, PERIOD
from stream.simulator.products import simulate_product

__all__ = ["EPOCH", "PERIOD", "simulate", "simulate_forecast", "simulate_product"]
