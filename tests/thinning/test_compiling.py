import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import stream
import thinning
from kernelcore.jit.decorators import Compiled
from tests.thinning.fields import grid, joined, winds
from thinning import compiling
from thinning.evaluation.comparison import analysis
from thinning.method_table import METHODS
from thinning.methods.lssvr import tasks
from thinning.methods.lssvr.refitting import refit
from thinning.points.spacing import enforce_spacing
from thinning.result.field import add_background, evaluate_cells

VARIANTS = [*({"method": method} for method in METHODS), {"tolerance": 0.5}]


def forms():
    """Every compiled function and set of argument types that Python has called so far."""
    modules = [module for name, module in sys.modules.items() if name.startswith(("thinning", "kernelcore"))]
    functions = {value for module in modules for value in vars(module).values() if isinstance(value, Compiled)}
    return {f"{each.__name__}{types}" for each in functions for types in each.for_python.signatures}


def forms_missed_by_warming_up():
    for variant in VARIANTS:
        thinning.warm_up(thinning.Settings(**variant))
    analysis.warm_up()
    before = forms()
    swath = stream.simulate(duration="8min")
    shuffled = swath.isel(obs=np.random.default_rng(0).permutation(swath.sizes["obs"]))
    plain = winds(*grid(80, 80))
    plain.u.values[::501] = 99
    passes = joined(plain, winds(*grid(), minutes=100), plain.isel(obs=slice(50)))
    channels = plain.assign(w=plain.u.where(plain.v > 0).astype("f4")).assign_attrs(channel_variables="u v w")
    others = [{"keep": 0.005}, {"keep": 0.6}, {"error_share": 0.5}, {"values": "raw"}, {"seeding": "every-kth"}]
    for observations in (shuffled, passes, channels, plain.isel(obs=slice(3))):
        for options in VARIANTS + others:
            kept = thinning.thin(observations, **options)
            thinning.restore(kept, observations)
        enforce_spacing(kept, 100.0, thinning.Settings())
    thinning.compare(swath)
    return forms() - before


def test_warming_up_leaves_nothing_to_compile():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        assert fresh.submit(forms_missed_by_warming_up).result() == set()


def test_what_is_compiled_ahead_from_empty_arrays_is_what_a_thinning_calls():
    thinning.warm_up()
    thinning.thin(winds(*grid()))
    compiling._compile_field()
    for function in (tasks.offer, tasks.improve, refit, evaluate_cells, add_background):
        assert len(function.for_python.signatures) == 1


@pytest.mark.parametrize(("parent_stays", "status"), [(True, 0), (False, 1)])
def test_the_second_process_finishes_unless_its_parent_goes(parent_stays, status):
    with subprocess.Popen([sys.executable, "-m", "thinning.compiling", "plain"], stdin=subprocess.PIPE) as process:
        if not parent_stays:
            process.stdin.close()
        assert process.wait() == status
