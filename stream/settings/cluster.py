"""The [cluster] table."""

from thinning.settings import Table


class ClusterSettings(Table):
    pass
