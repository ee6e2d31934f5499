"""Where the batches of cells are fitted: on Dask's threaded scheduler, or on a `distributed` cluster."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream.parallel.threads import local_cores, open_threads
from stream.settings.cluster import ClusterSettings

if TYPE_CHECKING:
    from thinning.tessellation.batches import Executor


@contextlib.contextmanager
def open_executor(settings: ClusterSettings | None = None) -> Iterator["Executor"]:
    """The executor that the [cluster] table asks for, to be passed to `thinning.thin`.

    Examples
    --------
    >>> import stream, thinning
    >>> with stream.open_executor() as executor:
    ...     kept = thinning.thin(stream.simulate(duration="3min", grid_step=50), executor=executor)
    >>> kept.sizes["obs"] > 0
    True
    """
    settings = settings or ClusterSettings()
    if settings.is_distributed:
        from stream.parallel.cluster.connection import Connection

        with Connection(settings) as connection:
            connection.wait()
            yield connection
    else:
        with open_threads(local_cores(settings)) as threads:
            yield threads
