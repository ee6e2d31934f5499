"""Overlapping windows of observation time, put together from thinned granules."""
