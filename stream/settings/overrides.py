"""Laying some keys over nested tables of settings."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from kernelcore.errors import UsageError
from thinning.settings import BUDGETS, Table

_BUDGETS = (*(f"thinning.{name}" for name in BUDGETS), "thinning.svr.epsilon")
_CLUSTERS = ("cluster.workers", "cluster.scheduler", "cluster.scheduler_file", "cluster.jobs")
# The keys that a later key takes the place of, besides its own.
_DISPLACED = (
    dict.fromkeys(_BUDGETS, _BUDGETS)
    | dict.fromkeys(_CLUSTERS, _CLUSTERS)
    | {"cluster.workers": (*_CLUSTERS, "cluster.tls")}
)


def given_keys(table: Table) -> dict[str, Any]:
    """The keys that were set, as nested dictionaries that may be changed."""
    values = {key: getattr(table, key) for key in table.model_fields_set}
    return {key: given_keys(value) if isinstance(value, Table) else copy.copy(value) for key, value in values.items()}


def leaves(values: dict[str, Any], prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value of nested dictionaries, with the keys that lead to it."""
    for key, value in values.items():
        if isinstance(value, dict) and key != "product":
            yield from leaves(value, (*prefix, key))
        else:
            yield (*prefix, key), value


def override(values: dict[str, Any], overrides: Mapping[Any, Any]) -> dict[str, Any]:
    """Set keys, each a dotted name or a tuple of its parts, and remove those that they take the place of."""
    make_way(values, overrides)
    for key, value in overrides.items():
        *tables, name = _parts(key)
        table_at(values, tables)[name] = value
    return values


def _parts(key: str | tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key.split(".")) if isinstance(key, str) else key


def _replaced_by(overrides: Mapping[Any, Any]) -> Iterator[tuple[str, ...]]:
    for key in map(_parts, overrides):
        product = key[:2] if key[0] == "products" else ()
        yield key
        yield from (product + _parts(rival) for rival in _DISPLACED.get(".".join(key[len(product) :]), ()))


def make_way(values: dict[str, Any], overrides: Mapping[Any, Any]) -> None:
    """Remove the keys that the overrides take the place of."""
    for *tables, name in _replaced_by(overrides):
        table: Any = values
        for inner in tables:
            table = table.get(inner) if isinstance(table, dict) else None
        if isinstance(table, dict):
            table.pop(name, None)


def table_at(values: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """The table that some nested names lead to, made if need be."""
    for name in names:
        values = values.setdefault(name, {})
        if not isinstance(values, dict):
            raise UsageError(f"{name}: should be a table")
    return values
