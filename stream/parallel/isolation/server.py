"""The process from which the children are forked.

It imports and compiles once, so a child starts in milliseconds and no deadline has to allow for that. It has one
thread and holds none of the driver's files or locks. When the driver dies, by whatever signal, it kills them all.
"""

import contextlib
import functools
import gc
import os
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from stream.parallel.isolation.child import serve


def main(control: socket.socket, parent: int) -> NoReturn:
    scratch = Path(tempfile.mkdtemp(prefix="tsvr-"))

    def end() -> NoReturn:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)
        raise SystemExit

    # A service manager signals every process, and it is for the driver to say when the work is over.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or end())
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)  # to notice while compiling, too
    try:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with Connection(descriptors[0]) as pipe, contextlib.suppress(EOFError, ConnectionError):
                environment, settings = pipe.recv()
                if not _is_warm(settings, pipe):
                    continue
                signal.signal(signal.SIGCHLD, signal.SIG_IGN)
                if not os.fork():
                    control.close()
                    _become_child(pipe, environment, scratch)
    except Exception:
        traceback.print_exc()
    end()


def _is_warm(settings: Any, pipe: Connection) -> bool:
    import thinning

    try:
        _import_libraries()
        if not _warm_up.cache_info().currsize and not thinning.is_compiled():
            pipe.send(("note", "compiling the solvers, which is done once"))
        _warm_up(settings)
    except Exception as error:
        pipe.send(("error", error))
        return False
    return True


def _import_libraries() -> None:
    """For the children to inherit. Collecting meanwhile would delay the first granule by a tenth."""
    gc.disable()
    try:
        import stream.runs.work  # noqa: F401
    finally:
        gc.enable()


@functools.cache
def _warm_up(settings: Any) -> None:
    import thinning

    thinning.warm_up(settings)
    gc.freeze()  # or the children's collector would touch, and so copy, every page


def _become_child(pipe: Connection, environment: dict[str, str], scratch: Path) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        os.environ.clear()
        os.environ.update(environment)
        tempfile.tempdir = None
        scratch.mkdir(mode=0o700, exist_ok=True)  # cleaners of /tmp remove it from under a quiet daemon
        tempfile.tempdir = tempfile.mkdtemp(dir=scratch)
        pipe.send(("result", (os.getpid(), tempfile.tempdir)))
        serve(pipe)
    except OSError as error:
        pipe.send(("error", error))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
