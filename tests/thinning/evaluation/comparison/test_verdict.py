import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinning.evaluation.comparison.verdict import deciding_score, needs, verdict

BUDGETS = {"2.5%": 0.025, "asked": 0.1, "40%": 0.4}


def table_of(score="withheld", scored=1000, **curves):
    """The rows of one score, from each method's error at the three budgets."""
    rows = [
        {"method": method, "budget": budget, "kept": kept, "count": 10_000 * kept, "rmse": error, "variable": variable}
        for method, errors in curves.items()
        for (budget, kept), error in zip(BUDGETS.items(), errors, strict=True)
        for variable in ("t", "all")
    ]
    return pd.DataFrame(rows).assign(score=score, against="observations", scored=scored)


def test_the_share_needed_to_match_is_read_off_each_curve():
    table = table_of(
        lssvr=[2, 1, 1], superob=[2, 1.5, 0.5], random=[4, 3, 2], barnes=[0.9, 0.8, 0.5], box=[1.5, 0.5, 0]
    )
    assert {method: str(need) for method, need in needs(table, "withheld").items()} == {
        "superob": "20.0%",
        "random": "over 40%",
        "barnes": "under 2%",
        "box": "5.0%",
    }


@given(st.lists(st.floats(0.5, 1.5), min_size=3, max_size=3))
def test_a_method_that_is_worse_never_matches_with_fewer_points(errors):
    need = needs(table_of(lssvr=[1, 1, 1], superob=errors), "withheld")["superob"]
    assert need.kept >= 0.1 - 1e-12 if errors[1] > 1 else need.kept <= 0.1 + 1e-12


def test_the_headline_is_against_the_rival_and_a_better_method_is_not_hidden():
    table = table_of(lssvr=[2, 1, 1], superob=[3, 2, 1], barnes=[1, 0.8, 0.5])
    assert verdict(table, "superob") == [
        "At 10.0% kept, lssvr has 50% less error than superob, at withheld observations.",
        "To match lssvr, superob must keep 40.0%.",
        "The best of the others is barnes, and lssvr has 25% more error than barnes.",
    ]
    assert "25% more error than barnes" in verdict(table, "barnes")[0]


@pytest.mark.parametrize(
    ("with_background", "score", "words"), [(900, "assimilated", "50% less"), (100, "withheld", "25% more")]
)
def test_departures_decide_if_most_values_have_a_background(with_background, score, words):
    departures = table_of("assimilated", with_background, lssvr=[1, 1, 1], superob=[2, 2, 2])
    table = pd.concat([table_of(lssvr=[1, 1, 1], superob=[0.8, 0.8, 0.8]), departures])
    assert deciding_score(table) == score
    headline, *others = verdict(table, "superob")
    assert words in headline
    assert ("25% more" if score == "assimilated" else "50% less") in others[-1]
