"""Judging a thinning: scores against other methods, pictures and the report."""
