"""The [feed] table."""

from thinning.settings import Table


class FeedSettings(Table):
    pass
