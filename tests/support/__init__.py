"""Data, processes and reference models that the tests and the benchmarks share."""
