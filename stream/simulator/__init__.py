"""Synthetic scatterometer winds whose truth is known."""

from stream.simulator.forecast import simulate_forecast
from stream.simulator.granule import simulate
from stream.simulator.orbit import EPOCH, PERIOD

__all__ = ["EPOCH", "PERIOD", "simulate", "simulate_forecast"]
