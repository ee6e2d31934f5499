"""The number of points that the settings ask for, whatever the method."""

from thinning.settings import DEFAULT_KEEP, Settings
from thinning.tessellation.scale import Scale


def asked_count(settings: Settings, scale: Scale, points: int) -> int:
    """How many of so many points `keep` or `resolution` asks for."""
    keep = scale.keep(settings.resolution) if settings.resolution else settings.keep or DEFAULT_KEEP
    return max(1, round(keep * points))


def misses_count(kept: int, asked: int) -> bool:
    """Whether the promise is broken that a count is met within 2% or one row."""
    return abs(kept - asked) > max(1, 0.02 * asked)
