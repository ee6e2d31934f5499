"""The one reading of the CF conventions, which observations and forecasts share."""
