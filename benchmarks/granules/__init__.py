"""The speed of thinning one granule."""
