"""Measuring and screening a granule, and cutting it into batches of Voronoi cells."""
