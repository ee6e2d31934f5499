import numpy as np
import pytest
from scipy.io import savemat

from kernelcore import DataError
from stream.formats.matlab import read_matlab

RAMP = np.arange(20.0)


def test_vectors_matrices_and_structures_are_columns(tmp_path):
    variables = {
        "u": RAMP[None],
        "y": np.outer(RAMP, [1, 2]),
        "run": {"on": RAMP > 3},
        "Ts": 4,
        "note": "x",
        "v": RAMP[:5],
    }
    savemat(path := tmp_path / "a.mat", variables, do_compression=True)
    table = read_matlab(path)
    assert table.names == ["u", "y1", "y2", "run.on"]
    np.testing.assert_array_equal(table.numbers("Y2"), 2 * RAMP)
    with pytest.raises(DataError, match="'v' has 5 samples, but the others have 20"):
        table.find("v")
    assert read_matlab(path, ["v"]).names == ["v"]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda content: content[:200], "cut short"),
        (lambda content: b"u,y\n" + b"1,2\n" * 99, "no MATLAB file"),
        (lambda content: content[:124] + b"\0\2IM", "-v7"),
        (lambda content: content[:128], "no vectors"),
    ],
)
def test_a_file_that_cannot_serve_is_named(tmp_path, spoil, complaint):
    savemat(path := tmp_path / "a.mat", {"u": RAMP})
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(DataError, match=f"a.mat: .*{complaint}"):
        read_matlab(path)


def test_a_published_benchmark(real_file):
    table = read_matlab(real_file("identification/DATA_EMPS.mat"))
    assert (table.names, len(table)) == (["qg", "qm", "t", "vir"], 24841)
