"""Observations as points on the sphere: their order, which may meet, and how far apart they are."""
