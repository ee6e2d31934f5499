"""Writing observation sequences as DART does, and reading them with NCAR's pydartdiags."""

import numpy as np
import pandas as pd
from pydartdiags.obs_sequence.obs_sequence import ObsSequence


def read_sequence(path):
    """The table of a sequence that holds to all that DART itself needs."""
    sequence = ObsSequence(str(path))
    table, count = sequence.df, len(sequence.df)
    assert f"num_obs: {count} max_num_obs: {count}" in sequence.header
    assert sequence.header[-1] == f"first: 1 last: {count}"
    assert set(sequence.types.values()) == set(table["type"])
    assert table["obs_num"].tolist() == list(range(1, count + 1))
    links = [[number - 1 or -1, number + 1 if number < count else -1, -1] for number in table["obs_num"]]
    assert [list(map(int, text.split())) for text in table["linked_list"]] == links
    assert table["time"].is_monotonic_increasing
    assert table["seconds"].between(0, 86_399).all()
    assert (table["longitude"].between(0, 360) & table["latitude"].between(-90, 90)).all()
    assert np.isfinite(table[["observation", "vertical", "obs_err_var"]]).all(axis=None)
    assert (table["obs_err_var"] > 0).all()
    return table


def records(type_name, count, seed=0, **columns):
    """A table for `write_sequence`: a smooth field at scattered places, within one minute of 2019-12-01 21:00."""
    random = np.random.default_rng(seed)
    lon, lat = random.uniform(200, 210, count), random.uniform(-5, 5, count)
    value = 280 + np.sin(lat) + random.normal(0, 0.1, count)
    usual = {"type": type_name, "lon": lon, "lat": lat, "level": 50_000.0, "code": 2, "extra": ""}
    usual |= {"second": random.integers(75_601, 75_660, count), "day": 153_005, "variance": 1.44}
    usual |= {"observation": value, "prior ensemble mean": value + 0.5, "Data QC": 0.0, "DART quality control": 0.0}
    return pd.DataFrame(usual | columns)


def write_sequence(
    path, *tables, copies=("observation", "prior ensemble mean"), qc=("Data QC", "DART quality control")
):
    """Write tables from `records` in order of time, with the spaces and the 17 digits of gfortran."""
    table = pd.concat(tables).sort_values(["day", "second"], kind="stable")
    count = len(table)
    kinds = {name: 10 * number for number, name in enumerate(sorted(set(table["type"])), 1)}
    header = [" obs_sequence", "obs_type_definitions", f"{len(kinds):12}"]
    header += [f"{kind:12} {name:31}" for name, kind in kinds.items()]
    header += [
        f"  num_copies: {len(copies):12}  num_qc: {len(qc):12}",
        f"  num_obs: {count:12}  max_num_obs: {count:12}",
    ]
    header += [*(f"{label:64}" for label in (*copies, *qc)), f"  first: {1:12}  last: {count:12}"]
    table = table.assign(lon=np.radians(table["lon"]), lat=np.radians(table["lat"]), kind=table["type"].map(kinds))
    names = ["lon", "lat", "level", "code", "kind", "extra", "second", "day", "variance", *copies, *qc]
    with path.open("w") as file:
        file.write("\n".join(header) + "\n")
        for number, row in enumerate(table[names].itertuples(index=False), 1):
            lon, lat, level, code, kind, extra, second, day, variance, *fields = row
            file.write(
                f" OBS {number:12}\n"
                + "".join(f"{field:#21.17g}     \n" for field in fields)
                + f"{number - 1 or -1:12}{number + 1 if number < count else -1:12}{-1:12}\nobdef\nloc3d\n"
                + f"{lon:#22.16g}    {lat:#22.16g}    {level:#22.16g}{code:7}\nkind\n{kind:12}\n"
                + f"{extra}{second:6} {day:10}\n{variance:#21.17g}     \n"
            )
    return path
