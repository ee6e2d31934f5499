"""A daemon that is killed again and again, and what must hold of its output all the same."""

import contextlib
import hashlib
import random
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import stream
from tests.support.rig import TSVR, are_gone, contents, published, running, wait_until, write_granules

# Observation times lie in the past, so the cut-off is put far off and every window is due at once.
WINDOWS = ("--window", "1h", "--step", "30min")
DAEMON = (*WINDOWS, "--cutoff", "30000d", "--settle", "0", "--poll", "0.05")


def kill_repeatedly(folder: Path, granules: int, kills: int, seed: int = 0) -> dict[str, bool]:
    """Feed a daemon that is killed at random moments, most of them while it is publishing."""
    staged = write_granules(folder / "staged", granules)
    feed, output, expected = (folder / name for name in ("feed", "output", "expected"))
    feed.mkdir()
    stream.replay(staged, expected, stream.Settings.load(None, {"windows.length": "1h", "windows.step": "30min"}))
    wanted = contents(expected)
    chance = random.Random(seed)
    orphans = []
    busy = 0
    with _reading_along(output) as seen:
        for turn in range(kills):
            for path in staged[turn * granules // kills : (turn + 1) * granules // kills]:
                path.rename(feed / path.name)
            with running(*TSVR, "watch", feed, "-o", output, *DAEMON, stderr=subprocess.PIPE) as daemon:
                _wait_for_a_moment_to_kill(daemon, feed, output, chance)
                orphans += psutil.Process(daemon.pid).children(recursive=True)
            busy += len(published(output)) < len(published(feed, ".")) or _is_writing(output)
        with running(*TSVR, "watch", feed, "-o", output, *DAEMON, stderr=subprocess.PIPE) as daemon:
            assert daemon.stderr
            daemon.stderr.readline()
            wait_until(lambda: is_complete(output, granules))
            daemon.terminate()
            daemon.communicate()
    found = contents(output)
    # The daemon also closes an empty window whenever the clock passes a step.
    extra = [name for name in found.keys() - wanted if not name.startswith("windows/") or _rows(output / name)]
    print(f"{kills} kills, {busy} with work unfinished; {len(wanted)} files; a reader opened {len(seen)} versions")
    return {
        "the output equals an undisturbed run's": wanted.items() <= found.items() and not extra,
        "the ledger counts each granule once": stream.status(output)["observations"]
        == stream.status(expected)["observations"],
        "a reader saw only whole files": bool(seen) and all(seen.values()),
        "no child outlived its parent": wait_until(lambda: are_gone(orphans), 20),
        "SIGTERM exits 0": daemon.returncode == 0,
    }


def _wait_for_a_moment_to_kill(daemon: subprocess.Popen, feed: Path, output: Path, chance: random.Random) -> None:
    """A moment while the daemon starts, while it publishes granules, or while it publishes windows."""
    (doing,) = chance.choices(["starting", "granules", "windows"], [2, 5, 3])
    if doing == "starting":
        time.sleep(chance.uniform(0, 1))
        return
    before = len(published(output))
    assert daemon.stderr
    daemon.stderr.readline()
    if doing == "granules":
        wait_until(lambda: _is_writing(output) or len(published(output)) > before, pause=0.001)
        time.sleep(chance.uniform(0, 0.05))
    else:
        wait_until(lambda: len(published(output)) == len(published(feed, ".")), pause=0.002)
        time.sleep(chance.uniform(0, 0.25))


def _is_writing(output: Path) -> bool:
    return any(output.glob(".tsvr/staging/*"))


def is_complete(output: Path, granules: int) -> bool:
    """Whether the ledger has this many granules, and no window is left to publish."""
    facts = stream.status(output)
    return facts["granules"]["thinned"] == granules and not facts["windows"]["pending"]


def _rows(path: Path) -> int:
    return stream.open_thinned(path).sizes["obs"]


@contextlib.contextmanager
def _reading_along(output: Path) -> Iterator[dict[str, bool]]:
    """Open each version of each file as soon as it is visible, and note whether it was whole."""
    seen: dict[str, bool] = {}
    versions = set()
    done = threading.Event()

    def read() -> None:
        copy = output.with_name("copy.nc")
        while not done.wait(0.005):
            for path in output.glob("[gw]*/*.nc"):
                if (version := (path, (status := path.stat()).st_ino, status.st_size)) not in versions:
                    versions.add(version)
                    copy.write_bytes(content := path.read_bytes())
                    seen[key := hashlib.sha256(content).hexdigest()] = False
                    with contextlib.suppress(ValueError):
                        seen[key] = _rows(copy) >= 0

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield seen
    finally:
        done.set()
        reader.join()
