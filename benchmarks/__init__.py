"""Measurements beside peers, in a folder for each subject.

Run one with `python -m benchmarks.<folder>.<name>`, a folder's with `python -m benchmarks <folder>`, or all with `make
bench`.
"""
