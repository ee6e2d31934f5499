"""Keeping a scheduler's memory flat. Dask records every submission and every burst of tasks in a span, for ever.

It also keeps its last thousand messages to each worker, with up to a megabyte of a task's arguments in each. Dask has
no public way to reuse a span, or to clear either record. The tests of a scheduler's history fail if these ways change.
"""

import contextlib
from typing import Any

import dask

_SPAN = "tsvr"


def in_our_span() -> contextlib.AbstractContextManager:
    """Put tasks into one span for all runs. Dask would start one after each pause, and workers remember each."""
    return dask.annotate(span={"name": (_SPAN,), "ids": (_SPAN,)})


def forget(dask_scheduler: Any) -> None:
    """Clear the history of our span and the copies of messages, on the scheduler. Others' spans are left alone."""
    for stream in dask_scheduler.stream_comms.values():
        stream.recent_message_log.clear()
    if span := dask_scheduler.extensions["spans"].spans.get(_SPAN):
        latest = max(span.groups, key=lambda group: group.stop)  # a span needs one
        span.groups = {group for group in span.groups if group is latest or not group.done}
        span.metadata["collections"].clear()
