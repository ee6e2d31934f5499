"""What `compare` and `plot` print about accuracy."""

import numpy as np
import pandas as pd
import xarray as xr

from thinning.companions import TRUTH
from thinning.evaluation.comparison.scores import columns, has_companion, pooled_unit, score
from thinning.evaluation.comparison.verdict import at_asked
from thinning.evaluation.report.findings import Findings
from thinning.evaluation.report.page import figure_text
from thinning.observations import value_names


def comparison_table(findings: Findings) -> str:
    """The report's first table, for a terminal."""
    summary = findings.summary
    table = {
        "points": summary["count"].map("{:,.0f}".format),
        f"{findings.score} RMSE": summary.rmse.map(figure_text),
        "own RMSE": at_asked(findings.table, "own").rmse.map(figure_text),
        "kept to match": summary.to_match,
        "spacing km": summary.spacing_km.map(figure_text),
        "gap km": summary.gap_km.map(figure_text),
        "seconds": summary.seconds.map("{:.3f}".format),
    }
    return pd.DataFrame(table).to_string(index_names=False, col_space=9)


def describe_accuracy(restored: xr.Dataset, observed: xr.Dataset) -> list[tuple[str, str]]:
    """Labelled lines on the error of a restored field and, where the truth is known, of the observations."""
    names = value_names(observed)
    unit = pooled_unit(observed)
    field = columns(restored, names)
    measured = columns(observed, names)

    def errors(estimate: np.ndarray, reference: np.ndarray) -> str:
        wording = "RMSE {rmse:.3g}{unit}, MAE {mae:.3g}, largest {largest:.3g}, correlation {correlation:.4f}"
        rows = score(estimate, reference, names, unit.sizes)
        return wording.format(unit=f" {unit.name}".rstrip(), **rows[-1]) if rows else "nothing to score"

    lines = [("restored", f"against the observations: {errors(field, measured)}")]
    if has_companion(observed, TRUTH):
        truth = columns(observed, names, TRUTH)
        lines.append(("restored", f"against the truth: {errors(field, truth)}"))
        lines.append(("observed", f"against the truth: {errors(measured, truth)}"))
    is_blank = np.isnan(field).all(axis=1)
    if blank := int(is_blank.sum()):
        lines.append(("note", f"{blank:,} observations are too far from the kept points for a value, and not scored"))
    if lacking := int((np.isnan(field) & np.isfinite(measured))[~is_blank].sum()):
        lines.append(("note", f"{lacking:,} values are not scored, since the nearest kept point lacks their channel"))
    return lines
