"""What a window needs of a thinned granule, and how that is kept between runs.

Windows do not read the published granules, which may be in any format and may have been taken away by their user.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream.windows.coverage import Coverage
from thinning.observations import DIMENSION


class Piece(NamedTuple):
    """The kept rows of a granule or a chunk, and what all its rows covered."""

    rows: xr.Dataset
    coverage: Coverage

    @classmethod
    def of(cls, observations: xr.Dataset, kept: xr.Dataset) -> Self:
        """The piece of a thinning, from what went into `thinning.thin` and what came out."""
        settings = json.loads(kept.attrs["thinning_settings"])
        grid_step = float(kept.attrs.get("grid_step_km", np.nan))
        coverage = Coverage.of(observations, grid_step, settings["layer_hpa"], settings["layer_percent"])
        model = [name for name, column in kept.variables.items() if column.dims != (DIMENSION,)]
        return cls(kept.drop_vars(model), coverage)

    def save(self, path: Path) -> None:
        """Write the piece as NumPy arrays, with the attributes as JSON."""
        columns = self.rows.variables
        header = {
            "attributes": self.rows.attrs,
            "columns": {name: column.attrs for name, column in columns.items()},
            "coordinates": list(self.rows.coords),
        }
        arrays: list[Any] = [
            column.values.astype(str) if column.dtype == object else column.values for column in columns.values()
        ]
        with path.open("wb") as file:
            np.savez(file, *arrays, header=json.dumps(header, default=_to_json).encode(), **self.coverage._asdict())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote. A `DataError` says that the file is gone or damaged."""
        try:
            return cls._read(path)
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            raise DataError(f"{path} is missing or damaged") from None

    @classmethod
    def _read(cls, path: Path) -> Self:
        with path.open("rb") as opened, np.load(opened, allow_pickle=False) as file:
            header = json.loads(file["header"].item(), object_hook=_from_json)
            columns = {
                name: (DIMENSION, file[f"arr_{number}"], attributes)
                for number, (name, attributes) in enumerate(header["columns"].items())
            }
            coverage = Coverage(**{name: file[name][()] for name in Coverage._fields if name in file})
        return cls(xr.Dataset(columns, attrs=header["attributes"]).set_coords(header["coordinates"]), coverage)


def _to_json(value: np.ndarray | np.generic) -> dict[str, Any]:
    """With its type, since CF wants an attribute such as `flag_masks` in the type of its variable."""
    return {"numpy type": value.dtype.str, "value": value.tolist()}


def _from_json(table: dict[str, Any]) -> Any:
    return np.array(table["value"], table["numpy type"])[()] if "numpy type" in table else table
