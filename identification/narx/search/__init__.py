"""Choosing lags and functions by their errors on rows that they were not fitted on."""
