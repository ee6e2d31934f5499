import contextlib
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stream
from stream.runs.tally import Tally
from tests.support.rig import write_granules
from tests.support.runs import working_in_process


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
def in_process():
    """For tests of what is published, which need no child processes."""
    with working_in_process():
        yield


@pytest.fixture(scope="session")
def with_tmpfs():
    """Words that run a command with a small, empty file system over a folder, for that command alone."""

    def words(folder, size="1m"):
        return ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', str(folder)]

    if not shutil.which("unshare") or subprocess.run([*words("/mnt"), "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    return words
