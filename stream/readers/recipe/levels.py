"""Which variables say how high or how deep a row lies. Passing one over would average a profile into one value."""

from typing import NamedTuple

from stream.formats.cf.vertical import DEPTH_NAMES, Kind, is_vertical, is_water_pressure, vertical_kind
from stream.readers.columns.conventions import Conventions, leaf
from stream.settings.input import InputSettings
from stream.settings.profile import Profile, is_off


class Levels(NamedTuple):
    pressure: str | None
    vertical: tuple[str, ...]  # the first of these that turns out to have values is used


def find_levels(
    file: Conventions, profile: Profile, settings: InputSettings, beside: str, measured: set[str]
) -> Levels:
    """The sources of the air pressure and of any other vertical coordinate of the variable `beside`."""

    def kind(source: str) -> Kind:
        return vertical_kind(leaf(source), file.variable(source).attributes)

    pressure = _find_pressure(file, profile, settings, beside)
    pressure = None if pressure in measured else pressure
    vertical = [source for source in _find_vertical(file, profile, settings, beside) if source not in measured]
    if pressure and not profile.pressure_units and is_water_pressure(file.variable(pressure).attributes):
        vertical.append(pressure)
        pressure = None
    if not pressure and (settings.vertical or not profile.pressure):
        pressure = next((source for source in vertical if kind(source) == "pressure"), None)
    # In the air, a height or a level would only cut the layers of pressure once more.
    wanted = ("depth",) if pressure and not settings.vertical else ("depth", "height", "level")
    vertical = [source for source in dict.fromkeys(vertical) if source != pressure and kind(source) in wanted]
    if not profile.vertical:
        vertical.sort(key=lambda source: wanted.index(kind(source)))
    return Levels(pressure, tuple(vertical))


def _find_pressure(file: Conventions, profile: Profile, settings: InputSettings, beside: str) -> str | None:
    if not profile.pressure:
        return None if profile.variables else file.find("pressure", beside)
    if is_off([profile.pressure]):
        return None
    return file.require(profile.pressure, "--pressure") if settings.pressure else file.resolve(profile.pressure)


def _find_vertical(file: Conventions, profile: Profile, settings: InputSettings, beside: str) -> list[str]:
    if is_off(profile.vertical):
        return []
    if settings.vertical:
        return [file.require(name, "--vertical") for name in settings.vertical]
    if profile.vertical or file.is_own:
        return [source for name in profile.vertical or ("depth", "height") if (source := file.resolve(name))]
    # The height in a satellite's product is most often the satellite's own.
    names = filter(None, map(file.resolve, DEPTH_NAMES)) if profile.variables else file.names
    listed = file.attribute(beside, "coordinates").split()
    found = [
        name
        for name in names
        if is_vertical(leaf(name), file.variable(name).attributes) and not file.variable(name).is_text
        if file.fits(name, beside) and (file.variable(name).sizes or leaf(name) in listed)
    ]
    return [name for name in found if leaf(name) in listed] or found
