"""The default method: sparse least-squares SVR under one budget, with spacing and coverage."""
