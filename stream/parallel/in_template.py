"""What runs inside the template: it answers calls, forks the children, and clears up after them."""

import contextlib
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import sys
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle
from typing import NoReturn

from stream.parallel import in_child

_connections: list[Connection] = []  # the calls and the lifeline
_scratch_folders: dict[BaseProcess, str] = {}  # of the children


def main() -> None:
    """The arguments are the descriptors of the two connections, and modules to import before the first call."""
    # Loading makes about half a million objects and no garbage, so collecting meanwhile would only slow it by a tenth.
    gc.set_threshold(1_000_000)
    _connections.extend(Connection(int(descriptor)) for descriptor in sys.argv[1:3])
    calls, lifeline = _connections
    signal.signal(signal.SIGCHLD, _clear_up)
    signal.signal(signal.SIGIO, _end)
    in_child.end_with_caller(lifeline)
    for module in sys.argv[3:]:
        with contextlib.suppress(Exception):  # the call that needs the module reports the error
            importlib.import_module(module)
    in_child.serve(calls)
    _end()


def adopt(environment: dict[str, str], folder: str) -> None:
    """Take on the caller's environment and present folder."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)


def fork(scratch: str) -> int | None:
    """Start a child, whose two connections follow this call, and give its process number."""
    with Connection(recv_handle(_connections[0])) as calls, Connection(recv_handle(_connections[0])) as lifeline:
        child = multiprocessing.get_context("fork").Process(target=_become_child, args=(calls, lifeline, scratch))
        gc.freeze()  # a child's collector would copy each page of the libraries that it looked at
        child.start()
    _scratch_folders[child] = scratch
    return child.pid


def _become_child(calls: Connection, lifeline: Connection, scratch: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for connection in _connections:
        connection.close()
    in_child.main(calls, lifeline, scratch)


def _clear_up(*_: object) -> None:
    """Remove the scratch folders of the children that have ended, which is thus done even after a caller's kill -9."""
    for child, scratch in list(_scratch_folders.items()):
        if not child.is_alive():
            shutil.rmtree(scratch, ignore_errors=True)
            _scratch_folders.pop(child, None)


def _end(*_: object) -> NoReturn:
    for number in (signal.SIGCHLD, signal.SIGIO):
        signal.signal(number, lambda *_: None)
    for child in _scratch_folders:
        child.kill()
    for child, scratch in _scratch_folders.items():
        child.join()
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # taking the libraries apart is slow
