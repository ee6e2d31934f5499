"""A few lines on what was read and what was kept."""

import math

import xarray as xr

from thinning.observations import DIMENSION, MODEL_GRID, SCENES, rejections, value_names
from thinning.points.as_measured import REASON
from thinning.result.departures import STAGES, Departures
from thinning.settings import Settings
from tsvr.printing.terminal import printable

Lines = list[tuple[str, str]]
_MOST_VARIABLES = 4


def summarise(kept: xr.Dataset) -> Lines:
    """Say what was read, rejected and kept to make a thinned dataset, with the background and the misfit."""
    from thinning.result.misfits import overall_misfit  # it brings Numba, which `tsvr info` can do without

    rows = kept.sizes[DIMENSION]
    read = int(kept.attrs.get("observations_read") or kept["count"].sum())
    origin = ", ".join(dict.fromkeys(str(kept.attrs[key]) for key in ("product", "platform") if key in kept.attrs))
    lines = [("read", f"{read:,} observations" + (f" ({origin})" if origin else "")), *rejected(kept)]
    lines.append(("kept", f"{rows:,}" + (f" ({rows / read:.1%})" if read else "")))
    lines += _values(kept)
    if SCENES in kept.attrs:
        lines.append(("scenes", str(kept.attrs[SCENES])))
    if used := kept.attrs.get("background_used"):
        without = int(kept.attrs.get("background_missing", 0)) if used != "none" else 0
        lines.append(("background", f"{used}" + f"; {without:,} observations have none" * bool(without)))
    if grid := kept.attrs.get(MODEL_GRID):
        whose = "your forecast's" if grid == kept.attrs.get("forecast_grid_km") else "a"
        lines.append(("model", f"only what {whose} grid of {grid:.3g} km resolves; --model-grid 0 keeps all"))
    lines += _departures(kept)
    overall = overall_misfit(kept) if rows else {}
    misfits = [
        f"{name} " + with_units(f"{rms:.3g}", kept.variables[name])
        for name, rms in overall.items()
        if math.isfinite(rms)
    ]
    if misfits:
        more = ", ..." if len(misfits) > _MOST_VARIABLES else ""
        lines.append(("misfit", "RMS " + ", ".join(misfits[:_MOST_VARIABLES]) + more))
    return lines + notes(kept)


def _departures(kept: xr.Dataset) -> Lines:
    """The mean and RMS departure of the input and of what was kept, for the first few variables."""
    lines = []
    for name in value_names(kept)[:_MOST_VARIABLES]:
        read, written = (Departures.read(kept.variables[name], stage) for stage in STAGES)
        if read and written:
            figures = (
                f"mean {read.mean:.3g}, RMS {read.rms:.3g} read; mean {written.mean:.3g}, RMS {written.rms:.3g} kept"
            )
            lines.append(("departure", f"{name}: {figures}"))
    return lines


def _values(kept: xr.Dataset) -> Lines:
    """Why the values are as measured, or would have been."""
    if kept.attrs.get("default_values") != "raw" or "thinning_settings" not in kept.attrs:
        return []
    reason = kept.attrs.get(REASON, "the product asks for that")
    if Settings.model_validate_json(kept.attrs["thinning_settings"]).emits_raw(kept.attrs):
        return [("values", f"as measured, since {reason}")]
    return [("values", f"blended as you asked; by default they are as measured, since {reason}")]


def notes(dataset: xr.Dataset) -> Lines:
    """What the reading and the thinning have to tell."""
    return [("note", note) for key in ("input_notes", "notes") for note in str(dataset.attrs.get(key, "")).splitlines()]


def rejected(dataset: xr.Dataset) -> Lines:
    """Count the rows that were left out, by reason."""
    counts = [f"{rows:,} {reason}" for reason, rows in rejections(dataset).items() if rows]
    return [("rejected", ", ".join(counts) or "none")]


def as_text(lines: Lines) -> str:
    """Set labelled lines in two columns. What a file says cannot steer the terminal."""
    rows = (f"{label:<10} {text}" for label, text in lines)
    return "\n".join(map(printable, rows))


def with_units(number: str, variable: xr.DataArray | xr.Variable) -> str:
    """Follow a number by the units of a variable, if it has any."""
    units = variable.attrs.get("units", "1")
    return number if units == "1" else f"{number} {units}"
