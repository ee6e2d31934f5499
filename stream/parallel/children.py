"""Child processes, so that a file that crashes or hangs a C library costs one granule."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing import Pipe
from pathlib import Path

import psutil

from kernelcore.errors import DataError
from stream.parallel import in_child
from stream.parallel.cluster.errors import ClusterError
from stream.parallel.process import Process
from stream.parallel.template import Template, borrow_template

_SECONDS_TO_DIE = 5.0  # a process that waits for a dead network disk cannot


class Child(Process):
    """A forked copy of the template, with a scratch folder for its temporary files."""

    def __init__(self, template: Template) -> None:
        calls, their_calls = Pipe()
        lifeline, their_lifeline = Pipe()
        super().__init__(calls, lifeline)
        self._scratch = tempfile.mkdtemp(prefix="tsvr-")
        self.untimed = str(Path(self._scratch, in_child.UNTIMED))
        try:
            with their_calls, their_lifeline:
                # Unlike a bare number, this cannot come to mean another process.
                self._process = psutil.Process(template.fork(their_calls, their_lifeline, self._scratch))
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise

    def kill(self) -> None:
        """End it, whatever it is doing, without waiting for that."""
        self._is_sound = False
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()

    def close(self) -> None:
        """End it, and wait until it has let go of its files."""
        self.kill()
        self._lifeline.poll(_SECONDS_TO_DIE)
        shutil.rmtree(self._scratch, ignore_errors=True)


class Children:
    """Lends children to any number of threads. When none is idle, the template is passed to `warm_up` and forked."""

    def __init__(self, warm_up: Callable[[Template], None]) -> None:
        self._warm_up = warm_up
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._is_closed = False

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Child]:
        self._refuse_if_closed()
        child = self._take_idle() or self._new_child()
        self._busy.add(child)
        try:
            self._refuse_if_closed()  # since a new child can be long in coming
            yield child
        finally:
            self._busy.discard(child)
            if child.is_usable and not self._is_closed:
                self._idle.append(child)
            else:
                child.close()

    def close(self) -> None:
        """End the children, whatever they are doing. The template stays, for the next run of this process."""
        self._is_closed = True
        children = [*self._idle, *self._busy]
        for child in children:
            child.kill()
        for child in children:
            child.close()

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise ClusterError("the run has ended")

    def _take_idle(self) -> Child | None:
        with contextlib.suppress(IndexError):
            while not (child := self._idle.pop()).is_usable:
                child.close()
            return child
        return None

    def _new_child(self) -> Child:
        # Whatever has just killed a child may be killing the template too, so a failure is given a second try.
        with contextlib.suppress(OSError, DataError, psutil.Error):
            return self._fork()
        try:
            return self._fork()
        except (OSError, psutil.Error) as error:
            # No fault of the task, so a daemon pauses as it does for a cluster without workers.
            raise ClusterError(f"could not start a child process: {error}") from None

    def _fork(self) -> Child:
        with borrow_template() as template:
            self._warm_up(template)
            return Child(template)
