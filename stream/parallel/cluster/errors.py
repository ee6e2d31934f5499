"""The error of a cluster, apart from the connection so that a run on one machine need not import `distributed`."""


class ClusterError(OSError):
    """The cluster cannot do any work, through no fault of the data."""
