import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import thinning
from kernelcore.errors import UsageError
from thinning.evaluation.report.findings import choose_rival, examine
from thinning.evaluation.report.page import figure_text, render
from thinning.evaluation.report.record import as_json

MARKUP = "<script>alert(1)</script>{{ 7*7 }}$\\x$"


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = set()
        self.addresses = []
        self.text = ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def findings(swath):
    """Of a file whose names, units and title are markup."""
    names = {"eastward_wind" + suffix: MARKUP + suffix for suffix in ("", "_background")}
    marked = swath[list(names)].rename(names).assign_attrs(title=MARKUP, source_file=MARKUP)
    marked[MARKUP] = marked[MARKUP].assign_attrs(units=MARKUP)
    return examine(marked, thinning.Settings(), methods=["box"], fractions=[0.05], splits=1)


def test_the_page_stands_alone_leads_with_the_verdict_and_keeps_text_as_text(findings):
    page = Elements(render(findings))
    assert not page.tags & {"script", "link", "iframe"}
    assert [address[:22] for address in page.addresses] == ["data:image/png;base64,"] * 3
    assert page.text.count(MARKUP) >= 4
    assert page.text.index("At 10.0% kept, lssvr has") < page.text.index("Error against the fraction kept")
    assert all(figure_text(rms) in page.text for rms in findings.sample.rms)


def test_the_departures_are_those_of_the_file_that_thin_writes(findings):
    kept = thinning.thin(findings.observations)
    departures = (kept[MARKUP] - kept[f"{MARKUP}_background"]).values
    rows = findings.sample.query("variable == 'all'").set_index(["method", "weighting"])
    assert list(rows.index.unique("method")) == ["input", "lssvr", "superob", "box"]
    assert rows.rms["lssvr", "plain"] == pytest.approx(np.sqrt(np.mean(departures**2)))
    assert rows["mean"]["lssvr", "count"] == pytest.approx(np.average(departures, weights=kept["count"]))


def test_the_json_still_holds_all_that_version_1_did(findings):
    """The fixture is the first release's output, cut to a few rows of scores."""
    released = json.loads(Path(__file__).with_name("comparison-version-1.json").read_text())
    record = json.loads(as_json(findings))
    assert record["format_version"] == released["format_version"]
    assert {key: type(record[key]) for key in released} == {key: type(value) for key, value in released.items()}
    assert record["settings"].keys() >= released["settings"].keys()
    assert record["kept_to_match"]["superob"].keys() == released["kept_to_match"]["superob"].keys()
    labels = ("budget", "method", "score", "against", "variable")
    rows = {tuple(row[label] for label in labels): row for row in record["scores"]}
    for old in released["scores"]:
        new = rows[tuple(old[label] for label in labels)]
        assert {key: type(new[key]) for key in old} == {key: type(value) for key, value in old.items()}


def test_channels_with_gaps_or_no_values_and_backgrounds_for_only_some_are_reported(swath):
    rows = np.arange(swath.sizes["obs"])
    channels = swath[["eastward_wind", "northward_wind", "eastward_wind_background"]]
    channels = channels.assign(
        eastward_wind=swath.eastward_wind.where(rows % 2 == 0), dead=swath.northward_wind * np.nan
    )
    channels.attrs["channel_variables"] = "eastward_wind northward_wind dead"
    findings = examine(channels, thinning.Settings(), methods=[], fractions=[], splits=1)
    scored = findings.table.query("method == 'lssvr' and score == 'withheld'").set_index("variable").scored
    assert scored.to_dict() == pytest.approx(
        {"eastward_wind": len(rows) / 20, "northward_wind": len(rows) / 10, "all": len(rows) / 10}, rel=0.15
    )
    assert set(findings.sample.variable) == {"eastward_wind", "all"}
    assert findings.verdict[0] in render(findings)


def test_the_rival_is_superob_unless_that_is_being_judged():
    assert choose_rival(thinning.Settings(), None) == "superob"
    assert choose_rival(thinning.Settings(method="superob"), None) == "lssvr"
    with pytest.raises(UsageError, match="against itself"):
        choose_rival(thinning.Settings(method="box"), "box")
    with pytest.raises(UsageError, match="unknown method 'superobs'"):
        choose_rival(thinning.Settings(), "superobs")


def test_the_grid_of_a_forecast_costs_no_score_unless_it_is_asked_for(swath):
    few = {"methods": [], "fractions": [], "splits": 1}
    gridded = swath.assign_attrs(forecast_grid_km=200.0)
    plain, implied = (examine(each, thinning.Settings(), **few) for each in (swath, gridded))
    asked = examine(gridded, thinning.Settings(model_grid=200), **few)
    assert implied.table.rmse.equals(plain.table.rmse)
    assert thinning.compare(gridded, methods=["superob"], splits=1).rmse.equals(plain.table.rmse)
    assert implied.verdict[:-1] == plain.verdict
    assert "as with --model-grid 0" in implied.verdict[-1]
    assert asked.summary.rmse["lssvr"] > 1.1 * plain.summary.rmse["lssvr"]
    assert "what --model-grid leaves out" in asked.verdict[-1]
