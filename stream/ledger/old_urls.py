"""Taking the secrets out of a ledger of format 1 or 2, which stored URLs whole. What was done stays done."""

import json

from stream.feeds.wis2.messages import Copy
from stream.formats.secret_urls import hide, without_secrets
from stream.ledger.books.notices import NoticeBook
from stream.ledger.identity import without_gzip
from stream.ledger.ledger import Ledger, original_path
from stream.ledger.sealing import keep_address


def hide_stored_urls(ledger: Ledger) -> None:
    """Within a transaction: rewrite each URL as it is stored today. A detached ledger is only shown, and seals none."""
    _hide_paths(ledger)
    _hide_forecasts(ledger)
    if not ledger.is_detached:
        _seal_links(ledger)


def _hide_paths(ledger: Ledger) -> None:
    for path, reason in ledger.rows("SELECT path, reason FROM sources WHERE reason NOT NULL"):
        ledger.rows("UPDATE sources SET reason = ? WHERE path = ?", without_secrets(reason, path), path)
    # Aliases come last, since one that has lost a final .gz must follow the path that it stands for.
    for table in ("sources", "granules", "aliases"):
        for path in ledger.column(f"SELECT DISTINCT path FROM {table} WHERE path LIKE '%://%'"):
            if (hidden := hide(original_path(path))) != original_path(path):
                ledger.rows(f"UPDATE OR REPLACE {table} SET path = ? WHERE path = ?", hidden, path)
                ledger.rows("UPDATE OR REPLACE aliases SET path = ? WHERE path = ?", hidden, without_gzip(path))
                if table == "sources" and not ledger.is_detached:
                    keep_address(ledger, hidden)


def _hide_forecasts(ledger: Ledger) -> None:
    for stem, files in ledger.rows("SELECT stem, forecast FROM granules WHERE forecast LIKE '%://%'"):
        hidden = [(hide(path), stamp) for path, stamp in json.loads(files)]
        ledger.rows("UPDATE granules SET forecast = ? WHERE stem = ?", json.dumps(hidden), stem)


def _seal_links(ledger: Ledger) -> None:
    book = NoticeBook(ledger)
    copies = ledger.rows("SELECT name, copy, attempts, due FROM copies ORDER BY rowid")
    ledger.rows("DELETE FROM copies")
    for name, copy, attempts, due in copies:
        book.add_copy(name, Copy.model_validate_json(copy), attempts, due)
