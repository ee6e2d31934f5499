"""In an installation with no extras, check that whatever needs one names it, and that the web needs none.

Run it in an empty folder.
"""

import contextlib
import http.server
import io
import sys
import threading
from pathlib import Path

import numpy as np
import xarray as xr

import stream
from tsvr.app import main

Path("points.csv").write_text("lat,lon,time,eastward_wind,northward_wind\n1,2,2024-01-01T00:00:00Z,3,4\n")
for name, start in {
    "a.bufr": b"BUFR\0\0\x40\4",
    "a.grib": b"GRIB\0\0\0\2",
    "a.hdf": b"\x0e\x03\x13\x01",
    "a.parquet": b"PAR1",
}.items():
    Path(name).write_bytes(start.ljust(64, b"\0"))
Path("a.zarr").mkdir()
Path("a.zarr/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
axes = {axis: (axis, [0.0, 1000.0], {"standard_name": f"projection_{axis}_coordinate", "units": "m"}) for axis in "xy"}
mapping = {"grid_mapping_name": "lambert_azimuthal_equal_area"}
xr.Dataset({"t": (("y", "x"), np.ones((2, 2)), {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}, axes).to_netcdf(
    "grid.nc"
)

NEEDS = {
    "thin a.bufr -o out.nc": "bufr",
    "thin a.hdf -o out.nc": "hdf4",
    "thin a.parquet -o out.nc": "parquet",
    "thin points.csv -o out.parquet": "parquet",
    "thin a.zarr -o out.nc": "zarr",
    "thin grid.nc -o out.nc": "projections",
    "thin points.csv --forecast a.grib -o out.nc": "grib",
    "thin s3://bucket/a.nc -o out.nc": "s3",
    "watch mqtt://127.0.0.1:1 --topic a -o out": "wis2",
}
for command, extra in NEEDS.items():
    sys.argv = ["tsvr", *command.split()]
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.suppress(SystemExit):
        main()
    if f"tsvr[{extra}]" not in said.getvalue():
        sys.exit(f"`tsvr {command}` does not name the extra {extra}: {said.getvalue()}")
print(f"{len(NEEDS)} commands name their missing extra")

with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as site:
    threading.Thread(target=site.serve_forever, daemon=True).start()
    if stream.read(f"http://127.0.0.1:{site.server_port}/points.csv").sizes["obs"] != 1:
        sys.exit("a file on a web server was misread")
    site.shutdown()
