"""The [feed] table."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from stream.settings.durations import Seconds
from stream.settings.paths import PathText
from stream.settings.profile import Names
from thinning.settings import Table


def _topic(text: str) -> str:
    if not (text and text.isprintable() and re.fullmatch(r"((\+|[^+#/]*)/)*(\+|#|[^+#/]*)", text)):
        raise ValueError("should be an MQTT topic, in which + is a whole level and # is the last")
    return text


_Topics = Annotated[
    tuple[Annotated[str, AfterValidator(_topic)], ...],
    BeforeValidator(lambda topics: [topics] if isinstance(topics, str) else topics),
]


class FeedSettings(Table):
    """How `replay` and `watch` take in granules. Only `chunk` changes a result.

    Examples
    --------
    >>> FeedSettings(chunk="3min", include=["*.nc.gz"]).chunk
    180.0
    """

    chunk: Seconds | None = Field(default=None, ge=1, multiple_of=1)
    include: tuple[str, ...] = ()  # patterns for the names of the files in a folder; by default all but side files
    exclude: tuple[str, ...] = ()
    state_dir: PathText | None = None
    attempts: int = Field(default=3, ge=1, le=100)
    timeout: Seconds = Field(default=600.0, gt=0)  # for each of the two stages of one granule

    speed: float | None = Field(default=None, gt=0)  # replay only, and the rest watch only
    topics: _Topics = ()  # to ask of a WIS2 broker
    trusted_hosts: Names = ()  # to which a WIS2 link may lead although they are inside the user's network
    settle: Seconds = Field(default=5.0, ge=0)
    poll: Seconds | None = Field(default=None, ge=0.01)  # by default 0.5 s for a folder and 10 s for a URL
    retry_delay: Seconds = Field(default=30.0, ge=0)
    forecast_wait: Seconds = Field(default=1800.0, ge=0)  # for a late forecast; then a granule is thinned without it
    retain: Seconds | None = Field(default=None, gt=0)
    metrics_port: int | None = Field(default=None, ge=0, le=65_535)
    metrics_host: str = "127.0.0.1"
