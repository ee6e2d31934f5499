"""Keeping a scheduler's memory flat. Dask records every submission and every burst of tasks in a span, for ever."""

import contextlib
from typing import Any

import dask

_SPAN = "tsvr"


def in_our_span() -> contextlib.AbstractContextManager:
    """One span for all runs. Dask would start one after each pause, and each worker keeps figures for each span."""
    return dask.annotate(span={"name": (_SPAN,), "ids": (_SPAN,)})


def forget(dask_scheduler: Any) -> None:
    """Runs on the scheduler, and leaves other users' spans alone."""
    if span := dask_scheduler.extensions["spans"].spans.get(_SPAN):
        latest = max(span.groups, key=lambda group: group.stop)  # a span needs one
        span.groups = {group for group in span.groups if group is latest or not group.done}
        span.metadata["collections"].clear()
