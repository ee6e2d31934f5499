"""What a comparison's table comes to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thinning.evaluation.comparison.scores import ALL
from thinning.evaluation.comparison.table import ASKED

_TIE = 0.02  # about the sampling noise of one split of an orbit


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
    """The pooled rows of one score at the settings' own budget, by method."""
    return pooled(table[table.budget == ASKED], score, against).set_index("method")


def deciding_score(table: pd.DataFrame) -> str:
    """The score that the verdict rests on: "assimilated" if most values have a background, and else "withheld"."""
    scored = table[(table.against == "observations") & (table.variable != ALL)].groupby("score").scored.sum()
    return "assimilated" if 2 * scored.get("assimilated", 0) >= scored["withheld"] else "withheld"


def needs(table: pd.DataFrame, score: str) -> dict[str, Need]:
    """How much each other method must keep for its error to equal the first method's.

    Its curve is followed from the asked count: towards more points if it is worse there, and fewer if it is better.
    So a lucky dip elsewhere on the curve never contradicts the scores at that count.
    """
    asked = at_asked(table, score)
    target = asked.rmse.iloc[0]
    curves = pooled(table, score).sort_values("kept")
    result = {}
    for method, start in asked.iloc[1:].iterrows():
        curve = curves.loc[curves.method == method, ["kept", "rmse"]]
        worse = start.rmse > target
        onward = curve[curve.kept > start.kept] if worse else curve[curve.kept < start.kept][::-1]
        kept = np.r_[start.kept, onward.kept]
        errors = np.r_[start.rmse, onward.rmse]
        crossed = np.flatnonzero((errors > target) != worse)
        if len(crossed):
            before, after = crossed[0] - 1, crossed[0]
            share = (target - errors[before]) / (errors[after] - errors[before])
            result[method] = Need(float(kept[before] * (kept[after] / kept[before]) ** share))
        else:
            result[method] = Need(float(kept[-1]), "over" if worse else "under")
    return result


def verdict(table: pd.DataFrame, rival: str) -> list[str]:
    """A headline on the first method against `rival`, then the same question under each other score."""
    score = deciding_score(table)
    asked = at_asked(table, score)
    ours = asked.index[0]
    kept = asked.kept.iloc[0]
    where = "in an analysis of departures from the background" if score == "assimilated" else "at withheld observations"
    lines = [f"At {kept:.1%} kept, {ours} has {_margin(asked, rival)}, {where}."]

    need = needs(table, score)[rival]
    if not need.bound and not _is_tie(asked, rival):
        lines.append(f"To match {ours}, {rival} must keep {need}.")
    elif need.bound == "over" and need.kept > 1.5 * kept and not _is_tie(asked, rival):
        lines.append(f"At no larger fraction tried, up to {need.kept:.0%}, does {rival} match it.")
    if (best := asked.rmse.iloc[1:].idxmin()) != rival:
        lines.append(f"The best of the others is {best}, and {ours} has {_margin(asked, best)}.")

    further = {"Against the known truth": at_asked(table, score, "truth")}
    if score == "assimilated":
        further["When full values are kriged without the background"] = at_asked(table, "withheld")
    else:
        further["When the analysis trusts each value less"] = at_asked(table, "noisy")
        further["On the part that has a background"] = at_asked(table, "assimilated")
    lines += [f"{words}, {ours} has {_margin(rows, rival)}." for words, rows in further.items() if rival in rows.index]

    wanted = asked["count"].iloc[0]
    for method, count in asked["count"].items():
        if abs(count - wanted) > max(2, 0.03 * wanted):
            lines.append(
                f"The count is not equal for {method}, which came no nearer to {wanted:,.0f} than {count:,.0f}."
            )
    return lines


def _is_tie(rows: pd.DataFrame, rival: str) -> bool:
    return bool(np.isclose(rows.rmse.iloc[0], rows.rmse[rival], rtol=_TIE, atol=1e-12))


def _margin(rows: pd.DataFrame, rival: str) -> str:
    """The first method's error beside the rival's, in words."""
    ours = rows.rmse.iloc[0]
    theirs = rows.rmse[rival]
    if _is_tie(rows, rival):
        return f"about the same error as {rival}"
    if ours > 2 * theirs:
        return f"over twice the error of {rival}"
    return f"{abs(ours / theirs - 1):.0%} {'less' if ours < theirs else 'more'} error than {rival}"
