"""The containers of arrays on dimensions, which are all read by the rules of netCDF."""
