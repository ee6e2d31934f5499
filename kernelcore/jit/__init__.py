"""How functions are compiled with Numba, and the vector arithmetic that compiled loops share."""
