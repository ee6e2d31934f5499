"""Who does the tasks of a run: children on this machine, or a cluster."""

from stream.runs.workers.opening import Workers, open_workers

__all__ = ["Workers", "open_workers"]
