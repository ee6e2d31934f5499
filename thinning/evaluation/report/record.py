"""The comparison for other programs. Within one format version, keys are added but never removed or redefined."""

import json

import numpy as np
import pandas as pd

from thinning.evaluation.comparison.scores import pooled_unit
from thinning.evaluation.comparison.verdict import at_asked, needs
from thinning.evaluation.report.findings import Findings

FORMAT_VERSION = 1


def as_json(findings: Findings) -> str:
    """The verdict and every row of the findings' tables. A figure that does not exist is null."""
    table = findings.table
    errors = at_asked(table, findings.score).rmse
    record = {
        "format_version": FORMAT_VERSION,
        "source": findings.kept.attrs.get("source_file"),
        "settings": json.loads(findings.kept.attrs["thinning_settings"]),
        "unit": pooled_unit(findings.kept).name,
        "verdict": findings.verdict,
        "headline": {
            "score": findings.score,
            "rival": findings.rival,
            "rmse": errors.iloc[0],
            "rival_rmse": errors[findings.rival],
            "kept_to_match": _kept_to_match(table, findings.score),
        },
        "kept_to_match": _kept_to_match(table, "withheld"),
        "departures": [] if findings.sample is None else _records(findings.sample),
        "scores": _records(table),
    }
    return json.dumps(record, indent=1, allow_nan=False) + "\n"


def _kept_to_match(table: pd.DataFrame, score: str) -> dict[str, dict]:
    return {method: need._asdict() for method, need in needs(table, score).items()}


def _records(table: pd.DataFrame) -> list[dict]:
    return table.replace([np.nan, np.inf], None).to_dict("records")
