"""The summary of a file that may hold several kinds of observation, and records that passed through."""

import xarray as xr

from stream.formats.tables import listing
from stream.loading import Loaded
from thinning.observations import DIMENSION, rejections, value_names
from tsvr.printing.summary import Lines, notes, summarise


def summarise_file(granule: Loaded, thinned: list[xr.Dataset]) -> Lines:
    """Say what became of each kind of observation."""
    passing = sum(len(original.passing) for original in granule.originals.values())
    lines: Lines = []
    for kept in thinned:
        if passing and not kept.sizes[DIMENSION] and not any(rejections(kept).values()):
            lines += notes(kept)  # of a sequence in which nothing was to be thinned
            continue
        if len(thinned) > 1:
            names = [kept.variables[name].attrs.get("dart_type", name) for name in value_names(kept)]
            lines.append(("thinned", listing(names)))
        lines += summarise(kept)
    if holds := granule.settings.output.traits.holds:
        lines.append(("output", holds))
    return lines + [("passed", f"{passing:,} other records, unchanged")] * bool(passing)
