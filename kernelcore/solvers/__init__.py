"""Solvers that find the support vectors and weights of a kernel regression."""
