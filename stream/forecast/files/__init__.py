"""From a forecast file to its entries: GRIB in `grib`, and netCDF and Zarr in `cf`."""
