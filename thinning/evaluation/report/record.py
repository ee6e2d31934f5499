"""The comparison for other programs."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from thinning.evaluation.comparison.scores import pooled_unit
from thinning.evaluation.comparison.verdict import needs, verdict

FORMAT_VERSION = 1


def as_json(table: pd.DataFrame, kept: xr.Dataset) -> str:
    """The verdict and every row of a table from `compare`. A figure that does not exist is null."""
    record = {
        "format_version": FORMAT_VERSION,
        "source": kept.attrs.get("source_file"),
        "settings": json.loads(kept.attrs["thinning_settings"]),
        "unit": pooled_unit(kept)[0],
        "verdict": verdict(table),
        "kept_to_match": {method: need._asdict() for method, need in needs(table).items()},
        "scores": table.replace([np.nan, np.inf], None).to_dict("records"),
    }
    return json.dumps(record, indent=1, allow_nan=False) + "\n"
