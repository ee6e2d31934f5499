"""A few lines on what was read and what was kept."""

import numpy as np
import xarray as xr

from thinning.observations import DIMENSION, rejections, value_names
from tsvr.printing.terminal import printable

Lines = list[tuple[str, str]]
_MOST_VARIABLES = 4


def summarise(kept: xr.Dataset) -> Lines:
    """Read, rejected by reason, kept and misfit, of a thinned dataset."""
    rows = kept.sizes[DIMENSION]
    read = int(kept.attrs.get("observations_read") or kept["count"].sum())
    origin = ", ".join(str(kept.attrs[key]) for key in ("product", "platform") if key in kept.attrs)
    lines = [("read", f"{read:,} observations" + (f" ({origin})" if origin else "")), *rejected(kept)]
    lines.append(("kept", f"{rows:,}" + (f" ({rows / read:.1%})" if read else "")))
    misfits = [_misfit(kept, name) for name in value_names(kept) if rows and f"{name}_misfit" in kept]
    if misfits:
        lines.append(
            ("misfit", "RMS " + ", ".join(misfits[:_MOST_VARIABLES]) + ", ..." * (len(misfits) > _MOST_VARIABLES))
        )
    return lines + [("note", note) for note in str(kept.attrs.get("notes", "")).splitlines()]


def rejected(dataset: xr.Dataset) -> Lines:
    counts = [f"{rows:,} {reason}" for reason, rows in rejections(dataset).items() if rows]
    return [("rejected", ", ".join(counts) or "none")]


def as_text(lines: Lines) -> str:
    """In two columns. What a file says cannot steer the terminal."""
    rows = (f"{label:<10} {text}" for label, text in lines)
    return "\n".join(map(printable, rows))


def with_units(number: str, variable: xr.DataArray) -> str:
    units = variable.attrs.get("units", "1")
    return number if units == "1" else f"{number} {units}"


def _misfit(kept: xr.Dataset, name: str) -> str:
    counts = kept["count"].values
    mean_square = np.nansum(counts * kept[f"{name}_misfit"].values ** 2) / max(counts.sum(), 1)
    return f"{name} " + with_units(f"{np.sqrt(mean_square):.3g}", kept[name])
