"""Many granules into one output folder: replay and watch."""
