import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from identification import NARX
from kernelcore import DataError

HERE = Path(__file__).parent


def test_a_version_1_model_gives_what_it_gave_when_it_was_saved(tmp_path):
    """The table holds that release's own results."""
    table = pd.read_csv(HERE / "averaged-version-1.csv")
    NARX.load(HERE / "averaged-version-1.json").save(tmp_path / "again.json")
    for model in map(NARX.load, (HERE / "averaged-version-1.json", tmp_path / "again.json")):
        np.testing.assert_allclose(model.free_run(table.u, table.y), table.free_run, atol=1e-12)
        np.testing.assert_allclose(model.predict(table.u, table.y, 3), table.three_steps, atol=1e-12)
        np.testing.assert_allclose(model.simulate(table.u), table.from_rest, atol=1e-12)
        saved = json.loads((HERE / "averaged-version-1.json").read_text())["cross_validation_rmse"]
        assert model.model_.cross_validation_rmse == pytest.approx(saved)


def test_a_version_2_model_gives_what_it_gave_when_it_was_saved(tmp_path):
    """The table holds that release's own results."""
    table = pd.read_csv(HERE / "model-version-2.csv")
    u, y = table.u.to_numpy(), table.y.to_numpy()
    NARX.load(HERE / "model-version-2.json").save(tmp_path / "again.json")
    for model in map(NARX.load, (HERE / "model-version-2.json", tmp_path / "again.json")):
        run, ahead, stepper = model.free_run(u, y), model.predict(u, y, 3), model.stepper(u[:12], y[:12])
        results = {
            "free_run": run,
            "three_steps": ahead,
            "from_rest": model.simulate(u),
            "upper": model.interval(run)[1],
            "upper_three_steps": model.interval(ahead, 0.8, steps=3)[1],
            "stepped": [np.nan] * 12 + [stepper.step(u[n], measured=y[n - 1]) for n in range(12, len(u))],
        }
        for name, values in results.items():
            np.testing.assert_allclose(values, table[name], atol=1e-11)


@pytest.mark.parametrize("name", ["wiener", "coupled"])
def test_filters_metrics_outputs_and_intervals_are_saved(request, name, tmp_path):
    model, u, y = request.getfixturevalue(name)
    model.save(tmp_path / "model.json")
    loaded = NARX.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.interval(loaded.free_run(u, y)), model.interval(model.free_run(u, y)))
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "change",
    [
        lambda team: team["memories"][0].update(inputs=[5]),
        lambda team: team["memories"][0].update(pole=1.5),
        lambda team: team["memories"][0].update(depth=3),
        lambda team: team["members"][0].update(memory=7),
        lambda team: team["members"][0].update(profile="square"),
        lambda team: team["members"][0]["weights"].pop(),
        lambda team: team["members"][0]["matrix"].pop(),
        lambda team: team["members"][0]["y_lags"].pop(),
        lambda team: team.update(quantiles=[1]),
        lambda team: team.update(adaptation=2),
        lambda team: team.update(pole="far"),
    ],
)
def test_a_damaged_file_is_refused(wiener, change, tmp_path):
    wiener.model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    change(document["outputs"][0])
    path.write_text(json.dumps(document))
    with pytest.raises(DataError, match="damaged"):
        NARX.load(path)
