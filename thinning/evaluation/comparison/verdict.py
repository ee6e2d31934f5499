"""What a comparison's table comes to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thinning.evaluation.comparison.scores import ALL
from thinning.evaluation.comparison.table import ASKED

_TIE = 0.02  # about the sampling noise of one split of an orbit
SCORES = {
    "withheld": "Neutral analysis at withheld observations",
    "noisy": "The same analysis, trusting each value less",
    "assimilated": "Optimal interpolation of departures from the background",
    "own": "Each method's own reconstruction",
}


class Need(NamedTuple):
    """The fraction that a method must keep. `bound` says if it is only known to be "under" or "over" this."""

    kept: float
    bound: str = ""

    def __str__(self) -> str:
        return f"{self.bound} {self.kept:.0%}" if self.bound else f"{self.kept:.1%}"


def pooled(table: pd.DataFrame, score: str = "withheld", against: str = "observations") -> pd.DataFrame:
    """The rows of one score, over all variables."""
    return table[(table.score == score) & (table.against == against) & (table.variable == ALL)]


def at_asked(table: pd.DataFrame, score: str = "withheld", against: str = "observations") -> pd.DataFrame:
    return pooled(table[table.budget == ASKED], score, against).set_index("method")


def needs(table: pd.DataFrame) -> dict[str, Need]:
    """How much each rival must keep for its withheld error to fall to the first method's."""
    asked, curves, result = at_asked(table), pooled(table).sort_values("kept"), {}
    target = asked.rmse.iloc[0]
    for method in asked.index[1:]:
        kept, errors = curves.loc[curves.method == method, ["kept", "rmse"]].to_numpy().T
        enough = np.flatnonzero(errors <= target)
        if not len(enough):
            result[method] = Need(kept[-1], "over")
        elif enough[0] == 0:
            result[method] = Need(kept[0], "under")
        else:
            pair = [enough[0], enough[0] - 1]
            result[method] = Need(float(np.exp(np.interp(target, errors[pair], np.log(kept[pair])))))
    return result


def verdict(table: pd.DataFrame) -> list[str]:
    """A headline against the best rival, then the same question under each other score."""
    asked = at_asked(table)
    ours, rival = asked.index[0], asked.rmse.iloc[1:].idxmin()
    lines = [f"At {asked.kept.iloc[0]:.1%} kept, {ours} has {_margin(asked)}, at withheld observations."]
    if not (need := needs(table)[rival]).bound:
        lines.append(f"To match {ours}, {rival} must keep {need}.")
    elif need.bound == "over" and need.kept > 1.5 * asked.kept.iloc[0]:
        lines.append(f"At no fraction tried, up to {need.kept:.0%}, does {rival} match it.")
    for score, against, words in (
        ("withheld", "truth", "Against the known truth"),
        ("noisy", "observations", "When the analysis trusts each value less"),
        ("assimilated", "observations", "Under optimal interpolation against the background"),
    ):
        if len(rows := at_asked(table, score, against)) > 1:
            lines.append(f"{words}, it has {_margin(rows)}.")
    wanted = asked["count"].iloc[0]
    for method, count in asked["count"].items():
        if abs(count - wanted) > max(2, 0.03 * wanted):
            lines.append(
                f"The count is not equal for {method}, which came no nearer to {wanted:,.0f} than {count:,.0f}."
            )
    return lines


def _margin(rows: pd.DataFrame) -> str:
    rival = rows.rmse.iloc[1:].idxmin()
    ours, theirs = rows.rmse.iloc[0], rows.rmse[rival]
    name = f"{rival}, the best of the others" if len(rows) > 2 else rival
    if np.isclose(ours, theirs, rtol=_TIE, atol=1e-12):
        return f"about the same error as {name}"
    if ours > 2 * theirs:
        return f"over twice the error of {name}"
    return f"{abs(ours / theirs - 1):.0%} {'less' if ours < theirs else 'more'} error than {name}"
