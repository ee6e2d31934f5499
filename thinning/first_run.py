"""Share a first compilation between two cores. On one, a first `tsvr thin` takes twenty times as long as the next."""

import subprocess
import sys

import numpy as np
import xarray as xr

from kernelcore.jit.cache import cache_folder, is_cached
from kernelcore.kernels.two_scales import TwoScales
from thinning.methods.lssvr.choosing import improve, offer
from thinning.methods.lssvr.jobs import Job, Tuning
from thinning.methods.lssvr.refitting import refit
from thinning.points.points import INDEX
from thinning.settings import Settings
from thinning.stages import plan
from thinning.tessellation.batches import Batch


def share_compiling(observations: xr.Dataset, settings: Settings, cores: int) -> None:
    """Have a second process compile the choice of points, which is half of the work, while this one does the rest.

    If that process fails, its part is simply compiled here when it is needed.
    """
    if cores < 2 or not settings.is_forecast_aware or is_cached(improve) or not cache_folder(improve):
        return
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        plan(observations, settings)
        job = empty_job()
        refit(job, job.batch.own, job.batch.offsets, False)


def empty_job() -> Job:
    """A job with no cells. Numba compiles for an array's dimensions and type, whatever its size."""

    def none(dimensions: int, dtype: type = np.float64) -> np.ndarray:
        return np.empty((0,) * dimensions, dtype)

    batch = Batch(
        first_cell=0,
        starts=none(1, np.int64),
        own=none(1, np.int64),
        points=none(1, INDEX),
        homes=none(1, INDEX),
        seeds=none(2),
        offsets=none(2, np.float32),
        values=none(2, np.float32),
        scales=none(1),
        references=none(2),
        ranges=none(3),
        limits=none(3),
    )
    tuning = Tuning(TwoScales(1.0), penalty=1.0, has_bias=True, too_similar=1.0, tries_half=True, kept_weight=1.0)
    return Job(batch, tuning, weights=none(1, np.float32), appeal=none(1, np.float32), anomalies=none(3, np.float32))


def compile_choosing() -> None:
    """The second process's part."""
    offer(empty_job(), 1.0)
    improve(empty_job(), np.empty(0, np.bool_), 1.0)


if __name__ == "__main__":
    compile_choosing()
