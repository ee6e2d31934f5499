"""Using a fitted model: along a record, a sample at a time, and linearised."""
