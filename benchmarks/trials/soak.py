"""Long trials of the daemon and the cluster: `python -m benchmarks.trials.soak [TRIAL ...]`.

The trials are kills, daemon, poll, memory, ledger, scheduler and tasks. Exits 1 if one fails. The 5,000 granules are
small, about 500 observations each, so that most trials take minutes. The 1,000 kills take most of an hour;
`TSVR_KILLS` sets another number.
"""

import contextlib
import functools
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import stream
from stream.feeds.sources import Lister
from stream.ledger.books.expired import MOST_REMEMBERED, forget_oldest
from stream.ledger.books.inputs import InputBook
from stream.ledger.opening import open_folder
from stream.settings.cluster import ClusterSettings
from tests.support.kills import DAEMON, is_complete, kill_repeatedly
from tests.support.rig import (
    TSVR,
    DaskProcesses,
    published,
    report,
    running,
    wait_until,
    write_granules,
)
from tests.support.runs import watching_in_thread
from tests.support.stubs import stub_workers

GRANULES = 5_000
EARLY = 500  # the granule at which memory is first measured
KILLS = 1_000
_MAKE_UP_EXPIRED = (
    "WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < ?)"
    " INSERT INTO expired (content, path, stamp) SELECT random(), random(), random() FROM counter"
)


def kill_often(folder: Path) -> dict[str, bool]:
    """Two new granules for each kill, so that most kills find the daemon at work."""
    kills = int(os.environ.get("TSVR_KILLS", KILLS))
    return kill_repeatedly(folder, granules=2 * kills, kills=kills)


def _many_granules(folder: Path) -> list[Path]:
    staged = folder.parent / "many"
    return sorted(staged.iterdir()) if staged.exists() else write_granules(staged, GRANULES)


def run_long(folder: Path) -> dict[str, bool]:
    """Memory and open files of a daemon and all its children, when idle after granule 500 and after the last."""
    feed, output = folder / "feed", folder / "output"
    levels = {}
    feed.mkdir()
    staged = _many_granules(folder)
    with running(*TSVR, "watch", feed, "-o", output, *DAEMON[:-2], stderr=subprocess.DEVNULL) as daemon:
        for count in range(EARLY, GRANULES + 1, EARLY):
            for path in staged[count - EARLY : count]:
                os.link(path, feed / path.name)
            wait_until(lambda: len(published(output)) == count and is_complete(output, count), 600, 0.5)  # noqa: B023
            family = [driver := psutil.Process(daemon.pid), *driver.children(recursive=True)]
            levels[count] = (
                driver.memory_info().rss / 1e6,
                sum(process.memory_full_info().pss for process in family) / 1e6,
                sum(process.num_fds() for process in family),
            )
            print(
                "granule {:5,}: driver {:.1f} MB, all processes {:.0f} MB, {} open files".format(count, *levels[count])
            )
    early, last = levels[EARLY], levels[GRANULES]
    return {
        "memory is within 10% of its level at granule 500": last[0] <= 1.1 * early[0] and last[1] <= 1.1 * early[1],
        "open files do not grow": last[2] <= early[2],
    }


def poll_finished(folder: Path, files: int = 100_000) -> dict[str, bool]:
    """A daemon on a folder of files that its ledger has as done. They are empty, so opening one would fail it."""
    feed, output = folder / "feed", folder / "output"
    (first,) = write_granules(feed, 1)
    stream.replay(feed, output)
    for number in range(files):
        (feed / f"{number}.nc").touch()
    settings = stream.Settings()
    with open_folder(output, settings) as opened, opened.ledger.transaction():
        inputs = InputBook(opened.ledger, settings.feed)
        digest = opened.ledger.value("SELECT digest FROM granules")
        started = time.perf_counter()
        listing = list(Lister(settings.feed).list(str(feed)))
        seconds = time.perf_counter() - started
        for source in listing:
            inputs.finish(source, digest, is_copy=True)
    first.unlink()
    arriving = write_granules(folder / "arriving", 6, start="2001-01-01")
    with running(*TSVR, "watch", feed, "-o", output, "--settle", "1", stderr=subprocess.PIPE, text=True) as daemon:
        assert daemon.stderr
        daemon.stderr.readline()
        time.sleep(5)
        delays = [_delay(path, feed / f"new-{path.name}", output) for path in arriving[:-1]]
        idle_share = _share_of_a_core(psutil.Process(daemon.pid), seconds=15)
        started = time.perf_counter()
        (feed / "0.nc").write_bytes(arriving[-1].read_bytes())
        wait_until(lambda: any(name.startswith("0") for name in published(output)))
        rewritten = time.perf_counter() - started
        daemon.terminate()
        events = daemon.communicate()[1].splitlines()
    print(
        f"listing {files:,} files takes {seconds:.2f} s, and the idle daemon {idle_share:.0%} of a core\n"
        f"with a settle of 1 s, a new file is out after {statistics.median(delays):.1f} s (at most {max(delays):.1f}),"
        f" and one that is rewritten in place after {rewritten:.1f} s"
    )
    return {"no finished file is opened": sum('"source"' in event for event in events) == len(arriving)}


def _delay(path: Path, target: Path, output: Path) -> float:
    """The seconds until a file that is renamed into a feed is published. It comes at no fixed moment of a poll."""
    time.sleep(1 + random.random())
    path.rename(target)
    started = time.perf_counter()
    wait_until(lambda: target.name in published(output))
    return time.perf_counter() - started


def _share_of_a_core(process: psutil.Process, seconds: float) -> float:
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:2]) - before) / seconds


def hold_many_files(folder: Path, files: int = 100_000) -> dict[str, bool]:
    """The driver's memory with no files, then with many that are done: with rows, while they expire, and expired."""
    feed, output = folder / "feed", folder / "output"
    feed.mkdir()
    ledger = output / ".tsvr/ledger.sqlite"
    events = _print_memory("no files", feed, output)
    for number in range(files):
        (feed / f"ascat_20240101_000000_metopb_{number:06}_eps_o_coa_3301_ovw.l2.nc").touch()
    with open_folder(output, stream.Settings()) as opened, opened.ledger.transaction():
        inputs = InputBook(opened.ledger, opened.settings.feed)
        for source in Lister(opened.settings.feed).list(str(feed)):
            inputs.finish(source, os.urandom(32).hex(), is_copy=False)
    events += _print_memory(f"{files:,} files with rows", feed, output)
    events += _print_memory("all expiring at once", feed, output, "--retain", "7d", "--settle", "0")
    events += _print_memory("expired", feed, output, "--retain", "7d")
    return {
        "the rows are gone": not _ask(ledger, "count(*) FROM sources"),
        "no finished file is opened": '"source"' not in events,
    }


def _print_memory(label: str, feed: Path, output: Path, *options: str) -> str:
    """Run a daemon for 15 seconds, and give its log."""
    with running(*TSVR, "watch", feed, "-o", output, *options, stderr=subprocess.PIPE, text=True) as daemon:
        assert daemon.stderr
        next(line for line in daemon.stderr if '"started"' in line)
        levels = []
        for _ in range(300):
            time.sleep(0.05)
            levels.append(psutil.Process(daemon.pid).memory_info().rss / 1e6)
        daemon.terminate()
        print(f"{label}: the driver ends at {levels[-1]:.0f} MB, and peaks at {max(levels):.0f} MB")
        return daemon.communicate()[1]


def keep_every_input(folder: Path, inputs: int = 60_000, step: int = 10_000) -> dict[str, bool]:
    """The ledger under retention, when the feed is never cleaned. Workers take each input's digest and fit nothing."""
    feed, output = folder / "feed", folder / "output"
    feed.mkdir()
    settings = stream.Settings.load(None, {"feed.settle": 0, "feed.retain": 0.5})
    ledger = output / ".tsvr/ledger.sqlite"
    with stub_workers() as workers:
        for count in range(step, inputs + 1, step):
            for number in range(count - step, count):
                (feed / f"{number}.nc").write_text(str(number))
            with watching_in_thread(feed, output, settings) as tally:
                wait_until(
                    lambda: tally.events["thinned"] >= step and not _ask(ledger, "count(*) FROM sources"), 600, 0.5
                )
            print(f"input {count:6,}: ledger {ledger.stat().st_size / 1e6:.2f} MB")
    each = ledger.stat().st_size / inputs
    full = []
    with open_folder(output, settings) as opened:
        for more in (MOST_REMEMBERED + inputs, step, step):
            with opened.ledger.transaction():
                opened.ledger.rows(_MAKE_UP_EXPIRED, more)
                forget_oldest(opened.ledger, listing=list)
            full.append(ledger.stat().st_size)
    print(f"with {MOST_REMEMBERED:,} expired inputs that have left the feed: ledger {full[-1] / 1e6:.1f} MB")
    return {
        "each input is opened once, though the daemon is restarted": len(workers.opened) == inputs,
        "an expired input in the feed takes under 200 bytes": each < 200,
        "the file stops growing with those that have left": full[-1] <= 1.01 * full[0],
    }


def _ask(ledger: Path, selection: str) -> int:
    with contextlib.closing(sqlite3.connect(ledger, timeout=60)) as connection:
        return connection.execute(f"SELECT {selection}").fetchone()[0]


def load_scheduler(folder: Path) -> dict[str, bool]:
    """Scheduler memory over one replay, and what a granule costs the driver and the scheduler."""
    staged = _many_granules(folder)
    output = folder / "output"
    levels = {}
    with DaskProcesses(folder) as cluster:
        cluster.start_scheduler()
        cluster.start_worker(threads=2)
        scheduler = psutil.Process(cluster.scheduler.pid)
        with running(*TSVR, "replay", staged[0].parent, "-o", output, "--scheduler-file", cluster.file) as replay:
            driver = psutil.Process(replay.pid)
            for count in range(EARLY, GRANULES + 1, EARLY):
                enough = min(count, GRANULES - 100)  # the driver must still be there to be measured
                wait_until(lambda: replay.poll() is not None or len(published(output)) >= enough, 600, 0.2)  # noqa: B023
                costs = [sum(process.cpu_times()[:2]) for process in (driver, scheduler)]
                levels[count] = scheduler.memory_info().rss / 1e6, len(published(output)), *costs
                print(f"granule {levels[count][1]:5,}: scheduler {levels[count][0]:.1f} MB")
            replay.wait()
    _, granules, *costs = (last - early for early, last in zip(levels[EARLY], levels[GRANULES], strict=True))
    print(
        "CPU time a granule: driver {:.2f} ms, scheduler {:.2f} ms".format(*(1e3 * cost / granules for cost in costs))
    )
    return {
        "scheduler memory is within 10% of its level at granule 500": levels[GRANULES][0] <= 1.1 * levels[EARLY][0],
        "every granule is thinned": replay.returncode == 0 and len(published(output)) == GRANULES,
    }


def outlast_caches(folder: Path, tasks: int = 250_000, step: int = 25_000) -> dict[str, bool]:
    """Memory over years' worth of tasks that do no work. Dask remembers its last 100,000 keys."""
    levels = {}
    with DaskProcesses(folder) as cluster:
        cluster.start_scheduler()
        cluster.start_worker(threads=2)
        processes = [psutil.Process(pid) for pid in (cluster.scheduler.pid, cluster.workers[0].pid, os.getpid())]
        with (
            stream.open_executor(ClusterSettings(scheduler_file=cluster.file)) as executor,
            ThreadPoolExecutor(16) as threads,
        ):
            for done in range(step, tasks + 1, step):
                for size in (1, 1, 1, 1, 1, 95) * (step // 100):  # single tasks leave the cluster idle in between
                    list(threads.map(functools.partial(executor.call, abs), range(size)))
                levels[done] = [process.memory_info().rss / 1e6 for process in processes]
                print("task {:7,}: scheduler {:.1f}, worker {:.1f}, driver {:.1f} MB".format(done, *levels[done]))
    growth = max(last / middle for middle, last in zip(levels[tasks - 3 * step], levels[tasks], strict=True))
    return {"no process grows by 2% over the last 75,000 tasks": growth < 1.02}


TRIALS = {
    "kills": kill_often,
    "daemon": run_long,
    "poll": poll_finished,
    "memory": hold_many_files,
    "ledger": keep_every_input,
    "scheduler": load_scheduler,
    "tasks": outlast_caches,
}


def main() -> None:
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or TRIALS:
            (folder := Path(scratch, name).resolve()).mkdir()
            passed &= report(TRIALS[name](folder))
            shutil.rmtree(folder)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
