"""Reading an observation sequence with NCAR's pydartdiags, and checking what that reader lets through."""

import numpy as np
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
