import contextlib
import multiprocessing
import os
import signal

import psutil
import pytest

import stream
from kernelcore.errors import DataError
from stream.parallel.children import Children
from stream.parallel.template import borrow_template
from tests.support.rig import are_gone, wait_until, write_granules


@pytest.fixture
def children():
    with contextlib.closing(Children(lambda template: None)) as lender:
        yield lender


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
        assert (call(children, "os:getpid") != before.pid) == is_replaced
        assert not is_replaced or wait_until(lambda: are_gone([before]), 20)  # noqa: B023


_COMPILE_SLOWLY = """
import time, numba, numba.extending
def slow(): pass
numba.extending.overload(slow)(lambda: time.sleep(1.5) or (lambda: 1))
numba.njit(lambda: slow())()
"""


def test_compiling_counts_against_no_deadline_and_a_hang_after_it_does(children):
    with children.borrow() as child:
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


def test_a_child_that_is_stopped_counts_as_hung_and_leaves_no_process_and_no_folder(children):
    child = psutil.Process(call(children, "os:getpid"))
    scratch = call(children, "tempfile:gettempdir")
    child.suspend()
    with pytest.raises(DataError, match="hung"):
        call(children, "os:getpid", timeout=0.1)
    wait_until(lambda: not child.is_running(), 20)  # which a zombie still is
    assert not os.path.exists(scratch)  # noqa: PTH110


def test_children_inherit_what_the_template_has_loaded_and_nothing_from_each_other():
    def warm_up(template):
        template.call("builtins:exec", "import tabnanny")

    with contextlib.closing(Children(warm_up)) as children, children.borrow() as first:
        first.call("builtins:exec", "import pyclbr")
        loaded = call(children, "builtins:eval", "list(__import__('sys').modules)")
    assert "tabnanny" in loaded
    assert "pyclbr" not in loaded


def test_the_death_of_the_template_costs_no_task(children):
    with children.borrow() as child:
        template = psutil.Process(child.call("os:getppid"))
        template.kill()
        assert call(children, "os:getppid") != template.pid
        assert child.call("math:sqrt", 4) == 2


def test_the_next_run_takes_over_the_template_with_the_present_environment_and_folder(children, tmp_path, monkeypatch):
    child = psutil.Process(call(children, "os:getpid"))
    template = child.ppid()
    children.close()
    wait_until(lambda: are_gone([child]), 20)
    monkeypatch.setenv("CHANGED", "since")
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(Children(lambda template: None)) as later:
        assert call(later, "os:getppid") == template
        assert call(later, "os:getenv", "CHANGED") == "since"
        assert call(later, "os:getcwd") == os.path.realpath(tmp_path)


def test_the_template_has_no_thread_and_no_open_file_when_it_has_served_a_run(tmp_path):
    stream.replay(write_granules(tmp_path / "archive", 1), tmp_path / "output")
    with borrow_template() as template:
        assert template.call("threading:active_count") == 1
        assert all(file.fd <= 2 for file in psutil.Process(template.call("os:getpid")).open_files())


def test_a_child_starts_although_the_present_folder_is_deleted(children, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert call(children, "os:getcwd") == "/"


def test_a_forked_daemon_process_gets_children_of_its_own_and_can_exit(children):
    def run():
        with contextlib.closing(Children(lambda template: None)) as its_own:
            assert psutil.Process(call(its_own, "os:getppid")).ppid() == os.getpid()

    call(children, "os:getpid")
    children.close()
    process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0
