"""Finding the granules of an archive or a feed."""
