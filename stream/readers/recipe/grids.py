"""Which variables give the position: a latitude and a longitude, or the axes of a projected grid."""

import re

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.conventions import Conventions
from stream.readers.columns.projection import projected_positions
from stream.settings.profile import Profile


def find_position(file: Conventions, profile: Profile, beside: str | None) -> tuple[str, str]:
    """The sources of the latitude and the longitude of the variable `beside`."""
    lat = file.require(profile.lat, "--lat") if profile.lat else file.find("lat", beside, varying=True)
    if lat is None and not profile.lon and (projected := _project(file, profile, beside)):
        return projected
    lat = lat or file.find("lat", beside)
    if lat is None and beside and (mapping := file.attribute(beside, "grid_mapping")) and not file.resolve(mapping):
        hint = '; give the whole Dataset, or open it with decode_coords="all"' * (file.container.kind == "xarray")
        raise DataError(f"has no latitude for {beside}, and lacks its grid mapping {mapping}{hint}")
    lon = file.require(profile.lon, "--lon") if profile.lon else file.find("lon", beside, varying=True)
    lon = lon or file.find("lon", beside)
    if lat is None or lon is None:
        what, option = ("latitude", "--lat") if lat is None else ("longitude", "--lon")
        whose = f" for {beside}" if beside else ""
        raise DataError(f"has no {what}{whose}; name it with {option}, from {listing(file.container.names())}")
    if beside and not file.spread(lat) and not file.spread(lon) and _is_grid(file, beside):
        raise DataError(
            f"{file.variable(beside).name} is a grid, and {lat} and {lon} are only one position; "
            "it needs a CF grid_mapping with its axes, or arrays named with --lat and --lon"
        )
    return lat, lon


def _is_grid(file: Conventions, source: str) -> bool:
    """Whether it has two dimensions besides those along which things vary at one place."""
    at_one_place = re.compile(r"(?i).*(time|depth|height|alt|lev|pres|chan|band|freq|dir).*|[tz]")
    return sum(not at_one_place.fullmatch(dimension) for dimension, _ in file.spread(source)) >= 2


def _project(file: Conventions, profile: Profile, beside: str | None) -> tuple[str, str] | None:
    """Add the positions of a projected grid to the file's variables, and give their names."""
    if not (mapping := _find_mapping(file, beside)):
        return None
    x, y = (file.find(axis, beside) for axis in ("x", "y"))
    if not x or not y:
        return None
    header = file.container.attributes
    lat, lon = projected_positions(file.variable(mapping), file.variable(x), file.variable(y), profile.packing, header)
    file.derived |= {lat.name: lat, lon.name: lon}
    return lat.name, lon.name


def _find_mapping(file: Conventions, beside: str | None) -> str | None:
    """The grid mapping that a variable names, or else the only one of the file."""
    stated = file.attribute(beside, "grid_mapping") if beside else ""
    # CF also allows a list, as in "osgb: x y wgs84: lat lon".
    names = re.findall(r"(\S+):", stated) or stated.split()
    if beside and (home := beside.rpartition("/")[0]):
        names = [f"{home}/{name}" if file.resolve(f"{home}/{name}") else name for name in names]
    found = [source for name in names if (source := file.resolve(name))]
    if not found and file.container.family == "netcdf":
        found = [
            name for name in file.names if {"grid_mapping_name", "crs_wkt"} & file.variable(name).attributes.keys()
        ]
        found = found if len(found) == 1 else []
    return min(found, key=lambda name: file.attribute(name, "grid_mapping_name") == "latitude_longitude", default=None)
