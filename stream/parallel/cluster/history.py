"""Keeping a scheduler's memory flat. Dask records every submission and every burst of tasks in a span, for ever.

Dask has no public way to reuse a span or to clear one. The test of a scheduler's history fails if these ways change.
"""

import contextlib
from typing import Any

import dask

_SPAN = "tsvr"


def in_our_span() -> contextlib.AbstractContextManager:
    """Put tasks into one span for all runs. Dask would start one after each pause, and workers remember each."""
    return dask.annotate(span={"name": (_SPAN,), "ids": (_SPAN,)})


def forget(dask_scheduler: Any) -> None:
    """Clear the history of our span, on the scheduler. Other users' spans are left alone."""
    if span := dask_scheduler.extensions["spans"].spans.get(_SPAN):
        latest = max(span.groups, key=lambda group: group.stop)  # a span needs one
        span.groups = {group for group in span.groups if group is latest or not group.done}
        span.metadata["collections"].clear()
