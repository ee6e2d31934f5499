"""What a radiative transfer model needs of a sounder: brightness temperatures, wavenumbers and the scan's geometry."""

import re
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.cf.roles import leaf
from stream.formats.ioda_names import CHANNEL, SPEED_OF_LIGHT, WAVENUMBER, spell_place, split_channel
from stream.formats.units import same_units
from stream.readers.columns.columns import Columns
from stream.settings.profile import Profile, Quantity, Scan

_PLANCK, _BOLTZMANN = 6.626_070_15e-34, 1.380_649e-23  # J s and J/K
_EARTH_RADIUS = 6_378_000.0  # m
_RADIANCE_IN_SI = {"W m-2 sr-1 m": 1.0, "W m-2 sr-1 cm": 1e-2, "mW m-2 sr-1 cm": 1e-5}
_PER_METRE = {"m-1": 1.0, "1/m": 1.0, "cm-1": 100.0, "1/cm": 100.0, "/cm": 100.0}
_PER_METRE |= {f"{prefix}Hz": hertz / SPEED_OF_LIGHT for prefix, hertz in (("", 1), ("M", 1e6), ("G", 1e9))}
_LOGARITHM = re.compile(r"(?i)log ?\(?(/m|m-1)\)?")  # as ATOVS gives it
_FIELD_OF_VIEW = "field_of_view_number"

Labels = dict[str, tuple[np.ndarray, dict[str, Any]]]


def read_wavenumber(quantity: Quantity, columns: Columns) -> float | None:
    """The wavenumber of one channel, per metre. Of a variable's values the middle one counts."""
    if not isinstance(source := quantity.wavenumber, str):
        return 100 * source if isinstance(source, float) else columns[str(quantity.source)].attributes.get(WAVENUMBER)
    if not columns.has(source) or (column := columns[source]).absent().all():
        return None
    known = column.numbers()[~column.absent()]
    middle = float(np.partition(known, len(known) // 2)[len(known) // 2])
    if _LOGARITHM.fullmatch(column.units):
        return 10**middle
    if column.units not in _PER_METRE:
        raise DataError(f"{column.name} is in {column.units or 'no units'}, and a wavenumber is in m-1, cm-1 or Hz")
    return _PER_METRE[column.units] * middle


def in_kelvins(
    quantity: Quantity, columns: Columns, rows: np.ndarray, wavenumber: float | None
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The measured radiance of a channel, and its background if it has one, as brightness temperatures."""
    for source in (quantity.error, quantity.bias):
        if isinstance(source, str) and not same_units(columns[source].units, "K"):
            raise DataError(f"{quantity.source} becomes a brightness temperature, so {source} must be in K")
    if not wavenumber and isinstance(quantity.wavenumber, str) and not columns.has(quantity.wavenumber):
        raise DataError(f"lacks {quantity.wavenumber}, without which {quantity.source} has no brightness temperature")

    def converted(source: str) -> np.ndarray:
        numbers = columns[source].numbers(rows)
        is_done = source != quantity.source and same_units(columns[source].units, "K")
        return numbers if is_done else brightness_temperature(numbers, str(quantity.radiance), wavenumber)

    return converted(str(quantity.source)), tuple(map(converted, quantity.background))


def brightness_temperature(radiance: np.ndarray, units: str, wavenumber: float | None) -> np.ndarray:
    """Planck's law turned round, in kelvins; NaN where noise has taken a faint radiance to zero or below.

    >>> brightness_temperature(np.array([0.0462895]), "W m-2 sr-1 cm", 65_000.0).round(2).tolist()
    [218.92]
    """
    if not wavenumber:
        return np.full(len(radiance), np.nan)
    brightest = 2 * _PLANCK * SPEED_OF_LIGHT**2 * wavenumber**3 / _RADIANCE_IN_SI[units]
    kelvins = np.where(radiance > 0, radiance, np.nan)
    np.divide(brightest, kelvins, out=kelvins)
    np.log1p(kelvins, out=kelvins)
    return np.divide(_PLANCK * SPEED_OF_LIGHT * wavenumber / _BOLTZMANN, kelvins, out=kelvins)


def with_sounder_labels(labels: Labels, columns: Columns, recipe: Profile, rows: np.ndarray) -> Labels:
    """Add the place in the scan, the view angle and the spread of the clear pixels, each with its name in IODA."""
    labels = dict(labels)
    if (scan := recipe.scan) and columns.has(scan.source):
        place = _place_in_scan(columns[scan.source].numbers(), scan)[rows]
        about = {"ioda_name": "MetaData/sensorViewAngle", "units": "degree"}
        labels["view_angle"] = (_view_angle(place, columns, scan, rows), about)
        if not (
            leaf(scan.source) == "fieldOfViewNumber" and _FIELD_OF_VIEW in labels and scan.first == scan.views == 1
        ):
            about = {"ioda_name": "MetaData/sensorScanPosition"}
            labels["scan_position"] = (place if np.isnan(place).any() else place.astype(np.int64), about)
            if _FIELD_OF_VIEW in labels:  # which would otherwise be written as the scan position
                labels[_FIELD_OF_VIEW][1]["ioda_name"] = "MetaData/fieldOfViewNumber"
    for name, quantity in recipe.variables.items():
        if quantity.deviation and columns.has(quantity.deviation) and (channel := split_channel(name)[1]) is not None:
            about = {"ioda_name": "ClearSkyStdDev/brightnessTemperature", "units": "K"}
            about["ioda_place"] = spell_place(((CHANNEL, channel),))
            labels[f"clear_sky_deviation_ch{channel}"] = (columns[quantity.deviation].numbers(rows), about)
    return labels


def _place_in_scan(numbers: np.ndarray, scan: Scan) -> np.ndarray:
    counts_from_next = scan.last is not None and (numbers == scan.last + 1).any()
    return (numbers - scan.first - counts_from_next) // scan.views + 1


def _view_angle(place: np.ndarray, columns: Columns, scan: Scan, rows: np.ndarray) -> np.ndarray:
    """In degrees from the nadir, and negative in the first half of the scan."""
    if scan.step:
        return (place - scan.nadir) * scan.step
    if not all(columns.has(source) for source in (scan.zenith, scan.height) if isinstance(source, str)):
        return np.full(len(rows), np.nan)
    height = scan.height if isinstance(scan.height, float) else columns[str(scan.height)].numbers(rows)
    sine = np.sin(np.radians(columns[scan.zenith].numbers(rows))) * _EARTH_RADIUS / (_EARTH_RADIUS + height)
    return np.copysign(np.degrees(np.arcsin(sine.clip(-1, 1))), place - scan.nadir)
