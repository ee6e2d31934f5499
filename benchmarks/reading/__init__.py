"""The speed of reading and writing observations, and of reading forecasts."""
