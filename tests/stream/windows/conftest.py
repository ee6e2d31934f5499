from tests.stream.runs.conftest import feed, granules, in_process, output

__all__ = ["feed", "granules", "in_process", "output"]
