"""The first step of the pipeline: from an input and the settings of a run to a granule that is ready to be thinned."""

from pathlib import Path
from typing import NamedTuple

import xarray as xr

from stream.all_rows import read_all_rows, usable_rows
from stream.readers.granule import read
from stream.settings import Settings
from stream.writers.formats import check_writable


class Loaded(NamedTuple):
    """A granule in memory. The later steps take their settings from here, and not from the run."""

    observations: xr.Dataset
    settings: Settings
    every_row: xr.Dataset | None = None  # with the rejected rows, if the output is to list them


def load(source: str | Path, settings: Settings) -> Loaded:
    """Read a granule, and refuse now what the output format would refuse after the fits."""
    every_row = read_all_rows(source, settings.input) if settings.output.all_rows else None
    observations = read(source, settings.input) if every_row is None else usable_rows(every_row)
    check_writable(observations, settings.output)
    return Loaded(observations, settings, every_row)
