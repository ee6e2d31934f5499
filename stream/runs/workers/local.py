"""Doing the tasks of a run in children on this machine, with the two stages of different granules overlapping."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Any

from stream.formats.publish import sync
from stream.formats.urls import is_url
from stream.ledger.tasks import Assembled, GranuleTask, OutputError, Thinned, WindowTask
from stream.parallel.children import Child, Children, HungError
from stream.settings import Settings
from thinning.settings import Settings as ThinningSettings

log = logging.getLogger(__name__)

WORK = "stream.runs.work"  # only the children import it, and with it the numerical libraries
_compiling = threading.Lock()


class LocalWorkers:
    """No more granules are in stage two than there are cores, and meanwhile another can be in stage one."""

    def __init__(self, children: Children, cores: int) -> None:
        self._children = children
        self._cores = cores
        self.capacity = cores + 1
        self._fitting = threading.Semaphore(cores)
        # Local files keep a child busy, so a child more than there are cores would only cost its imports.
        self._reading_locally = threading.Semaphore(max(cores, 2))

    def run(self, task: GranuleTask | WindowTask) -> Any:
        is_download = isinstance(task, GranuleTask) and is_url(task.source.path)
        with contextlib.nullcontext() if is_download else self._reading_locally:
            result = perform(task.sharing(self._cores, "local"), self._children, self._fit_in_turn)
        return on_disk(result)

    def expect(self, backlog: int) -> None:
        pass

    def hurry(self) -> None:
        pass

    def _fit_in_turn(self, child: Child, timeout: float) -> Any:
        with self._fitting:
            return fit_in_child(child, timeout)


def fit_in_child(child: Child, timeout: float) -> Any:
    """Have a child fit and write the granule that it has planned."""
    return child.call(f"{WORK}:stage_two", timeout=timeout)


def perform(
    task: GranuleTask | WindowTask, children: Children, stage_two: Callable[[Child, float], Any] = fit_in_child
) -> Any:
    """Take a task through a child. Each stage has the deadline `feed.timeout`."""
    timeout = task.settings.feed.timeout
    with children.borrow() as child:
        if isinstance(task, WindowTask):
            return child.call("stream.runs.results:write_window", task, timeout=timeout)
        try:
            known = child.call(f"{WORK}:stage_one", task, timeout=timeout)
        except (ChildProcessError, HungError) as error:
            if task.forecast_fault or not (task.live and task.settings.forecast_places()):
                raise
            fault = f"when it was read with the forecast: {error}"
        else:
            return known or stage_two(child, timeout)
    # The fault is the granule's own only if it does the same without the forecast.
    return perform(task._replace(forecast_fault=fault), children, stage_two)


def on_disk(result: Thinned | Assembled) -> Thinned | Assembled:
    """Wait until a result's files would outlast a power cut. The child that wrote them goes on meanwhile."""
    try:
        for path in result.temporaries:
            with contextlib.suppress(FileNotFoundError):  # the ledger will find it lost, and have it made again
                sync(path)
    except OSError as error:
        for path in result.temporaries:
            with contextlib.suppress(OSError):
                path.unlink()
        raise OutputError(error.errno, error.strerror, str(path.parent)) from None
    return result


def thinnings(settings: Settings) -> tuple[ThinningSettings, ...]:
    """Every way in which a run may thin, since a product can have a method of its own."""
    return tuple(dict.fromkeys(each.thinning for each in settings.of_each_product()))


def warm_children(ways: tuple[ThinningSettings, ...], *, rare_paths: bool = True) -> Children:
    """Children that load the solvers before their first task. If these are not compiled, only one child does that.

    Without `rare_paths`, they leave the code that few granules need until one does.
    """

    def load_solvers(child: Child, rare_paths: bool) -> None:
        for way in ways:
            child.call(f"{WORK}:warm_up", way, rare_paths)

    def warm_up(child: Child) -> None:
        child.call("stream.parallel.in_child:stop_the_clock_while_compiling")  # some data need more than is loaded
        if not child.call("thinning:is_compiled"):
            with _compiling:
                if not child.call("thinning:is_compiled"):
                    log.warning("compiling the solvers, which is done once")
                    load_solvers(child, rare_paths=True)
        load_solvers(child, rare_paths)

    return Children(warm_up)
