import contextlib
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stream
from stream.runs.tally import Tally
from tests.support.rig import write_granules

# Makes files of certain names do to their reader what a damaged file can do to a C library.
_FAULTS = """
import ctypes, os, sys

def on_open(event, arguments):
    name = os.path.basename(arguments[0]) if event == "open" and isinstance(arguments[0], (str, os.PathLike)) else ""
    if name == "crash.nc":
        ctypes.string_at(0)
    if name == "hang.nc":
        os.close(os.open(os.environ["HANGING"], os.O_CREAT))
        ctypes.PyDLL(None).sleep(1000)  # with the GIL held
    if name == "killer.nc":
        import psutil
        psutil.Process().parent().parent().kill()  # the Dask worker

sys.addaudithook(on_open)
"""


def configured(**keys):
    """Settings from keywords such as `windows_length="1h"`."""
    return stream.Settings.load(None, {key.replace("_", ".", 1): value for key, value in keys.items()})


@contextlib.contextmanager
def watching(feed, output, **keys):
    """A daemon in a thread, with children of its own. Gives its tally."""
    settings = configured(**{"feed_settle": 0, "feed_poll": 0.02} | keys)
    stop, tally = threading.Event(), Tally()
    with ThreadPoolExecutor(1) as thread:
        daemon = thread.submit(stream.watch, feed, output, settings, stop=stop, tally=tally)
        try:
            yield tally
        finally:
            stop.set()
            daemon.result()


def deliver(source, target):
    """Copy a file into a feed so that it appears whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, hidden := target.with_name(".arriving"))
    return hidden.rename(target)


@pytest.fixture(scope="session")
def granules(tmp_path_factory):
    """Eight consecutive granules of three minutes, from midnight, in a folder of their own."""
    return write_granules(tmp_path_factory.mktemp("granules"), 8, start="2020-01-01")


@pytest.fixture
def feed(tmp_path):
    (tmp_path / "feed").mkdir()
    return tmp_path / "feed"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def faulty_environment(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(_FAULTS)
    return os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HANGING": str(tmp_path / "hanging")}


@pytest.fixture(scope="session")
def with_tmpfs():
    """Words that run a command with a small, empty file system over a folder, for that command alone."""

    def words(folder, size="1m"):
        return ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', str(folder)]

    if not shutil.which("unshare") or subprocess.run([*words("/mnt"), "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    return words
