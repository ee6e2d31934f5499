"""Kernel functions, which say how alike two samples are."""
