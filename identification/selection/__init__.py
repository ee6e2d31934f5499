"""Which variables and lags a target depends on."""
