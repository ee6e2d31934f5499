"""Telling by their names which files and folders of a feed hold granules."""

import fnmatch
import re
from collections.abc import Iterable

from stream.settings.feed import FeedSettings

# The names under which senders build a file before they rename it.
_UNFINISHED = (".*", "*.tmp", "*.part")
# A state folder may lie inside a feed, and each attempt at its ledger would change the ledger.
_LEDGERS = ("ledger-*.sqlite", "ledger-*.sqlite-journal")
_CHECKSUMS = ("*.md5", "*.sha1", "*.sha256", "*.sha512", "*.crc")
_DESCRIPTIONS = ("readme*", "*.xml", "*.json", "*.toml", "*.md", "*.html", "*.log", "*.met", "*.png", "*.jpg", "*.pdf")
_PARQUET_MARKS = ("_SUCCESS", "_metadata", "_common_metadata")
_SIDE_FILES = (*_CHECKSUMS, *_DESCRIPTIONS, *_PARQUET_MARKS)


class Names:
    """Passes over unfinished files and side files, and follows `include` and `exclude`."""

    def __init__(self, settings: FeedSettings) -> None:
        self._included = _matcher(settings.include or ("*",))
        unwanted = settings.exclude if settings.include else (*settings.exclude, *_SIDE_FILES)
        self._excluded = _matcher((*_UNFINISHED, *_LEDGERS, *unwanted))

    def wants(self, path: str) -> bool:
        """Whether a granule is taken, by its path within the folder that the user named."""
        *folders, name = path.strip("/").split("/")
        is_wanted = name and self._included.match(name) and not self._excluded.match(name)
        return bool(is_wanted) and all(map(is_entered, folders))


def is_entered(folder: str) -> bool:
    """False for the name of a folder in which senders build their files."""
    return not folder.startswith(".") and folder not in ("tmp", "lost+found")


def fixed_folder(pattern: str) -> str:
    """The folders of a glob that come before its first wildcard."""
    return re.split(r"[*?[]", pattern)[0].rpartition("/")[0]


def _matcher(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
