"""Measured records: their gaps, clocks and columns, the regression pairs made of them, and scores."""
