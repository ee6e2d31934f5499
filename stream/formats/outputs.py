"""The table of output formats. A format is a row here, and a module of the same name in `stream.writers`.

`tsvr --help` imports this module, so it imports no library.
"""

from typing import NamedTuple


class Format(NamedTuple):
    """An output format."""

    suffix: str  # of the files that a run names itself
    file_names: tuple[str, ...]  # patterns; a name that fits several formats implies the first of them
    library: str | None = None  # one that it needs, which the extra of the format's name installs
    system: str | None = None  # the assimilation system that reads it, and would drop a row without a time or an error
    # For a format that is a list of records: the kind of input whose own records it copies (`stream.originals`).
    # Each record describes itself, so one file can hold products with different variables.
    copies: str | None = None
    holds: str | None = None  # what to tell the user, if the file does not hold the values that the summary describes


_NETCDF = ("*.nc", "*.nc4", "*.cdf", "*.netcdf", "*.h5", "*.hdf5")
FORMATS = {
    "cf": Format(".nc", _NETCDF),
    "ioda": Format(".nc", (*_NETCDF, "*.ioda"), system="JEDI"),
    "csv": Format(".csv", ("*.csv", "*.txt")),
    "parquet": Format(".parquet", ("*.parquet", "*.parq", "*.pq"), library="pyarrow"),
    "dart": Format(".out", ("*obs_seq*", "*.dart", "*.txt"), system="DART", copies="dart"),
    "bufr": Format(
        ".bufr",
        ("*.bufr", "*.bufr_d", "*.bfr", "*.buf"),
        library="eccodes",
        copies="bufr",
        holds="measured values only: the kept subsets, with every element and channel as it was",
    ),
}
DEFAULT_FORMAT = "cf"
