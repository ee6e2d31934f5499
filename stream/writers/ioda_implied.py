"""The columns that JEDI's operators and filters read, and that a product implies without stating them.

Which are needed is from NOAA's configurations (NOAA-EMC/jcb-gdas, observations/atmosphere). NCEP's report types for
motion vectors are those that GSI assigns (NOAA-EMC/GSI, src/gsi/read_satwnd.f90).
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from stream.formats.platforms import satellite_code
from stream.writers.assimilation import numbers_in, satellite_codes, words_in
from thinning.observations import DIMENSION, WIND

Columns = dict[str, np.ndarray]  # by group and name, with NaN where nothing is implied


class _ReportTypes(NamedTuple):
    """NCEP's numbers for the motion vectors of a family of satellites, by what was tracked."""

    satellites: range  # WMO codes
    infrared: float
    visible: float = np.nan
    vapour_in_cloud: float = np.nan
    vapour_in_clear_air: float = np.nan


_GOES = _ReportTypes(range(250, 300), 245, 251, 246, 247)
_REPORT_TYPES = (
    _ReportTypes(range(1, 10), 244),  # Metop
    _ReportTypes(range(50, 80), 253, 243, 254, 254),  # Meteosat
    _ReportTypes(range(100, 200), 252, 242, 250, 250),  # Himawari
    _ReportTypes(range(200, 224), 244),  # NOAA, with AVHRR
    _ReportTypes(range(224, 250), 260),  # NOAA, with VIIRS
    _GOES,
    _ReportTypes(range(700, 800), 257, np.nan, 258, 259),  # Terra and Aqua
    _ReportTypes(range(854, 855), 255),  # polar and geostationary images together
)
_GOES_SHORT_WAVE, _SHORT_WAVE_HZ = 240, 5e13
_ASCAT, _NOMINAL_SURFACE_PA = 290, 101_000
# SSEC's kinds of wind, in WMO code table 0 02 023.
_SSEC_METHODS = {"IR": 1, "SWIR": 1, "VIS": 2, "WVCT": 3, "WVCA": 5, "WV": 7}
# Degrees east, by WMO code, of the satellites that have made all their winds from one station.
_STATIONS = {173: 140.7, 174: 140.7, 270: -75.2, 271: -137.2, 272: -137.0, 273: -75.2}
_GEOSTATIONARY_RADIUS = 42_164 / 6_371  # in Earth radii


def implied_columns(dataset: xr.Dataset) -> Columns:
    """What the product and the platform of each row imply. A column that the dataset has goes before these."""
    products = words_in(dataset, "product")
    satellites = satellite_codes(dataset)
    columns: Columns = {}
    if "height_m" in dataset.attrs:
        columns["MetaData/height"] = np.full(dataset.sizes[DIMENSION], float(dataset.attrs["height_m"]))
    if "platform" in dataset.variables or _has_known_platform(dataset, satellites):
        columns["MetaData/satelliteIdentifier"] = satellites
    named = set(products.categories)
    if WIND[0] in dataset.variables and named & {"ascat", "ascat-bufr"}:
        columns |= _scatterometer(products.isin(["ascat", "ascat-bufr"]))
    elif WIND[0] in dataset.variables and named & {"amv-bufr", "amv-ssec"}:
        columns |= _motion_vectors(dataset, satellites, has_ssec="amv-ssec" in named)
    return columns


def _has_known_platform(dataset: xr.Dataset, satellites: np.ndarray) -> bool:
    """An empty file is asked too, so that it has the columns of a full one."""
    return satellite_code(str(dataset.attrs.get("platform", ""))) is not None or not np.isnan(satellites).all()


def _report_types(types: np.ndarray) -> Columns:
    return {"ObsType/windEastward": types, "ObsType/windNorthward": types}


def _scatterometer(is_ascat: np.ndarray) -> Columns:
    return _report_types(np.where(is_ascat, _ASCAT, np.nan)) | {
        "MetaData/pressure": np.full(len(is_ascat), float(_NOMINAL_SURFACE_PA)),
        "MetaData/stationElevation": np.zeros(len(is_ascat)),
    }


def _motion_vectors(dataset: xr.Dataset, satellites: np.ndarray, has_ssec: bool) -> Columns:
    methods = numbers_in(dataset, "satellite_derived_wind_computation_method")
    zenith = numbers_in(dataset, "satellite_zenith_angle")
    is_short_wave = numbers_in(dataset, "satellite_channel_centre_frequency") >= _SHORT_WAVE_HZ
    # The filter that inflates errors near the ground fails without these, though it goes by the pressure.
    columns = dict.fromkeys(("MetaData/height", "MetaData/stationElevation"), np.full(len(methods), np.nan))
    if has_ssec:
        kinds = words_in(dataset, "type")
        is_ssec = words_in(dataset, "product") == "amv-ssec"
        by_kind = np.array([_SSEC_METHODS.get(kind) for kind in kinds.categories], np.float64)
        methods = np.where(is_ssec, by_kind[kinds.codes], methods)
        is_short_wave |= kinds == "SWIR"
        zenith = np.where(is_ssec, _geostationary_zenith(dataset, satellites), zenith)
        columns["MetaData/windComputationMethod"] = methods
        columns["MetaData/qiWithoutForecast"] = np.where(is_ssec, 100 * numbers_in(dataset, "qi"), np.nan)
    types = np.full(len(methods), np.nan)
    tracked = [methods == 1, methods == 2, methods == 3, (methods >= 4) & (methods <= 7)]
    for family in _REPORT_TYPES:
        types = np.where(np.isin(satellites, family.satellites), np.select(tracked, family[1:], np.nan), types)
    types[(types == _GOES.infrared) & is_short_wave] = _GOES_SHORT_WAVE
    return columns | _report_types(types) | {"MetaData/satelliteZenithAngle": zenith}


def _geostationary_zenith(dataset: xr.Dataset, satellites: np.ndarray) -> np.ndarray:
    """In degrees, on a sphere; NaN for a satellite whose station is not known."""
    station = np.select([satellites == code for code in _STATIONS], list(_STATIONS.values()), np.nan)
    east = np.radians(numbers_in(dataset, "lon") - station)
    arc = np.arccos(np.cos(np.radians(numbers_in(dataset, "lat"))) * np.cos(east))
    return np.degrees(np.arctan2(np.sin(arc), np.cos(arc) - 1 / _GEOSTATIONARY_RADIUS))
