"""What the ledger of an output folder says, whether or not a run is going on."""

import collections
import contextlib
import json
import time
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError
from stream.ledger.books.departures import departures_of
from stream.ledger.ledger import Ledger
from stream.ledger.lock import is_in_use
from stream.ledger.record import Deciding, Record
from stream.ledger.upgrades import is_current, upgrade
from stream.windows.calendar import time_text

# What a row of the table `granules` adds to each count.
GRANULE_COUNTS = {
    "thinned": "1",
    "reissued": "reissues > 0",
    "late": "late",
    "without_forecast": "without_forecast",
    "background_ignored": "background_ignored",
    "read": "read",
    "kept": "kept",
}
_COUNTS_SHOWN = (
    *("thinned", "reissued", "late", "without_forecast", "background_ignored"),
    *("duplicate", "failed", "announced", "waiting"),
)
_LISTED = 100  # of each kind of trouble


def status(output: str | Path) -> dict[str, Any]:
    """Counts of granules, observations and windows, each product, the latest failures, and the settings.

    The result can be dumped as JSON. Nothing in the folder is changed.

    >>> import tempfile, stream
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stream.write(stream.simulate(duration="1min"), f"{folder}/in/granule.nc")
    ...     done = stream.replay(f"{folder}/in", f"{folder}/out")
    ...     status(f"{folder}/out")["products"]["synthetic"]["granules"]
    1
    """
    root = Path(output)
    if not root.is_dir() or (record := Record.read(root)) is None:
        raise DataError(f"{root} is not the output folder of a replay or a watch")
    with contextlib.closing(Ledger(root, root / record.ledger)) as ledger:
        if not is_current(ledger):
            upgrade(ledger.detach())
        with ledger.transaction():
            facts = _facts(ledger, record)
    return {"running": is_in_use(root), **facts}


def windows_missing_late_data(ledger: Ledger) -> int:
    """How many windows lack data that came after their cut-off, or after retention had taken their other data."""
    forgotten = ledger.value("SELECT total(count) FROM totals WHERE name = 'missing_late_data'")
    return int(forgotten + ledger.value("SELECT total(state = 'late' OR incomplete) FROM windows"))


def inputs_not_in_windows(ledger: Ledger, most: int = -1) -> list[str]:
    """In a folder with windows: the inputs that were thinned before it had any, and have not been given again."""
    has_no_piece = "EXISTS (SELECT 1 FROM parts WHERE parts.stem = granules.stem AND piece IS NULL)"
    return ledger.column(f"SELECT path FROM granules WHERE outdated AND kept AND {has_no_piece} LIMIT ?", most)


def _facts(ledger: Ledger, record: Record) -> dict[str, Any]:
    by_product = _counts_by_product(ledger)
    counts = sum(by_product.values(), collections.Counter[str]())
    counts.update(dict(ledger.rows("SELECT state, count(*) FROM sources WHERE state != 'thinned' GROUP BY state")))
    counts["waiting"] = ledger.value("SELECT count(*) FROM held")
    published = dict(ledger.rows("SELECT name, published FROM products"))
    products = sorted({*published, *record.tables} - {""})
    ((files, pending, latest_end),) = ledger.rows(
        "SELECT count(file), total(state = 'stale'), max(CASE WHEN file NOT NULL THEN end END) FROM windows"
    )
    failures = "SELECT path, reason, attempts, at FROM sources WHERE state = 'failed' ORDER BY at DESC LIMIT ?"
    losses = "SELECT file, path FROM losses CROSS JOIN granules USING (stem) ORDER BY file LIMIT ?"
    has_windows = "windows.length" in record.settings
    return {
        "granules": {name: counts[name] for name in _COUNTS_SHOWN},
        "last_published": time_text(max(published.values())) if published else None,
        "observations": {name: counts[name] for name in ("read", "kept")},
        "windows": {
            "published": files,
            "pending": int(pending),
            "missing_late_data": windows_missing_late_data(ledger),
        },
        "last_window_end": latest_end and time_text(latest_end),
        "products": {
            name: _product(by_product[name], published.get(name), departures_of(ledger, name)) for name in products
        },
        "failures": [
            {"source": path, "reason": reason, "attempts": attempts, "at": time_text(at)}
            for path, reason, attempts, at in ledger.rows(failures, _LISTED)
        ],
        "lost": [{"file": file, "source": path} for file, path in ledger.rows(losses, _LISTED)],
        "not_in_windows": inputs_not_in_windows(ledger, _LISTED) if has_windows else [],
        "settings": _values(record.settings),
        "product_settings": {name: _values(settings) for name, settings in record.products.items()},
    }


def _counts_by_product(ledger: Ledger) -> dict[str, collections.Counter[str]]:
    """Of the granules in the ledger, and of those that have expired."""
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    sums = ", ".join(f"sum({term})" for term in GRANULE_COUNTS.values())
    for product, *row in ledger.rows(f"SELECT product, {sums} FROM granules GROUP BY product"):
        counts[product].update(dict(zip(GRANULE_COUNTS, row, strict=True)))
    for product, name, count in ledger.rows("SELECT product, name, count FROM totals"):
        counts[product][name] += count
    return counts


def _product(counts: collections.Counter[str], published: float | None, departures: dict[str, Any]) -> dict[str, Any]:
    return {
        "granules": counts["thinned"],
        **{name: counts[name] for name in ("read", "kept", "without_forecast", "background_ignored")},
        "last_published": published and time_text(published),
        "idle_seconds": published and round(time.time() - published, 1),
        "departures": departures,
    }


def _values(settings: Deciding) -> dict[str, Any]:
    return {key: json.loads(text, parse_constant=str) for key, text in settings.items()}
