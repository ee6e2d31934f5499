"""A synthetic full disk, laid out as NOAA's ABI level 2 files are."""

import netCDF4
import numpy as np

MAPPING = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": 35786023.0,
    "semi_major_axis": 6378137.0,
    "semi_minor_axis": 6356752.31414,
    "inverse_flattening": 298.2572221,
    "latitude_of_projection_origin": 0.0,
    "longitude_of_projection_origin": -75.0,
    "sweep_angle_axis": "x",
}
_HALF_WIDTH = 0.151872  # radians


def write_disk(path, side, cloud=0.0, fill_space=True):
    """Write waves and noise of about 290 K, with the share `cloud` of the pixels flagged."""
    step = 2 * _HALF_WIDTH / side
    angles = ((np.arange(side) + 0.5) * step - _HALF_WIDTH).astype("f4")
    x, y = angles[None], -angles[:, None]
    kelvins = 290 + 8 * np.sin(90 * x + 3 * np.sin(60 * y)) * np.cos(70 * y) + np.sin(900 * x) * np.sin(700 * y)
    kelvins += 0.2 * np.random.default_rng(0).standard_normal(kelvins.shape, "f4")
    stored = np.rint((kelvins - 190) / 0.0025).astype("u2")
    flags = ((400 * x + 170 * y) % 1 < cloud).astype("u1")
    if fill_space:
        stored[np.hypot(x, y) > _HALF_WIDTH] = 65535
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": "ABI L2 Land Surface (Skin) Temperature", "platform_ID": "G16"})

        def add(name, dimensions, values, fill=None, **about):
            variable = file.createVariable(name, values.dtype, dimensions, "zlib", 1, fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(about)
            variable[...] = values

        for axis, sign in (("y", -1), ("x", 1)):
            file.createDimension(axis, side)
            packing = {"scale_factor": sign * step, "add_offset": sign * (step / 2 - _HALF_WIDTH), "units": "rad"}
            add(axis, (axis,), np.arange(side, dtype="i2"), standard_name=f"projection_{axis}_coordinate", **packing)
        add("goes_imager_projection", (), np.int32(0), **MAPPING)
        add("t", (), np.float64(674629256), standard_name="time", units="seconds since 2000-01-01 12:00:00")
        add("nominal_satellite_subpoint_lat", (), np.float32(0), standard_name="latitude", units="degrees_north")
        add("nominal_satellite_subpoint_lon", (), np.float32(-75), standard_name="longitude", units="degrees_east")
        on_grid = {"grid_mapping": "goes_imager_projection", "coordinates": "t y x"}
        add("LST", ("y", "x"), stored, 65535, scale_factor=0.0025, add_offset=190.0, units="K", **on_grid)
        add("DQF", ("y", "x"), flags, 255, flag_values=np.uint8([0, 1]), flag_meanings="good cloudy", **on_grid)
    return path
