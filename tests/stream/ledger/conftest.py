import pytest

import stream
from tests.stream.runs.conftest import configured, feed, granules, in_process, output

__all__ = ["feed", "granules", "in_process", "output"]

# Every row is kept as it is, so that what is published can be told from what came in.
EVERY_ROW = {"output_format": "csv", "thinning_method": "random", "thinning_keep": 1.0, "windows_length": "6h"}


@pytest.fixture
def replay(feed, output, in_process):
    """Replay the feed into the output, as tables with windows."""
    return lambda inputs=feed, **keys: stream.replay(inputs, output, configured(**EVERY_ROW | keys))
