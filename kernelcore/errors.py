"""The two ways in which a request can be wrong. Each message is one line that names the cause and the cure."""


class DataError(ValueError):
    """The data cannot be used as they are."""


class UsageError(ValueError):
    """The settings are invalid or contradict each other."""
