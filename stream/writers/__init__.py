"""From a dataset to a file, one module per format."""
