"""Get compilation out of the way, before a deadline starts or so that the user can be told."""

import contextlib
import functools
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

import numpy as np
import xarray as xr

from kernelcore.jit.cache import cache_folder, is_cached
from kernelcore.kernels.basic import Kernel
from thinning.companions import BACKGROUND
from thinning.methods.lssvr import tasks
from thinning.methods.lssvr.refitting import refit, refit_winds
from thinning.observations import DIMENSION, WIND
from thinning.points.gathering import gather
from thinning.points.neighbours import build_index
from thinning.points.points import INDEX
from thinning.points.spacing import enforce_spacing, settle
from thinning.result.field import Fits, add_background, evaluate_cells
from thinning.settings import Settings
from thinning.stages import plan, thin
from thinning.tessellation.batches import Batch
from thinning.tessellation.cells import assign
from thinning.tessellation.kernels import Shape

_SIDE = 72  # of the made-up granule, which is then large enough to take the paths of a large one


def is_compiled() -> bool:
    """Whether a thinning has been compiled here before, so that the next one will start quickly.

    >>> warm_up()
    >>> is_compiled()
    True
    """
    return is_cached(evaluate_cells)


def warm_up(settings: Settings | None = None, *, rare_paths: bool = True) -> None:
    """Compile, or load from disk, all that the method of these settings can need, whatever the data.

    Without `rare_paths`, only what every granule needs; the rest is then loaded if it is used.

    >>> warm_up(Settings(method="superob"))
    """
    settings = settings or Settings()
    settings = Settings(method=settings.method, tolerance=1.0 if settings.tolerance else None, background=True)
    (_warm_up if rare_paths else _warm_up_common_paths)(settings)


def share_compiling(settings: Settings, *, with_rotation: bool = False) -> None:
    """Compile the default method on two cores, if it is not compiled yet and the processes can share a cache.

    Another process compiles the rounds, which are half of the work, while this one compiles what comes before and
    after them. Whatever is left, such as the fit of winds with rotation unless asked for, is compiled on first use.
    """
    if not settings.is_forecast_aware or is_cached(refit) or not cache_folder(refit):
        return
    import loky

    if loky.cpu_count() > 1:
        with _in_another_process("rotation" if with_rotation else "plain"):
            _compile_around_rounds()


@contextlib.contextmanager
def _in_another_process(argument: str) -> Iterator[None]:
    """Run this module meanwhile, and wait for it. If it fails, its work is simply done here later."""
    command = [sys.executable, "-P", "-m", __name__, argument]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with contextlib.ExitStack() as stack:
        other = None
        with contextlib.suppress(OSError):
            quiet = subprocess.DEVNULL
            other = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment)
            stack.enter_context(other)
        yield
        if other:
            other.wait()


def _end_with_parent() -> None:
    """The parent holds our standard input open until it ends or gives up."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _none(dimensions: int = 1, dtype: type = np.float64) -> np.ndarray:
    """An empty array. Numba compiles for an array's dimensions and type, whatever its size."""
    return np.empty((0,) * dimensions, dtype)


def _compile_rounds(*, with_rotation: bool) -> None:
    """Run each round on a batch of no cells, which takes no planning."""
    whole, single = _none(1, np.int64), _none(1, np.float32)
    batch = Batch(
        first_cell=0,
        starts=whole,
        own=whole,
        points=_none(1, INDEX),
        homes=_none(1, INDEX),
        seeds=_none(2),
        offsets=_none(2, np.float32),
        values=_none(2, np.float32),
        scales=_none(),
        references=_none(2),
        ranges=_none(3),
        limits=_none(3),
    )
    tuning = tasks.Tuning(
        Shape(1.0),
        penalty=1.0,
        noise=1.0,
        has_bias=True,
        too_similar=1.0,
        offer_stride=1,
        exchange_stride=1,
        loyalty=1.0,
    )
    job = tasks.BatchWork(batch, tuning, weights=single, appeal=single, penalties=_none())
    tasks.offer(job, whole, 0.0, 0.0, 0)
    tasks.improve(job, _none(1, np.bool_), 0.0)
    refit(job, whole, batch.offsets, False)
    if with_rotation:
        refit_winds(job, whole, batch.offsets, False)


def _compile_around_rounds() -> None:
    observations = _eddies()
    plan(observations)
    thin(observations, method="poisson")  # it shares out points and measures misfits, with no rounds
    _compile_rare_paths()
    _compile_field()


def _compile_rare_paths() -> None:
    """What an even granule may never need: cells for places far from every seed, and the filling of gaps."""
    points = gather(_eddies(), Settings())
    huddled_seeds = points.xyz[:_SIDE].copy()
    assign(huddled_seeds, np.zeros(_SIDE, np.int64), points.places, points.sheets)
    settle(build_index(points.places, len(points)), points.max_lag, np.arange(1), None, spacing=1.0, gap=1000.0)


def _compile_field() -> None:
    """Evaluate a field of no cells, which takes no rounds."""
    whole = _none(1, np.int64)
    fits = Fits(
        seed=_none(2),
        length=_none(),
        tail=_none(),
        rotation=_none(),
        departs=whole,
        bias=_none(2),
        range=_none(3),
        limits=_none(3),
        terms=whole,
        support=whole,
        weight=_none(2),
    )
    evaluate_cells(Kernel().spec, fits, _none(2), _none(2), whole, _none(1, INDEX))
    add_background(fits, _none(1, INDEX), _none(2), _none(2))


@functools.cache
def _warm_up_common_paths(settings: Settings) -> None:
    thin(_eddies()[[WIND[0], BACKGROUND.of(WIND[0])]].isel({DIMENSION: slice(1500)}), settings)


@functools.cache
def _warm_up(settings: Settings) -> None:
    share_compiling(settings, with_rotation=True)
    observations = _eddies()
    enforce_spacing(thin(observations, settings), 1.0, settings)
    if settings.traits.has_model:
        _compile_rare_paths()
    if settings.is_forecast_aware:
        _compile_rounds(with_rotation=True)
        halves = (DIMENSION, np.arange(_SIDE**2) // (_SIDE**2 // 2))
        two = observations.assign_coords(platform=halves).assign_attrs(
            categories="platform", instrument_categories="platform"
        )
        thin(two, settings, keep=0.004)


def _eddies() -> xr.Dataset:
    """Winds with no divergence over a calm background."""
    lat, lon = 0.25 * np.mgrid[:_SIDE, :_SIDE].reshape(2, -1)
    winds = np.sin(2 * lon) * np.cos(2 * lat), -np.cos(2 * lon) * np.sin(2 * lat)
    variables = {name: (DIMENSION, values) for name, values in zip(WIND, winds, strict=True)}
    variables |= {BACKGROUND.of(name): (DIMENSION, np.zeros(len(lat))) for name in WIND}
    return xr.Dataset(variables, {"lat": (DIMENSION, lat), "lon": (DIMENSION, lon)})


if __name__ == "__main__":
    gc.disable()  # Numba makes so many objects that collecting them would be an eighth of the time
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _compile_rounds(with_rotation=sys.argv[1] == "rotation")
    os._exit(0)  # the parent is waiting, and taking the compiler apart is slow
