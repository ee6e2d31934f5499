"""Deciding which columns of a file hold the positions, times and values."""
