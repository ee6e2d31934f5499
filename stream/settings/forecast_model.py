"""A model's conventions: what its files mean, where they do not say so by CF's attributes."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from kernelcore.errors import UsageError
from stream.settings.formula import names_in
from stream.settings.profile import Match, Names
from stream.settings.toml import read_toml
from thinning.settings import Table


def _checked_formula(formula: str) -> str:
    names_in(formula)
    return formula


class ModelVariable(Table):
    """What a variable is. Each key that is given replaces what the file says."""

    standard_name: str | None = None  # CF's, such as latitude, time, x_wind or land_binary_mask
    units: str | None = None
    height: float | None = None  # in metres above the surface
    formula: Annotated[str, AfterValidator(_checked_formula)] | None = None  # from the variables that the file stores


class ForecastModel(Table):
    """The conventions of one model, for the netCDF files and Zarr stores that `match`.

    >>> ForecastModel(variables={"UU": {"standard_name": "x_wind", "height": 10}}).variables["UU"].height
    10.0
    """

    match: Match = Field(default_factory=Match)
    variables: dict[str, ModelVariable] = Field(default_factory=dict)
    staggered: dict[str, str] = Field(default_factory=dict)  # each dimension of cell faces, with that of the centres
    same_dimensions: dict[str, str] = Field(default_factory=dict)  # other names for horizontal dimensions
    surface_level: dict[str, Literal["first", "last"]] = Field(default_factory=dict)  # along an ocean's dimension
    run: str | None = None  # the global attribute that says when the run began
    domain: Names = ()  # the global attributes that tell one grid from another
    is_ocean: bool = False  # so the land mask applies to every field

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


def load_model(path: Path) -> ForecastModel:
    """Read a model's conventions from TOML."""
    values = read_toml(path)
    try:
        return ForecastModel.checked(values)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
