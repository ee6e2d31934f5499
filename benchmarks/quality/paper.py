"""The three experiments of Richman, Leslie, Trafalis and Mansouri (2015), on ASCAT winds instead of WindSat's.

python -m benchmarks.quality.paper ASCAT_FILE...
"""

import sys
from pathlib import Path

import pandas as pd
import xarray as xr

import stream
import thinning
from benchmarks.runs.pipeline import CHUNK, STEPS, sliding
from kernelcore.errors import DataError, UsageError
from tests.support.real_data import DATA
from thinning.evaluation.comparison.scores import columns, pooled_unit, score
from thinning.evaluation.comparison.verdict import at_asked
from thinning.observations import DIMENSION, value_names

PAPER = stream.Settings.load(Path(__file__).parents[2] / "config" / "paper.toml").thinning
KERNELS = {
    "linear": {"kernel": "linear"},
    **{f"Gaussian, sigma {sigma}": {"sigma": sigma} for sigma in (0.5, 1, 2, 5, 10, 20, 50, 100)},
    **{f"polynomial, degree {degree}": {"kernel": "polynomial", "degree": degree} for degree in (2, 3)},
    "sigmoid": {"kernel": "sigmoid"},
}
BOX_WIDTHS_KM = (30, 40, 50, 65, 80, 110, 160)


def show(title: str, published: str, rows: list[dict[str, object]]) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format, na_rep="")
    print(f"\n{title}\nPublished: {published}\n{table}", flush=True)


def kernels(winds: xr.Dataset) -> None:
    names, rows = value_names(winds), []
    ways = {name: PAPER.replacing(svr=PAPER.svr.model_dump() | changes) for name, changes in KERNELS.items()}
    for name, settings in (ways | {"lssvr (the default)": thinning.Settings()}).items():
        kept = thinning.thin(winds, settings, keep=0.08)
        field = columns(thinning.restore(kept, at=winds), names)
        u, v, _ = score(field, columns(winds, names), names, pooled_unit(winds)[1])
        row = {"kernel": name, "kept": f"{kept.sizes[DIMENSION] / winds.sizes[DIMENSION]:.1%}"}
        for letter, scores in (("u", u), ("v", v)):
            row |= {
                f"{letter} MAE": scores["mae"],
                f"{letter} MSE": scores["mse"],
                f"{letter} r": scores["correlation"],
            }
        rows.append(row | {"unconverged fits": kept.attrs.get("unconverged_fits", 0)})
    show(
        f"1. Kernels, on {winds.sizes[DIMENSION]:,} observations (m/s)",
        "on 13,540, the Gaussian with sigma 1 was best: under 8% kept, u MAE 1.05, MSE 5.99",
        rows,
    )


def box_widths(winds: xr.Dataset) -> None:
    ways = [PAPER, thinning.Settings()]
    ways += [
        thinning.Settings(method=m, resolution=km) for m in ("random", "superob", "barnes") for km in BOX_WIDTHS_KM
    ]
    rows = []
    for settings in ways:
        table = thinning.compare(winds, settings, methods=[])
        own, withheld = (at_asked(table, kind).iloc[0] for kind in ("own", "withheld"))
        rows.append(
            {"method": settings.method, "box km": f"{settings.resolution:g}" if settings.resolution else ""}
            | {"kept": f"{own.kept:.1%}", "MAE": own.mae, "correlation": own.correlation}
            | {"withheld MAE": withheld.mae, "seconds": own.seconds}
        )
    show(
        f"2. Against random, averaging and Barnes thinning, on {winds.sizes[DIMENSION]:,} observations (m/s)",
        "on 226,393, 10% kept, MAE about 0.5, correlation 0.98 to 0.99, 250 s; the others need 26%",
        rows,
    )


def pipeline(orbits: list[xr.Dataset]) -> None:
    rows = [
        {
            "method": settings.method,
            "thinning": way,
            "MAE": cost.mae,
            "fitted": cost.fitted,
            "ms a step": 1e3 * cost.seconds,
        }
        for settings in (PAPER, thinning.Settings())
        for way, cost in sliding(orbits, settings).items()
    ]
    show(
        f"3. The pipeline, with a window of {STEPS} steps of {CHUNK} s (m/s)",
        "on 120,983, 13 s a step instead of 142, and MAE within 0.05 of thinning the whole window",
        rows,
    )


def main() -> None:
    paths = sys.argv[1:] or sorted(DATA.glob("ascat-25km/*.nc"))
    if not paths:
        sys.exit('name some ASCAT files, as in: make paper ASCAT="orbits/*.nc"')
    try:
        orbits = [stream.read(path)[["eastward_wind", "northward_wind"]] for path in paths]
    except (DataError, UsageError, OSError) as error:
        sys.exit(str(error))
    except KeyError:
        sys.exit("the paper's experiments need files of winds")
    winds = xr.concat(orbits, DIMENSION)
    kernels(winds.isel({DIMENSION: slice(13_540)}))
    box_widths(winds.isel({DIMENSION: slice(226_393)}))
    if long_enough := [orbit for orbit in orbits if orbit.sizes[DIMENSION] and _seconds(orbit) >= STEPS * CHUNK]:
        pipeline(long_enough)
    else:
        print(f"\n3. The pipeline needs a file that spans {STEPS * CHUNK // 60} minutes")


def _seconds(orbit: xr.Dataset) -> float:
    return pd.Timedelta(orbit["time"].values.max() - orbit["time"].values.min()).total_seconds()


if __name__ == "__main__":
    main()
