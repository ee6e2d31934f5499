"""The commands `compare`, `plot` and `simulate` from start to exit, beside `thin` and a plain plotting script."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import race
from tests.support.real_data import DATA

# Two scatter plots and nothing else: no restored field, close-ups or accuracy.
PLAIN_PLOT = """
import gzip, sys, matplotlib.pyplot as plt, numpy as np, xarray as xr
figure, pair = plt.subplots(1, 2, figsize=(12, 7), subplot_kw={"projection": "hammer"})
for axes, path in zip(pair, sys.argv[1:3]):
    data = xr.load_dataset(gzip.open(path).read() if path.endswith(".gz") else path)
    speed = data.wind_speed if "wind_speed" in data else np.hypot(data.eastward_wind, data.northward_wind)
    dots = axes.scatter(np.radians((data.lon + 180) % 360 - 180), np.radians(data.lat), 1, speed.values, linewidths=0)
figure.colorbar(dots)
figure.savefig(sys.argv[3], dpi=125)
"""


def python(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    tsvr = partial(python, "-m", "tsvr")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        thinned = folder / "thinned.nc"
        picture = folder / "picture.png"
        print(f"tsvr simulate, one orbit: {race({'': partial(tsvr, 'simulate', '-o', folder)}, 1)['']:.2f} s")
        for orbit in (
            *DATA.glob("ascat-25km/*45145*"),
            *DATA.glob("ascat-coastal/*.gz"),
            *folder.glob("synthetic*.nc"),
        ):
            contenders = {
                "tsvr thin": partial(tsvr, "thin", orbit, "-o", thinned),
                "tsvr compare": partial(tsvr, "compare", orbit, "-o", folder / "report.html"),
                "tsvr plot": partial(tsvr, "plot", thinned, "--input", orbit, "-o", picture),
                "plain plot": partial(python, "-c", PLAIN_PLOT, orbit, thinned, picture),
            }
            seconds = race(contenders, rounds=1)
            print(orbit.name)
            for way, taken in seconds.items():
                print(f"  {way:<14}{taken:6.2f} s {taken / seconds['tsvr thin']:5.1f} times thin")


if __name__ == "__main__":
    main()
