"""The [output] table."""

import importlib
from typing import Annotated, Literal

from pydantic import Field, field_validator

from stream.formats.outputs import DEFAULT_FORMAT, FORMATS, Format
from thinning.settings import Table

ColumnName = Annotated[str, Field(pattern=r"^([A-Za-z]\w*/)?[A-Za-z]\w*$")]
Constant = Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | str
DartType = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=31)]


class OutputSettings(Table):
    """How to write. Column names may begin with an IODA group, as in `ObsType/windEastward`.

    >>> OutputSettings(format="ioda", constants={"MetaData/stationElevation": 0}).suffix
    '.nc'
    """

    format: str | None = None  # by default what the file's name implies, or else cf
    all_rows: bool = False
    constants: dict[ColumnName, Constant] = Field(default_factory=dict)
    ioda_names: dict[str, ColumnName] = Field(default_factory=dict)
    dart_types: dict[str, DartType] = Field(default_factory=dict)
    dart_copies: bool = True  # keep the other copies and QC fields of an input that is a sequence, such as its priors
    sst_units: Literal["K", "C"] | None = None  # by default C in DART; in IODA K, or those of an IODA input

    @field_validator("format")
    @classmethod
    def _can_be_written(cls, name: str | None) -> str | None:
        if name is not None and name not in FORMATS:
            raise ValueError(f"{name!r} is not one of {', '.join(FORMATS)}")
        if name and (library := FORMATS[name].library):
            try:
                importlib.import_module(library)
            except ImportError:
                raise ValueError(f"writing {name} needs {library}: pip install 'tsvr[{name}]'") from None
        return name

    @property
    def traits(self) -> Format:
        """The row of the chosen format."""
        return FORMATS[self.format or DEFAULT_FORMAT]

    @property
    def suffix(self) -> str:
        return self.traits.suffix
