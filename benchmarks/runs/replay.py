"""Files to files: `python -m benchmarks.runs.replay [script] [daemon] [cluster]`.

The archive is 100 ASCAT orbits, copies of the real ones moved in time; without the real data, synthetic ones.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

import stream
from stream.simulator import PERIOD
from tests.support.real_data import DATA
from tests.support.rig import TSVR, DaskProcesses, published, running, wait_until, write_granules

ORBITS = 100
SETTLE = 1.0


def write_archive(folder: Path) -> list[Path]:
    if not (real := sorted(DATA.glob("ascat-25km/*.nc"))):
        return write_granules(folder, ORBITS, str(PERIOD), grid_step=33)
    folder.mkdir()
    for number, source in zip(range(ORBITS), itertools.cycle(real)):
        with netCDF4.Dataset(shutil.copyfile(source, folder / f"orbit-{number:03}.nc"), "a") as file:
            file["time"][:] += 800_000_000 + number * int(PERIOD.total_seconds()) - file["time"][0, 0]
    return sorted(folder.iterdir())


def plain_script(archive: list[Path], output: Path) -> None:
    """What a user would write, with xarray and scikit-learn."""
    from benchmarks.peers.svr_per_cell import support_vectors

    output.mkdir()
    for path in archive:
        with xr.open_dataset(path) as file:
            rows = file
            if "wind_speed" in file:
                good = np.isfinite(file["wind_speed"].values)
                good[good] = file["wvc_quality_flag"].values[good].astype(int) & 0x70000 == 0
                speed = file["wind_speed"].values[good]
                direction = np.radians(file["wind_dir"].values[good])
                columns = {name: file[name].values[good] for name in ("lat", "lon", "time")}
                columns |= {"eastward_wind": speed * np.sin(direction), "northward_wind": speed * np.cos(direction)}
                rows = xr.Dataset({name: ("obs", column) for name, column in columns.items()})
            rows.isel(obs=support_vectors(rows)).to_netcdf(output / path.name)


def against_script(archive: list[Path], folder: Path) -> None:
    """The command's time includes its start-up, and the script's does not. The script runs between its two turns."""

    def replay(name: str, *options: str) -> float:
        started = time.perf_counter()
        subprocess.run([*TSVR, "replay", archive[0].parent, "-o", folder / name, *options], **_QUIET)
        return time.perf_counter() - started

    def replay_each(turn: int) -> list[float]:
        return [replay(f"{turn}-{number}", *options) for number, options in enumerate(ways.values())]

    ways = {
        "tsvr replay": [],
        "  with --no-background": ["--no-background"],
        "  with --workers 1": ["--workers", "1"],
        "  with --window 6h --step 3h": ["--window", "6h", "--step", "3h"],
        "  with --method superob": ["--method", "superob"],
    }
    for method in ("lssvr", "superob"):
        subprocess.run([*TSVR, "replay", archive[0], "-o", folder / method, "--method", method], **_QUIET)
    before = replay_each(0)
    started = time.perf_counter()
    plain_script(archive, folder / "script")
    theirs = time.perf_counter() - started
    print(f"{'plain script':32}{theirs:6.1f} s")
    for name, seconds in zip(ways, map(min, before, replay_each(1)), strict=True):
        print(f"{name:32}{seconds:6.1f} s {theirs / seconds:5.1f}x")
    print(f"{'  again, with nothing to do':32}{replay('0-0'):6.1f} s")


def daemon_delay(archive: list[Path], folder: Path) -> None:
    (feed := folder / "feed").mkdir()
    delays = []
    with running(*TSVR, "watch", feed, "-o", folder, "--settle", SETTLE, stderr=subprocess.PIPE) as daemon:
        assert daemon.stderr
        wait_until(lambda: b'"started"' in daemon.stderr.readline())
        for number, path in enumerate(archive[:6]):
            time.sleep(0.1 * number)  # at any phase of the polling
            os.link(path, feed / path.name)
            started = time.perf_counter()
            wait_until((folder / "granules" / path.name).exists, pause=0.005)
            delays.append(time.perf_counter() - started - SETTLE)
    print(f"watch publishes an orbit {min(delays):.2f} to {max(delays):.2f} s after the settle time")


def cluster_scaling(archive: list[Path], folder: Path) -> None:
    """Each worker is pinned to a core, which it shares with the driver and the scheduler if there are no more."""
    seconds = []
    cores = sorted(os.sched_getaffinity(0))[:2]
    with DaskProcesses(folder) as cluster:
        cluster.start_scheduler()
        settings = stream.Settings.load(None, {"cluster.scheduler": cluster.address})
        for count, core in enumerate(cores, 1):
            cluster.start_worker(before=["taskset", "--cpu-list", core])
            with stream.open_executor(settings.cluster) as executor:
                wait_until(lambda: executor.workers == count)  # noqa: B023
            stream.replay(archive[:12], folder / f"warm-{count}", settings)
            seconds.append(min(_steady_seconds(archive, folder / f"{count}-{turn}", settings) for turn in range(3)))
            print(f"{count} one-core workers {seconds[-1]:6.2f} s {seconds[0] / seconds[-1]:5.2f}x")


def _steady_seconds(archive: list[Path], output: Path, settings: stream.Settings) -> float:
    """For the whole archive, at the rate from the first result to the last, which leaves out connecting."""
    reached: dict[float, float] = {}
    stream.replay(archive, output, settings, progress=lambda done: reached.setdefault(done, time.perf_counter()))
    assert len(published(output)) == len(archive)
    first = min(filter(None, reached))
    return (reached[1] - reached[first]) / (1 - first)


_QUIET = {"check": True, "stdout": subprocess.DEVNULL}
PARTS = {"script": against_script, "daemon": daemon_delay, "cluster": cluster_scaling}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        archive = write_archive(Path(scratch, "archive"))
        print(f"{ORBITS} orbits of {stream.read(archive[0]).attrs['product']}")
        for name in sys.argv[1:] or PARTS:
            (folder := Path(scratch, name)).mkdir()
            PARTS[name](archive, folder)


if __name__ == "__main__":
    main()
