"""The [products.NAME] tables, and the rule that one general error serves one unit."""

from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import Field

from kernelcore.errors import UsageError
from thinning.settings import Table

if TYPE_CHECKING:
    import xarray as xr

    from stream.settings.run import Settings


class ProductTables(Table):
    """The keys of [thinning], [input] and [output] that differ for one product.

    >>> ProductTables(thinning={"resolution": 25}).thinning
    {'resolution': 25}
    """

    thinning: dict[str, Any] = Field(default_factory=dict)
    input: dict[str, Any] = Field(default_factory=dict)
    output: dict[str, Any] = Field(default_factory=dict)


class ErrorUse(NamedTuple):
    """A product that took its observation error from the general [input] table, and the units of its variables."""

    product: str
    units: str


def general_error_use(settings: "Settings", observations: "xr.Dataset") -> ErrorUse | None:
    """What a number in the general `error` was applied to, or None if it did not reach these observations."""
    from thinning.observations import value_names

    product = str(observations.attrs.get("product", "generic"))
    is_a_number = any(isinstance(error, float) for error in settings.input.error)
    if not is_a_number or "error" in settings.products.get(product.lower(), ProductTables()).input:
        return None
    units = (str(observations.variables[name].attrs.get("units", "")) for name in value_names(observations))
    stated = ", ".join(dict.fromkeys(filter(None, units)))
    return ErrorUse(product, stated) if stated else None


def refuse_other_units(first: ErrorUse | None, later: ErrorUse | None) -> None:
    """Refuse to let one general error stand for, say, both metres a second and kelvins."""
    from stream.formats.units import same_units

    if first and later and not same_units(first.units, later.units):
        tables = " or ".join(dict.fromkeys(f"[products.{use.product}.input]" for use in (first, later)))
        raise UsageError(
            f"one general error (--error) cannot serve both {first.product} in {first.units} and {later.product} in "
            f"{later.units}; set error in {tables} instead"
        )
