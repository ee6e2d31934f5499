import contextlib
import multiprocessing
import os
import signal

import psutil
import pytest

from kernelcore.errors import DataError
from stream.parallel.children import Children, _spares
from tests.support.rig import are_gone, wait_until


@pytest.fixture
def children():
    """Without the spares of other tests, whose libraries are loaded and worth keeping."""
    others = _spares.copy()
    _spares.clear()
    with contextlib.closing(Children(lambda child: None)) as lender:
        yield lender
    _spares[:] = others


def call(children, function, *arguments, **options):
    with children.borrow() as child:
        return child.call(function, *arguments, **options)


def test_a_child_is_replaced_after_a_crash_a_hang_or_a_leak_and_not_after_a_plain_error(children):
    leak = f"import os; os.open({__file__!r}, os.O_RDONLY); 1 / 0"
    for mishap, error, words, is_replaced in [
        ("1 / 0", DataError, "ZeroDivisionError", False),
        (leak, DataError, "ZeroDivisionError", True),
        ("import os; os.kill(os.getpid(), 9)", ChildProcessError, "crashed", True),
        ("import ctypes; ctypes.PyDLL(None).sleep(1000)", DataError, "hung", True),
    ]:
        before = psutil.Process(call(children, "os:getpid"))
        with pytest.raises(error, match=words):
            call(children, "builtins:exec", mishap, timeout=0.1 if words == "hung" else None)
        assert (call(children, "os:getpid") != before.pid) == is_replaced == are_gone([before])


_COMPILE_SLOWLY = """
import time, numba, numba.extending
def slow(): pass
numba.extending.overload(slow)(lambda: time.sleep(1.5) or (lambda: 1))
numba.njit(lambda: slow())()
"""


def test_compiling_counts_against_no_deadline_and_a_hang_after_it_does(children):
    with children.borrow() as child:
        child.call("stream.parallel.in_child:stop_the_clock_while_compiling")
        child.call("builtins:exec", "import numba; numba.njit(lambda: 1)()")
        child.call("builtins:exec", _COMPILE_SLOWLY, {}, timeout=1)
        with pytest.raises(DataError, match="hung"):
            child.call("time:sleep", 1000, timeout=0.1)


def test_a_child_ignores_stop_signals_and_one_that_died_while_idle_costs_no_task(children):
    child = psutil.Process(call(children, "os:getpid"))
    child.send_signal(signal.SIGINT)
    child.terminate()
    assert call(children, "os:getpid") == child.pid
    child.kill()
    wait_until(lambda: not child.is_running())
    assert call(children, "os:getpid") != child.pid


def test_a_child_keeps_what_it_holds_however_large(children):
    with children.borrow() as child:
        before = child.call("os:getpid")
        child.call("builtins:exec", "import sys, time; sys.held = b'x' * 350_000_000; time.sleep(1.1)")
        assert child.call("os:getpid") == before


def test_the_next_run_takes_over_a_child_with_the_present_environment_and_folder(children, tmp_path, monkeypatch):
    before = call(children, "os:getpid")
    children.close()
    monkeypatch.setenv("CHANGED", "since")
    monkeypatch.chdir(tmp_path)
    later = Children(lambda child: None)
    assert call(later, "os:getpid") == before
    assert call(later, "os:getenv", "CHANGED") == "since"
    assert call(later, "os:getcwd") == os.path.realpath(tmp_path)


def test_a_child_starts_although_the_present_folder_is_deleted(children, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert call(children, "os:getcwd") == "/"


def test_a_forked_daemon_process_gets_children_of_its_own_and_can_exit(children):
    def run():
        with contextlib.closing(Children(lambda child: None)) as its_own:
            assert call(its_own, "os:getppid") == os.getpid()

    call(children, "os:getpid")
    children.close()
    process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0
