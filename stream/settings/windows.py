"""The [windows] table."""

from thinning.settings import Table


class WindowSettings(Table):
    pass
