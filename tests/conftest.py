import gc
import subprocess
import sys

import hypothesis
import pytest

from tests.support.real_data import DATA

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(10_000)  # at Python's 700, a tenth of the time goes on searching the libraries' objects for garbage


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests stay to the end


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
