"""The [output] table."""

from typing import Annotated, Literal

from pydantic import Field

from thinning.settings import Table

Format = Literal["cf", "ioda", "csv"]
ColumnName = Annotated[str, Field(pattern=r"^([A-Za-z]\w*/)?[A-Za-z]\w*$")]


class OutputSettings(Table):
    """How to write. Column names may begin with an IODA group, as in `ObsType/windEastward`."""

    format: Format | None = None  # by default csv for a name ending in .csv, otherwise cf
    all_rows: bool = False
    constants: dict[ColumnName, Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | str] = Field(
        default_factory=dict
    )
    ioda_names: dict[str, ColumnName] = Field(default_factory=dict)
    sst_units: Literal["K", "C"] = "K"  # in IODA files

    @property
    def suffix(self) -> str:
        return ".csv" if self.format == "csv" else ".nc"
