"""`python -m benchmarks.commands.interfaces [FEATURE ...] [INTERFACE ...]`; by default all of each.

Each entry is the wall-clock time from the input files to the published output, with every core free to use. Python,
the daemon and the cluster have seen another input before, and the command starts afresh. Python's time is the best of
two, and the others are single runs, so only Python meets a `projected` grid that it has navigated before. Below the
table stand the widest gaps.
"""

import contextlib
import functools
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import stream
import thinning
from benchmarks import timing  # noqa: F401  (so that the commands cache their bytecode)
from benchmarks.commands.interfaces.features import FEATURES, Feature, bufr, orbit, sequence
from benchmarks.reading.forecast import write_forecasts
from stream.simulator.wrf import centre_of, simulate_wrf
from tests.support.rig import TSVR, DaskProcesses, running, wait_until
from thinning.observations import value_names

SIZES = {"first": 0.1, "small": 0.03, "usual": 1, "tenfold": 10}  # the first only warms up
TURNS = {"python": [*SIZES, *SIZES], "command": ["small", "tenfold"], "daemon": [*SIZES], "cluster": [*SIZES]}
Thinner = Callable[[list[Path], Path], object]  # takes the inputs, and a place for the output


def flags(settings: dict[str, Any]) -> list[str]:
    tables = {key: value if isinstance(value, dict) else {"": value} for key, value in settings.items()}
    pairs = ((f"{key}.{name}".rstrip("."), value) for key, table in tables.items() for name, value in table.items())
    return [f"--set={key}={json.dumps(value)}" for key, value in pairs]


@contextlib.contextmanager
def python(feature: Feature, folder: Path) -> Iterator[Thinner]:
    settings = stream.Settings.load(None, feature.settings)

    def thin(inputs: list[Path], output: Path) -> None:
        read = stream.read_all_rows if settings.output.all_rows else stream.read
        parts = [read(path, settings) for path in inputs]
        rows = stream.join(parts) if len(parts) > 1 else parts[0]
        usable = stream.usable_rows(rows) if settings.output.all_rows else rows
        kept = thinning.thin(usable, settings.thinning, executor=executor)
        stream.write(stream.mark_rows(kept, rows) if settings.output.all_rows else kept, output, settings.output)

    with stream.open_executor(settings.cluster) as executor:
        copies_records = feature.make in (bufr, sequence) and settings.output.format in ("bufr", "dart")
        yield functools.partial(stream.replay, settings=settings) if settings.windows.length or copies_records else thin


@contextlib.contextmanager
def command(feature: Feature, folder: Path) -> Iterator[Thinner]:
    words = [*TSVR, "replay" if "windows.length" in feature.settings else "thin", *flags({**feature.settings})]
    yield lambda inputs, output: subprocess.run([*words, *inputs, "-o", output], check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def daemon(feature: Feature, folder: Path) -> Iterator[Thinner]:
    settings = {**feature.settings, **feature.run_settings, "feed.settle": 0, "feed.poll": 0.01}
    (feed := folder / "feed").mkdir()

    def wait_for(*events: str) -> None:
        assert process.stderr
        for awaited in events:
            while (entry := json.loads(process.stderr.readline()))["event"] != awaited:
                assert entry["event"] != "failed", entry

    def thin(inputs: list[Path], output: Path) -> None:
        for path in inputs:
            if path.is_dir():
                shutil.copytree(path, output, copy_function=os.link).rename(feed / path.name)
            else:
                os.link(path, feed / path.name)
        wait_for(*["thinned"] * len(inputs), *["window"] * ("windows.length" in settings))

    with running(*TSVR, "watch", feed, "-o", folder / "run", *flags(settings), stderr=subprocess.PIPE) as process:
        wait_for("started")
        yield thin
        process.terminate()
        process.wait()


@contextlib.contextmanager
def cluster(feature: Feature, folder: Path) -> Iterator[Thinner]:
    address = {"cluster.scheduler": scheduler_address(folder.parents[1])}
    settings = stream.Settings.load(None, {**feature.settings, **feature.run_settings, **address})

    def thin(inputs: list[Path], output: Path) -> None:
        assert stream.replay(inputs, output, settings).events["thinned"] == len(inputs)

    # A worker starts a child for each new way of thinning, so each needs a granule first.
    thin([*feature.make(folder / "one", 0.05), *feature.make(folder / "other", 0.15)], folder / "warm")
    yield thin


INTERFACES = {each.__name__: each for each in (python, command, daemon, cluster)}
PROCESSES = contextlib.ExitStack()


@functools.cache
def forecasts(folder: Path) -> dict[str, Path]:
    region = simulate_wrf(centre_of(orbit(SIZES["small"])), duration="2h", size=160)
    region.to_netcdf(folder / "wrfout.nc")
    return write_forecasts(folder) | {"WRF": folder / "wrfout.nc"}


@functools.cache
def scheduler_address(scratch: Path) -> str:
    """Start a cluster of two workers, and spread one granule, so that no feature pays for loading what that needs."""
    dask = PROCESSES.enter_context(DaskProcesses(scratch))
    dask.start_scheduler()
    dask.start_worker()
    dask.start_worker()
    settings = stream.Settings.load(None, {"cluster.scheduler": dask.address})
    with stream.open_executor(settings.cluster) as executor:
        wait_until(lambda: executor.workers == 2)
    stream.replay(FEATURES["background"].make(scratch / "large", SIZES["tenfold"]), scratch / "spread", settings)
    return dask.address


def time_feature(feature: Feature, interfaces: list[str], folder: Path) -> pd.DataFrame:
    """For each size, the number of measured values and the milliseconds through each interface."""
    if feature.forecast:
        forecast = str(forecasts(folder.parent)[feature.forecast])
        feature = feature._replace(settings={**feature.settings, "input.forecast": forecast})
    settings = stream.Settings.load(None, feature.settings)
    inputs = {size: feature.make(folder / size, multiple) for size, multiple in SIZES.items()}
    table = pd.DataFrame(index=list(SIZES))
    for size, paths in inputs.items():
        granules = (stream.read(path, settings) for path in paths)
        table.loc[size, "values"] = sum(rows.sizes["obs"] * len(value_names(rows)) for rows in granules)
    for interface in interfaces:
        (place := folder / interface).mkdir()
        taken_by_size: dict[str, float] = {}
        with INTERFACES[interface](feature, place) as thin:
            for turn, size in enumerate(TURNS[interface]):
                started = time.perf_counter()
                thin(inputs[size], place / str(turn))
                taken = 1000 * (time.perf_counter() - started)
                taken_by_size[size] = min(taken, taken_by_size.get(size, taken))
        table[interface] = pd.Series(taken_by_size)
    return table.drop(index="first")


def print_gaps(table: pd.DataFrame) -> None:
    small, usual, tenfold = (table.xs(size, level=1) for size in ("small", "usual", "tenfold"))
    others = list(table.columns[2:])
    growth = tenfold / usual
    gaps = {
        "Python's ns for each value, at ten times the size": 1e6 * tenfold["python"] / tenfold["values"],
        "Python's time for ten times the values": 10 * growth["python"] / growth["values"],
    }
    for other in others:
        gaps[f"{other}: ms more than Python, when small"] = small[other] - small["python"]
        # Less the fixed cost, which the line above shows.
        gaps[f"{other}: times Python's, from small to tenfold"] = (tenfold - small)[other] / (tenfold - small)["python"]
    for title, gap in gaps.items():
        widest = ", ".join(f"{name} {value:,.1f}" for name, value in gap.nlargest(3).items())
        print(f"{title}\n    median {gap.median():,.1f}; {widest}")


def main() -> None:
    if unknown := set(sys.argv[1:]) - {*FEATURES, *INTERFACES}:
        sys.exit(f"{unknown.pop()} is none of {', '.join([*FEATURES, *INTERFACES])}")
    features, interfaces = (
        [name for name in names if name in sys.argv] or [*names] for names in (FEATURES, INTERFACES)
    )
    interfaces = list(dict.fromkeys(["python", *interfaces]))
    print(f"{'milliseconds':24}" + "".join(f"{heading:>11}" for heading in ("values", *interfaces)))
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no Dask process is left behind
    tables = {}
    with tempfile.TemporaryDirectory() as scratch, PROCESSES:
        for name in features:
            (folder := Path(scratch, name)).mkdir()
            tables[name] = time_feature(FEATURES[name], interfaces, folder)
            shutil.rmtree(folder)
            for size, row in tables[name].iterrows():
                print(
                    f"{name:16}{size:8}" + "".join(f"{each:11,.0f}" for each in row).replace("nan", "   "), flush=True
                )
    print_gaps(pd.concat(tables))


if __name__ == "__main__":
    main()
