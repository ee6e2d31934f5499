"""What a window needs of a thinned granule, and how that is kept between runs.

Windows do not read the published granules, which may be in any format and may have been taken away by their user.
"""

import collections
import json
import zipfile
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream.originals import Original, Originals
from stream.windows.calendar import Calendar
from stream.windows.coverage import Coverage
from stream.windows.departures import InputDepartures
from thinning.observations import DIMENSION, POOL_WIDTH


class Piece(NamedTuple):
    """The kept rows of a granule or a chunk, and what all its rows covered."""

    rows: xr.Dataset
    coverage: Coverage
    others: tuple["Piece", ...] = ()  # of the granule's other kinds of observation, if it has several
    originals: Originals = {}  # noqa: RUF012 - never changed
    departures: InputDepartures | None = None  # None in a piece of format 1 or 2

    @classmethod
    def of(cls, observations: xr.Dataset, kept: xr.Dataset, calendar: Calendar | None = None) -> Self:
        """The piece of a thinning, from what went into `thinning.thin` and what came out.

        It has the input's departures only if the `calendar` of its windows is given.
        """
        settings = json.loads(kept.attrs["thinning_settings"])
        grid_step = float(kept.attrs.get("grid_step_km", np.nan))
        grid_step = max(grid_step, observations.attrs.get(POOL_WIDTH, 0))
        coverage = Coverage.of(observations, grid_step, settings["layer_hpa"], settings["layer_percent"])
        model = [name for name, column in kept.variables.items() if column.dims != (DIMENSION,)]
        return cls(kept.drop_vars(model), coverage, departures=calendar and InputDepartures.of(observations, calendar))

    def save(self, path: Path) -> None:
        """Write the piece as NumPy arrays, with the attributes as JSON."""
        arrays = self._arrays("")
        for number, other in enumerate(self.others):
            arrays |= other._arrays(f"other{number}.")
        for key, original in self.originals.items():
            stored = original._asdict() | {"content": np.frombuffer(original.content, np.uint8)}
            arrays |= {f"original{key}.{name}": array for name, array in stored.items()}
        with path.open("wb") as file:
            np.savez(file, **arrays)

    def _arrays(self, prefix: str) -> dict[str, Any]:
        columns = self.rows.variables
        # One table for each type, since a spectrum has tens of thousands of columns and each array is a file to open.
        tables: dict[str, dict[Hashable, np.ndarray]] = collections.defaultdict(dict)
        for name, column in columns.items():
            values = column.values.astype(str) if column.dtype == object else column.values
            tables[values.dtype.str][name] = values
        header = {
            "tables": [list(table) for table in tables.values()],
            "attributes": self.rows.attrs,
            "columns": {name: column.attrs for name, column in columns.items()},
            "coordinates": list(self.rows.coords),
            "others": len(self.others),
            "originals": list(self.originals),
        }
        arrays = {f"arr_{number}": np.array(list(table.values())) for number, table in enumerate(tables.values())}
        named = arrays | {"header": json.dumps(header, default=_to_json).encode()} | self.coverage._asdict()
        if self.departures:
            named |= self.departures._asdict()
        return {prefix + name: array for name, array in named.items()}

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote. A `DataError` says that the file is gone or damaged."""
        try:
            with path.open("rb") as opened, np.load(opened, allow_pickle=False) as file:
                return cls._read(file, "")
        except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            raise DataError(f"{path} is missing or damaged") from None

    @classmethod
    def _read(cls, file: Mapping[str, np.ndarray], prefix: str) -> Self:
        header = json.loads(file[f"{prefix}header"].item(), object_hook=_from_json)
        stored: dict[str, np.ndarray] = {}
        # Pieces of formats 1 and 2 have an array for each column.
        for number, names in enumerate(header.get("tables") or ([name] for name in header["columns"])):
            stored.update(zip(names, np.atleast_2d(file[f"{prefix}arr_{number}"]), strict=True))
        columns = {name: ((DIMENSION,), stored[name], attributes) for name, attributes in header["columns"].items()}
        rows = xr.Dataset(columns, attrs=header["attributes"]).set_coords(header["coordinates"])
        covered: dict[str, Any] = {name: file[prefix + name][()] for name in Coverage._fields if prefix + name in file}
        others = tuple(cls._read(file, f"other{number}.") for number in range(header.get("others", 0)))
        originals = {}
        for key in header.get("originals", ()):
            content, passing, times = (file[f"original{key}.{name}"] for name in Original._fields)
            originals[key] = Original(content.tobytes(), passing, times)
        sums = [file[prefix + name] for name in InputDepartures._fields if prefix + name in file]
        return cls(rows, Coverage(**covered), others, originals, InputDepartures(*sums) if sums else None)


def _to_json(value: np.ndarray | np.generic) -> dict[str, Any]:
    """With its type, since CF wants an attribute such as `flag_masks` in the type of its variable."""
    return {"numpy type": value.dtype.str, "value": value.tolist()}


def _from_json(table: dict[str, Any]) -> Any:
    return np.array(table["value"], table["numpy type"])[()] if "numpy type" in table else table
