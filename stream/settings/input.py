"""The [input] table."""

from thinning.settings import Table


class InputSettings(Table):
    pass
