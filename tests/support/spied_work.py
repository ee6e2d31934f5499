"""`stream.runs.work`, with stages that leave marks in the folder $MARKS, and a stage two that waits for $AWAITED."""

import os
from pathlib import Path

from dask.callbacks import Callback

from stream.runs import work
from tests.support.rig import wait_until


def warm_up(settings, rare_paths):
    work.warm_up(settings, rare_paths)
    _mark(f"ready-for-{settings.method}")


def stage_one(task):
    result = work.stage_one(task)
    _mark("planned")
    return result


def stage_two():
    _mark("fitting")
    wait_until(lambda: _count(os.environ["AWAITED"]) >= 2, 60)
    _mark(f"at-once-{_count('fitting') - _count('written')}")
    with Callback(posttask=lambda *_: _mark("dask")):
        result = work.stage_two()
    _mark("written")
    return result


def _mark(kind):
    Path(os.environ["MARKS"], f"{kind}.{os.urandom(8).hex()}").touch()


def _count(kind):
    return len(list(Path(os.environ["MARKS"]).glob(f"{kind}.*")))
