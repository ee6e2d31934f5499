"""What the ledger of an output folder says, whether or not a run is going on."""

import contextlib
import json
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError
from stream.ledger import folder
from stream.ledger.ledger import Ledger
from stream.windows.calendar import time_text

_LISTED_FAILURES = 100


def status(output: str | Path) -> dict[str, Any]:
    """Counts of granules, observations and windows, the latest failures, and the settings. It can be dumped as JSON."""
    root = Path(output)
    if not root.is_dir() or (record := folder.read_record(root)) is None:
        raise DataError(f"{root} is not the output folder of a replay or a watch")
    with contextlib.closing(Ledger(root, root / record["ledger"])) as ledger, ledger.transaction():
        sources = dict(ledger.rows("SELECT state, count(*) FROM sources GROUP BY state"))
        ((granules, read, kept, reissued, late, last),) = ledger.rows(
            "SELECT count(*), total(read), total(kept), total(reissues > 0), total(late), max(at) FROM granules"
        )
        ((published, pending, behind, latest),) = ledger.rows(
            "SELECT count(file), total(state = 'stale'), total(state = 'late'),"
            " max(CASE WHEN file NOT NULL THEN end END) FROM windows"
        )
        failures = ledger.rows(
            "SELECT path, reason, attempts, at FROM sources WHERE state = 'failed' ORDER BY at DESC LIMIT ?",
            _LISTED_FAILURES,
        )
    return {
        "running": folder.is_in_use(root),
        "granules": {
            "thinned": granules,
            "reissued": int(reissued),
            "late": int(late),
            **{state: sources.get(state, 0) for state in ("duplicate", "failed", "announced")},
        },
        "last_published": last and time_text(last),
        "observations": {"read": int(read), "kept": int(kept)},
        "windows": {"published": published, "pending": int(pending), "missing_late_data": int(behind)},
        "last_window_end": latest and time_text(latest),
        "failures": [
            {"source": path, "reason": reason, "attempts": attempts, "at": time_text(at)}
            for path, reason, attempts, at in failures
        ],
        "settings": {key: json.loads(text, parse_constant=str) for key, text in record["settings"].items()},
    }
