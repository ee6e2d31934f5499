import subprocess
import sys

import hypothesis
import pytest

from tests.support.real_data import DATA

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_file():
    """Find one real file by a glob, or skip the test where the data are absent."""

    def find(pattern):
        if not DATA.is_dir():
            pytest.skip(f"the real data are not in {DATA}; set TSVR_DATA")
        (path,) = DATA.glob(pattern)
        return path

    return find


@pytest.fixture(scope="session")
def tsvr():
    """Run the command in a process of its own."""

    def run(*words, **options):
        return subprocess.run(
            [sys.executable, "-m", "tsvr", *map(str, words)], capture_output=True, text=True, **options
        )

    return run
