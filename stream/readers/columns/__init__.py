"""Unpacking a container's variables into columns with one value for each row."""
