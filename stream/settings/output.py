"""The [output] table."""

from thinning.settings import Table


class OutputSettings(Table):
    pass
