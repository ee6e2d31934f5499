"""The ledger's account of departures: observations less their background, before and after thinning."""

from collections.abc import Iterable
from typing import Any

from stream.ledger.ledger import Ledger
from stream.ledger.tasks import DepartureSums

_EXPIRED = ""  # in place of a stem, for the sums over the granules that retention has deleted


def enter_departures(ledger: Ledger, stem: str, product: str, departures: Iterable[DepartureSums]) -> None:
    """Within a transaction: add to the sums of a granule."""
    statement = (
        "INSERT INTO departures VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
        " ON CONFLICT DO UPDATE SET size = size + ?6, total = total + ?7, squares = squares + ?8"
    )
    for sums in departures:
        ledger.rows(statement, stem, product, *sums)


def remove_departures(ledger: Ledger, stem: str) -> None:
    """Within a transaction: a granule no longer counts, since it is replaced or withdrawn."""
    ledger.rows("DELETE FROM departures WHERE stem = ?", stem)


def expire_departures(ledger: Ledger, stem: str) -> None:
    """Within a transaction: keep a granule's departures only as a part of its product's."""
    for _, product, *sums in ledger.rows("SELECT * FROM departures WHERE stem = ?", stem):
        enter_departures(ledger, _EXPIRED, product, [DepartureSums(*sums)])
    remove_departures(ledger, stem)


def departures_of(ledger: Ledger, product: str) -> dict[str, dict[str, Any]]:
    """For each variable of a product, its units and the count, mean and RMS at each stage, over all its granules."""
    query = (
        "SELECT variable, units, stage, sum(size), sum(total), sum(squares) FROM departures WHERE product = ?"
        " GROUP BY variable, units, stage ORDER BY variable, units, stage"
    )
    figures: dict[str, dict[str, Any]] = {}
    for sums in map(DepartureSums._make, ledger.rows(query, product)):
        has_other_units = sums.variable in figures and figures[sums.variable]["units"] != sums.units
        name = f"{sums.variable} ({sums.units})" if has_other_units else sums.variable
        figures.setdefault(name, {"units": sums.units})[sums.stage] = {
            "count": sums.size,
            "mean": sums.mean,
            "rms": sums.rms,
        }
    return figures
