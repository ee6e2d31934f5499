import shutil
import subprocess

import pytest

import stream
from tests.support.rig import write_granules
from tests.support.runs import watching_in_thread, working_in_process


def configured(**keys):
    """Settings from keywords such as `windows_length="1h"`."""
    return stream.Settings.load(None, {key.replace("_", ".", 1): value for key, value in keys.items()})


def watching(feed, output, **keys):
    """A daemon in a thread, with children of its own. Gives its tally."""
    return watching_in_thread(feed, output, configured(**{"feed_settle": 0, "feed_poll": 0.02} | keys))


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
