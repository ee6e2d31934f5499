"""Reading Zarr stores, for observations and forecasts alike."""
