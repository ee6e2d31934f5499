"""Reading an observation sequence of a million records, beside NCAR's pydartdiags.

`python -m benchmarks.reading.dart`. The file is laid out as an `obs_seq.final`, with three copies and two QC fields. A
fifth of its records have extra lines. Both read every record: pydartdiags into one table, and tsvr into a dataset for
each type.
"""

import tempfile
import time
from pathlib import Path

from pydartdiags.obs_sequence.obs_sequence import ObsSequence

from stream.loading import load_for_file
from stream.settings import Settings
from tests.support.dart import records, write_sequence
from thinning.observations import value_names

RECORDS = 1_000_000
OCCULTATION = "gpsroref     504\n" + "   0.0000000000000000     " * 6 + " GPSREF\n"


def write_input(path: Path) -> Path:
    each = RECORDS // 5
    u = records("SAT_U_WIND_COMPONENT", each)
    tables = [u, u.assign(type="SAT_V_WIND_COMPONENT"), records("AIRS_TEMPERATURE", each, 1)]
    tables += [records("ACARS_TEMPERATURE", each, 2), records("GPSRO_REFRACTIVITY", each, 3, code=3, extra=OCCULTATION)]
    spread = {"prior ensemble spread": 0.4}
    copies = ["observation", "prior ensemble mean", *spread]
    return write_sequence(path, *(table.assign(**spread) for table in tables), copies=copies)


def by_pydartdiags(path: Path) -> float:
    return ObsSequence(str(path)).df["observation"].sum()


def by_tsvr(path: Path) -> float:
    kinds = [part.observations for part in load_for_file([path], Settings(), Path("obs_seq.out")).parts]
    return sum(rows[name].values.sum() for rows in kinds for name in value_names(rows))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = write_input(Path(folder, "obs_seq.final"))
        print(f"{RECORDS:,} records, {path.stat().st_size >> 20} MB")
        seconds, sums = [], []
        for name, read in {"tsvr": by_tsvr, "pydartdiags": by_pydartdiags}.items():  # once each, as they take seconds
            start = time.perf_counter()
            sums.append(read(path))
            seconds.append(time.perf_counter() - start)
            print(f"  {name:<12}{seconds[-1]:6.1f} s", flush=True)
        assert abs(sums[0] / sums[1] - 1) < 1e-9
        print(f"  {seconds[1] / seconds[0]:.1f} times as fast")


if __name__ == "__main__":
    main()
