import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import stream
import thinning
from kernelcore.jit.decorators import Compiled
from tests.thinning.fields import grid, joined, winds
from thinning import first_run
from thinning.evaluation.comparison import analysis
from thinning.method_table import METHODS
from thinning.methods.lssvr.choosing import improve, offer
from thinning.methods.lssvr.refitting import refit
from thinning.points.spacing import enforce_spacing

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
    others += [{"model_grid": 80}, {"outliers": "below"}]
    members = np.random.default_rng(0).normal(size=(6400, 10))
    ensemble = plain[["u"]].assign(u_members=(("obs", "member"), plain.v.values[:, None] + members))
    for observations in (shuffled, passes, ensemble, channels, plain.isel(obs=slice(3))):
        for options in VARIANTS + others:
            kept = thinning.thin(observations, **options)
            thinning.restore(kept, observations)
        enforce_spacing(kept, 100.0, thinning.Settings())
    thinning.compare(swath)
    return forms() - before


def test_warming_up_leaves_nothing_to_compile():
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        assert fresh.submit(forms_missed_by_warming_up).result() == set()


def test_what_is_compiled_from_an_empty_job_is_what_a_thinning_calls():
    thinning.thin(winds(*grid()))
    first_run.compile_choosing()
    job = first_run.empty_job()
    refit(job, job.batch.own, job.batch.offsets, False)
    assert [len(function.for_python.signatures) for function in (offer, improve, refit)] == [1, 1, 1]


def test_compiling_leaves_a_users_own_numba_code_as_it_was():
    script = """
import numba
from kernelcore.jit.decorators import compiled

def add_up(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total

def additions():
    function = numba.njit("f8(f8[::1])")(add_up)
    return function.inspect_llvm(function.signatures[0]).count("fadd")

before = additions()
compiled(lambda x: x + 1)(1)
assert additions() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
