"""Sounders from file to file, beside a script of ecCodes with box thinning.

`python -m benchmarks.granules.radiances [iasi] [amsu-a] [growth]`. The inputs are real messages, repeated along a
track. A `command` is a new process, imports and all. A `call` is the same work in a process that is running, as in a
daemon.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import eccodes
import numpy as np

import stream
from benchmarks.peers import radiances_script
from benchmarks.timing import measure, race
from stream.loading import load_for_file
from stream.pipeline import thin_file
from stream.simulator.orbit import footprints
from tests.support.real_data import DATA
from tests.support.rig import TSVR

KM = 145
SCAN_SECONDS, HALF_SWATH_KM = 8, 1050
# The real file, and how many scenes there are in a scan and in all.
SOUNDERS = {"iasi": ("ias1_240.bufr", 120, 2760), "amsu-a": ("amsa_55.bufr", 30, 22_800)}


def repeat_along_a_track(name: str, path: Path, times: float = 1) -> Path:
    file_name, per_scan, scenes = SOUNDERS[name]
    rows = 2 if name == "iasi" else 1  # IASI looks at a square of four scenes at once
    first = 0
    with path.open("wb") as file:
        while first < times * scenes:
            for handle, size in radiances_script.messages(DATA / "bufr" / file_name):
                if first >= times * scenes:
                    break
                scan, view = np.divmod(first + np.arange(size), per_scan)
                seconds = SCAN_SECONDS * (scan + view % rows / rows)
                offsets = HALF_SWATH_KM * (2 * (view // rows) / (per_scan // rows - 1) - 1)
                lat, lon = (np.degrees(angle.diagonal()) for angle in footprints(seconds, offsets))
                clock = {"hour": seconds // 3600, "minute": seconds // 60 % 60, "second": seconds % 60}
                eccodes.codes_set(handle, "unpack", 1)
                for key, values in (clock | {"latitude": lat, "longitude": (lon + 180) % 360 - 180}).items():
                    eccodes.codes_set_double_array(handle, f"#1#{key}", values)
                eccodes.codes_set(handle, "pack", 1)
                file.write(eccodes.codes_get_message(handle))
                first += size
    return path


def call_tsvr(source: Path, target: Path, **thinning: object) -> None:
    settings = stream.Settings.checked({"thinning": {"resolution": KM, **thinning}, "input": {"error": 1}})
    thin_file(load_for_file([source], settings, target), target)


def compare(name: str, source: Path, rounds: int) -> None:
    for suffix in (".nc", ".ioda", ".bufr"):
        target = source.with_name("kept").with_suffix(suffix)
        script = [sys.executable, "-m", "benchmarks.peers.radiances_script", source, target, KM]
        ours = [*TSVR, "thin", source, "-o", target, "--resolution", KM, "--error", 1]
        calls = race(
            {"script": partial(radiances_script.run, source, target, KM), "tsvr": partial(call_tsvr, source, target)},
            rounds,
        )
        turns = [(measure(*script), measure(*ours)) for _ in range(rounds)]
        theirs, own = map(min, zip(*turns, strict=True))
        for how, peer, seconds in (("command", theirs.seconds, own.seconds), ("call", calls["script"], calls["tsvr"])):
            memory = f"{own.peak_mb:6,.0f} MB" * (how == "command")
            print(
                f"{name:7}{suffix:6}{how:8} script{peer:6.2f} s  tsvr{seconds:6.2f} s{peer / seconds:6.2f}x{memory}",
                flush=True,
            )


def growth(name: str, small: Path, large: Path) -> None:
    target = small.with_name("kept.ioda")
    best = race({"small": partial(call_tsvr, small, target), "large": partial(call_tsvr, large, target)}, 2)
    print(f"{name}: ten times the scenes take {best['large'] / best['small']:.1f} times as long", flush=True)


def main() -> None:
    wanted = sys.argv[1:] or [*SOUNDERS, "growth"]
    with tempfile.TemporaryDirectory() as folder:
        for name in SOUNDERS:
            if name in wanted or "growth" in wanted:
                source = repeat_along_a_track(name, Path(folder, f"{name}.bufr"))
            if name in wanted:
                compare(name, source, rounds=1 if name == "iasi" else 3)
            if "growth" in wanted:
                other = repeat_along_a_track(name, Path(folder, "other.bufr"), 0.1 if name == "iasi" else 10)
                growth(name, *((other, source) if name == "iasi" else (source, other)))


if __name__ == "__main__":
    main()
