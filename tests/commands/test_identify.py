import io
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.signal import lfilter

from identification import NARX, rmse
from tests.support.loops import open_loop
from tests.support.systems import plant_record, selection_example
from tsvr.app import main

U, Y = plant_record("sine", 0, 300)
PLANT = pd.DataFrame({"u": U, "y": Y})
FIXED = "y_lags = 2\nu_lags = [1, 2]\nn_support = 16\npenalty = 1e-3\nrefine = false\nkernel = {name = 'gaussian'}\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in this process, which has the solvers loaded, in a folder with a record and quick settings."""
    monkeypatch.chdir(tmp_path)
    PLANT.to_csv("plant.csv", index=False)
    (tmp_path / "fixed.toml").write_text(FIXED)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["tsvr", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def unrendered(monkeypatch):
    """The figure is made but not turned into pixels, which is most of a run. Other tests render ones like it."""
    monkeypatch.setattr("tsvr.commands.identify.save_picture", lambda figure, path: None)


@pytest.fixture
def saved(run):
    model = NARX(2, 2, kernel={"name": "gaussian"}, n_support=24, penalty=1e-3, refine=False).fit(PLANT[["u"]], PLANT.y)
    model.save("model.json")
    return model


def scores(text):
    return {name: float(error) for name, error in re.findall(r"(?m)^(N?ARX) +([\d.]+)", text)}


def test_identify_and_predict_as_programs(tsvr, tmp_path):
    PLANT.to_csv(tmp_path / "plant.csv", index=False)
    identified = tsvr("identify", "plant.csv", "--input", "u", "--output", "y", cwd=tmp_path)
    assert scores(identified.stdout)["NARX"] < 0.3 * scores(identified.stdout)["ARX"]
    assert (tmp_path / "plant-model.png").read_bytes().startswith(b"\x89PNG")
    predicted = pd.read_csv(io.StringIO(tsvr("predict", "plant-model.json", "plant.csv", cwd=tmp_path).stdout))
    model = NARX.load(tmp_path / "plant-model.json")
    np.testing.assert_allclose(predicted.y_predicted, model.simulate(U, Y[: model.max_lag_]), atol=1e-9)


@pytest.mark.parametrize("split", ["--holdout 0.2", "--test-rows 240:", "--test-rows 240:280"])
def test_the_score_is_on_rows_that_the_model_never_saw(run, unrendered, split):
    printed = run(f"identify plant.csv --output y --config fixed.toml {split} -o m.json").out
    saved, end = NARX.load("m.json"), 280 if "280" in split else 300
    expected = NARX(**saved.settings.model_dump()).fit(U[:240], Y[:240]).simulate(U[238:end], Y[238:240])
    np.testing.assert_allclose(saved.simulate(U[238:end], Y[238:240]), expected, atol=1e-8)
    assert scores(printed)["NARX"] == pytest.approx(rmse(Y[240:end], expected[2:]), rel=1e-3)


def test_the_automatic_recipe_sees_nothing_of_the_held_out_rows(run, unrendered):
    PLANT.assign(y=PLANT.y.where(PLANT.index < 90, -PLANT.y)).to_csv("changed.csv", index=False)
    run("identify changed.csv --output y --holdout 0.7 -o m.json")
    np.testing.assert_allclose(NARX.load("m.json").simulate(U), NARX().fit(U[:90], Y[:90]).simulate(U), atol=1e-4)


def test_several_files_and_inputs_and_a_test_file(run):
    wider = PLANT.assign(Idle=np.cos(np.arange(300)))
    wider[:100].to_csv("a.csv")
    wider[100:200][["y", "Idle", "u"]].to_csv("b.csv", sep=";", decimal=",", index=False)
    wider[200:].to_csv("c.csv")
    line = "identify a.csv b.csv --test c.csv --output Y --input u,idle --u-lags 2 --u-lags 0 --config fixed.toml"
    printed = run(line).out
    assert "fitted on 196 samples" in printed
    assert "y[n-1], y[n-2], u[n-1], u[n-2], Idle[n]\n" in printed
    assert "on 98 held-out samples" in printed


@pytest.mark.parametrize("clock", [np.arange(300) / 10, pd.date_range("2024-01-01", periods=300, freq="s")])
def test_a_jump_in_time_is_a_gap(run, unrendered, clock):
    PLANT.assign(Time=clock).drop(index=range(50, 70)).to_csv("jump.csv", index=False)
    PLANT.assign(u=PLANT.u.mask(PLANT.index.isin(range(50, 70)))).to_csv("blank.csv", index=False)
    jump, blank = (
        run(f"identify {name}.csv --output y --config fixed.toml --holdout 0").out for name in ("jump", "blank")
    )
    assert jump.replace("jump", "blank") == blank
    assert "on 276 training samples" in jump
    assert "2 unbroken stretches" in jump


def test_lost_rows_go_back_on_their_grid(run):
    u, y, _, _ = open_loop(0, samples=400)
    table = pd.DataFrame({"time": 2 * np.arange(400), "u": u, "y": y})
    kept = np.random.default_rng(0).random(400) < 0.85
    kept[[0, 1, -1]] = True
    table[kept].to_csv("lossy.csv", index=False)
    printed = run("identify lossy.csv --output y --config fixed.toml --holdout 0 -o m.json")
    assert f"skip {np.sum(~kept)} row(s)" in printed.err
    model = NARX.load("m.json")
    blank = NARX(**model.settings.model_dump()).fit(*table.where(pd.Series(kept), axis=0)[["u", "y"]].T.values)
    assert model.model_.time_step == 2
    assert rmse(blank.simulate(u), model.simulate(u)) < 1e-6
    run("predict m.json lossy.csv -o out.csv")
    assert rmse(model.simulate(u, y[:2])[kept], pd.read_csv("out.csv").y_predicted) < 0.03


def test_uneven_times_are_refused(run):
    PLANT.assign(time=np.random.default_rng(0).exponential(size=300).cumsum()).to_csv("events.csv", index=False)
    assert "resample the rows" in run("identify events.csv --output y", 1).err


def test_records_and_models_must_share_a_sampling_interval(run, unrendered):
    for name, step in (("slow", "2s"), ("fast", "1s")):
        PLANT.assign(time=pd.date_range("2024-01-01", periods=300, freq=step)).to_csv(f"{name}.csv", index=False)
    PLANT.assign(t=2 * PLANT.index).to_csv("seconds.csv", index=False)
    assert "by 1 a row, but by 2 in slow.csv" in run("identify slow.csv fast.csv --output y", 1).err
    run("identify slow.csv --output y --config fixed.toml")
    assert "by 2 in the training data" in run("predict slow-model.json fast.csv", 1).err
    run("predict slow-model.json seconds.csv")


@pytest.mark.parametrize("heat", [60 * np.exp(-np.arange(300) / 100), np.cumsum(0.8 + U)])
def test_a_temperature_named_t_is_no_clock(run, unrendered, heat):
    PLANT.assign(T=heat).to_csv("heat.csv", index=False)
    assert "fitted on 208 samples\n" in run("identify heat.csv --input u --output y --config fixed.toml").out


@pytest.mark.parametrize("line", ["identify {} --output y --y-lags 1 --u-lags 1", "select {} --target y"])
def test_a_code_for_a_missing_value_is_pointed_out(run, line):
    PLANT.assign(y=PLANT.y.mask(PLANT.index == 50, -9999)).to_csv("coded.csv", index=False)
    assert "row 52, column 'y': -9999 is far from" in run(line.format("coded.csv")).err
    assert "far from" not in run(line.format("plant.csv")).err


def test_a_series_without_input_is_judged_over_a_horizon(run):
    pd.DataFrame({"y": np.sin(np.arange(200) / 3)}).to_csv("wave.csv", index=False)
    printed = run("identify wave.csv --output y --y-lags 2").out
    assert "10-step RMSE" in printed
    assert "100.0%" in printed


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("identify plant.csv --output z", 1, "no column 'z'"),
        ("identify bad.csv --output y", 1, "row 7, column 'u': 'oops' is not a number"),
        ("identify infinite.csv --output y", 1, "row 7, column 'y': the value is infinite"),
        ("identify backwards.csv --output y", 1, "run backwards"),
        ("identify total.csv --output y", 1, "'Total' is not a"),
        ("identify wide.csv --output y", 2, "name the inputs"),
        ("identify words.csv --output y", 2, "name the inputs with --input, from u"),
        ("identify ramp.csv --output y", 2, "name the inputs with --input, from seconds"),
        ("identify plant.csv --test ./plant.csv --output y", 2, "given twice"),
        ("predict model.json plant.csv --input y", 2, "cannot be an input"),
        ("predict model.json plant.csv --initial nan", 2, "finite"),
        ("select plant.csv --target y --method local --at u=50", 1, "outside the data"),
        ("select plant.csv --target y --method local --lags 90", 1, "complete rows"),
        ("select empty.csv --target y", 1, "has 0 row"),
        ("identify plant.csv --output y --input y", 2, "cannot be an input"),
        ("identify plant.csv --output y -o plant.csv", 2, "would be overwritten"),
        ("identify plant.csv --output y --config fixed.toml -o fixed.toml", 2, "would be overwritten"),
        ("identify plant.csv --output y --y-lags 3-1", 2, "--y-lags is a count"),
        ("identify plant.csv --output y --solver magic", 2, "solver"),
        ("identify plant.csv --output y --test-rows 5:900", 1, "there are 300"),
        ("identify plant.csv --output y --test-rows 5: --holdout 0.1", 2, "give one of"),
        ("identify plant.csv --output y --plot a.txt", 2, "must end in"),
        ("predict plant.csv plant.csv", 1, "not a saved NARX model"),
        ("predict model.json plant.csv -o model.json", 2, "would be overwritten"),
        ("predict model.json wide.csv --input u,v", 2, "1 input"),
        ("select plant.csv --target y --method magic", 2, "--method"),
        ("select plant.csv --target y --at u=1", 2, "--at is for"),
        ("select plant.csv --target y --method local --at u", 2, "NAME=VALUE"),
        ("select plant.csv --target y --ignore u", 1, "0 variables"),
        ("select plant.csv --target y --lags 280-290", 1, "complete rows"),
        ("select wide.csv --target v", 1, "is constant"),
        ("select bad.csv --target y", 1, "row 7, column 'u'"),
    ],
)
def test_bad_requests_get_one_line(run, saved, line, status, complaint):
    PLANT.astype(object).mask(np.outer(PLANT.index == 5, [True, False]), "oops").to_csv("bad.csv", index=False)
    PLANT.assign(y=PLANT.y.mask(PLANT.index == 5, np.inf)).to_csv("infinite.csv", index=False)
    PLANT.assign(time=-PLANT.index).to_csv("backwards.csv", index=False)
    PLANT.assign(time=[*range(299), "Total"]).to_csv("total.csv", index=False)
    PLANT.assign(v=2).to_csv("wide.csv", index=False)
    PLANT.assign(u=np.where(U > 0, "high", "low")).to_csv("words.csv", index=False)
    PLANT[["y"]].assign(seconds=PLANT.index / 10).to_csv("ramp.csv", index=False)
    PLANT[:0].to_csv("empty.csv", index=False)
    (message,) = run(line, status).err.splitlines()
    assert complaint in message


def test_predict_starts_from_what_the_table_has(run, saved):
    def predicted(table, options=""):
        table.to_csv("new.csv", index=False, na_rep="NA")
        run(f"predict model.json new.csv -o out.csv {options}")
        return pytest.approx(pd.read_csv("out.csv").y_predicted.to_numpy(), abs=1e-8, nan_ok=True)

    assert saved.simulate(U, Y[:2]) == predicted(PLANT.assign(y=PLANT.y[:2]))
    assert saved.simulate(U) == predicted(PLANT[["u"]].rename(columns={"u": "valve"}), "--input valve")
    assert saved.simulate(U[[0, 0, *range(300)]], [1, 1])[2:] == predicted(PLANT, "--initial 1")
    assert saved.predict(U, Y, 3) == predicted(PLANT, "--steps 3")
    restarted = np.concatenate([saved.simulate(U[:99], Y[:2]), [np.nan], saved.simulate(U[100:], Y[100:102])])
    assert restarted == predicted(PLANT.assign(u=PLANT.u.mask(PLANT.index == 99)))


def test_predict_reports_extrapolation_and_divergence(run, saved, tmp_path):
    (5 * PLANT).to_csv("large.csv", index=False)
    assert "an input is well outside" in run("predict model.json large.csv").err
    NARX(1, 1, n_support=0).fit(U, lfilter([0, 1], [1, -0.9], U)).save("slow.json")
    PLANT[["u"]].assign(u=0.9).to_csv("held.csv", index=False)
    assert "the prediction is well outside" in run("predict slow.json held.csv").err
    NARX(2, 2, kernel={"name": "polynomial"}, n_support=24, penalty=0, refine=False).fit(U, Y).save("cubic.json")
    assert "diverged" in run("predict cubic.json large.csv -o out.csv", 1).err
    assert not (tmp_path / "out.csv").exists()


def test_predict_keeps_every_digit_of_the_times_and_gives_one_note_for_all_runs(run, saved):
    times = 1_700_000_000_000_000_001 + 10**9 * PLANT.index
    pd.DataFrame({"time": times, "u": PLANT.u.mask(PLANT.index % 10 == 9)}).to_csv("new.csv", index=False)
    printed = run("predict model.json new.csv")
    assert pd.read_csv(io.StringIO(printed.out)).time.tolist() == times.tolist()
    (note,) = (line for line in printed.err.splitlines() if "at rest" in line)
    assert "row 2 (and 29 after it) starts at rest" in note


def test_names_stay_text(run):
    PLANT.rename(columns={"u": "=$\\bad{$", "y": "@y\x1b"}).to_csv("odd.csv", index=False)
    assert "\x1b" not in run("identify odd.csv --output @y\x1b --config fixed.toml").out
    assert run("predict odd-model.json odd.csv").out.startswith("'@y")


def test_select_ranks_and_names_what_it_leaves_out(run, tmp_path):
    table, y = selection_example("A", 0)
    frame = pd.DataFrame(table, columns=list("abcdefgh")).assign(y=y, site="x", fixed=1, copy=table[:, 2] * 2, leak=-y)
    frame.assign(a=frame.a[10:], rare=frame.b[:9]).to_csv("trials.csv", index=False)
    printed = run("select trials.csv --target y").out
    for remark in ("site: text", "fixed: constant", "copy: a duplicate of c", "leak: a duplicate of y", "rare: mostly"):
        assert f"left out {remark}" in printed
    assert "missing values: 10 in a\n" in printed
    assert re.findall(r"(?m)^ +\d+ +(\w) .*chosen$", printed) == ["c", "d", "e"]
    before, after = map(float, re.search(r"fit: (\S+) with all variables, (\S+) with", printed).groups())
    assert before + 0.1 < after
    assert (tmp_path / "trials-selection.png").stat().st_size > 10_000


def test_a_switch_serves_as_an_input_and_as_a_candidate(run):
    valve = U > 0
    pd.DataFrame({"valve": np.where(valve, "On", "Off"), "y": lfilter([0, 1], [1, -0.5], valve)}).to_csv(
        "valve.csv", index=False
    )
    assert "valve" in run("identify valve.csv --output y --config fixed.toml").out
    table = np.random.default_rng(0).normal(size=(300, 3))
    frame = pd.DataFrame(table[:, :2], columns=["a", "b"]).assign(open=valve, y=valve + 0.1 * table[:, 2])
    frame.to_csv("switch.csv", index=False)
    assert re.findall(r"(?m)^ +\d+ +(\w+) .*chosen$", run("select switch.csv --target y").out) == ["open"]


@pytest.mark.parametrize("method", ["local", "recursive"])
def test_select_at_operating_points(run, method):
    table = np.random.default_rng(0).uniform(-1, 1, (3000, 3))
    y = table[:, 0] + 2 * np.maximum(table[:, 1], 0) * table[:, 2]
    pd.DataFrame(table, columns=list("abc")).assign(y=y).to_csv("trials.csv", index=False)
    printed = run(f"select trials.csv --target y --method {method} --at b=-0.7,c=0.5 --at b=0.6,c=0.5").out
    assert "chosen at b=-0.7,c=0.5: a\nchosen at b=0.6,c=0.5: a, b, c\n" in printed


def test_select_lags_and_noise(run):
    PLANT.assign(y=np.roll(U, 3) ** 2 + np.roll(U, 1), time=PLANT.index).to_csv("lagged.csv", index=False)
    printed = run("select lagged.csv --target y --lags 4").out
    assert "chosen: u[n-1], u[n-3]\n" in printed
    assert "left out time: the time" in printed
    assert "chosen: none" in run("select plant.csv --target u").out


def test_select_is_not_fooled_by_slow_signals_or_repeated_rows(run):
    random = np.random.default_rng(0)
    signals = lfilter([1], [1, -1.8, 0.81], random.normal(size=(1000, 6)), axis=0)
    pd.DataFrame(signals, columns=list("abcdey")).to_csv("slow.csv", index=False)
    repeats = random.permutation(np.repeat(random.normal(size=(200, 6)), 3, axis=0))
    pd.DataFrame(repeats, columns=list("abcdey")).to_csv("repeats.csv", index=False)
    for name, remark in (("slow", "signals in time"), ("repeats", "400 row(s) that repeat")):
        printed = run(f"select {name}.csv --target y").out
        assert remark in printed
        assert "chosen: none" in printed
        assert float(re.search(r"fit: (\S+) with", printed)[1]) < 0.1


def test_blank_test_outputs_do_not_restart_the_run(run):
    u, y = plant_record("linear", 1, 600)
    pd.DataFrame({"u": u[:300], "y": y[:300]}).to_csv("train.csv", index=False)
    holed = np.where(np.arange(300) % 7 == 0, np.nan, y[300:])
    pd.DataFrame({"u": u[300:], "y": holed}).to_csv("test.csv", index=False)
    identified = run("identify train.csv --test test.csv --output y --config fixed.toml -o m.json").out
    predicted = run("predict m.json test.csv -o out.csv").out
    assert f"RMSE {scores(identified)['NARX']:#.4g}," in predicted
    assert "stretches" not in identified
    assert re.search(r"holds \S+", identified)[0] in predicted
    table = pd.read_csv("out.csv")
    assert table.eval("y_lower < y_predicted < y_upper").all()
    assert "y_lower" not in run("predict m.json test.csv --level 0").out


def test_several_outputs(run):
    PLANT.assign(z=lfilter([0, 1], [1, -0.5], Y)).to_csv("two.csv", index=False)
    printed = run("identify two.csv --output y --output z --config fixed.toml -o m.json").out
    assert "regressors of z: z[n-1], z[n-2], u[n-1], u[n-2], y[n-1], y[n-2]\n" in printed
    assert "held-out samples of y:" in printed
    assert re.findall(r"(?m)^(\w): RMSE", run("predict m.json two.csv -o out.csv").out) == ["y", "z"]
    table = pd.read_csv("out.csv")
    assert rmse(table.z, table.z_predicted) < 0.2 * table.z.std()
    assert "z_predicted" in run("predict m.json plant.csv --initial 0 --initial 1").out


def test_a_poor_model_says_so_first_and_one_that_diverges_still_gives_its_plot(run, tmp_path):
    PLANT.assign(u=U[::-1]).to_csv("unrelated.csv", index=False)
    assert "better than the mean" in run("identify unrelated.csv --output y --config fixed.toml").out.splitlines()[0]

    (tmp_path / "cubic.toml").write_text(FIXED.replace("gaussian", "polynomial"))
    (5 * PLANT).to_csv("large.csv", index=False)
    printed = run("identify plant.csv --test large.csv --output y --config cubic.toml -o m.json").out
    assert "diverged on the validation rows" in printed.splitlines()[0]
    assert (tmp_path / "m.png").stat().st_size > 10_000

    line = NARX(2, 2, n_support=0, refine=False).fit(U, Y).simulate(U)
    PLANT.assign(y=line).to_csv("line.csv", index=False)
    printed = run("identify plant.csv --test line.csv --output y --config fixed.toml").out
    assert "does not beat the linear ARX model" in printed.splitlines()[0]
    assert "residual tests: fail" in printed


def test_a_matlab_file_with_its_own_test_experiment(run, unrendered):
    savemat("plant.MAT", {"uEst": U[:200], "yEst": Y[:200], "uVal": U[198:], "yVal": Y[198:], "Ts": 4})
    line = "identify plant.MAT --output yEst --config fixed.toml -o m.json"
    printed = run(f"{line} --test-input uVal --test-output yVal").out
    assert scores(printed) == scores(run("identify plant.csv --output y --config fixed.toml --test-rows 200:").out)
    assert "over 100 measured" in run("predict m.json plant.MAT --input uVal --output yVal").err
    assert "fitted on" in run(f"{line} --test-output yEst", 2).err


def test_a_long_fit_leaves_notes_in_a_log(run, unrendered, monkeypatch):
    monkeypatch.setattr("tsvr.records._QUIET_SECONDS", 0)
    assert "fitting, 100% done" in run("identify plant.csv --output y --config fixed.toml").err


@pytest.mark.parametrize("effect", [lambda u: u, np.square])
def test_select_finds_the_input_of_a_slow_plant_and_no_idle_one(run, effect):
    u, idle, noise = np.random.default_rng(0).uniform(-1, 1, (3, 800))
    y = lfilter([0, 0, 1], [1, -1.9, 0.905], effect(u) - effect(u).mean() + 0.1 * noise)
    pd.DataFrame({"u": u, "idle": idle, "y": y}).to_csv("slow.csv", index=False)
    chosen = re.search(r"(?m)^chosen: (.*)", run("select slow.csv --target y --lags 4").out)[1]
    assert "u[n-2]" in chosen
    assert "idle" not in chosen
