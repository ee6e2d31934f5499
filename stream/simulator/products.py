"""Stand-ins for the products of an assimilation cycle, all measured from the same made-up weather."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import UsageError
from stream.formats.ioda_names import SPEED_OF_LIGHT, WAVENUMBER, with_channel
from stream.simulator.granule import simulate
from stream.simulator.orbit import cell_offsets
from stream.simulator.viewing import viewing_columns
from thinning.companions import ERROR, TRUTH
from thinning.observations import DIMENSION, WIND

SEA_TEMPERATURE = "sea_surface_temperature"
LEVELS_HPA = (1000, 700, 400, 100)  # few, since the wind is linear in the logarithm of pressure
_KELVINS_PER_WIND = 0.2  # the sea and the air are warmer where the wind blows from the equator
_METEOSAT_11 = 70  # JEDI's report type of a motion vector follows from its satellite
_ATMS_GHZ = (23.8, 31.4, 50.3, 51.76, 52.8, 53.596, 54.4, 54.94, 55.5, *[57.29] * 6, 88.2, 165.5, *[183.31] * 5)
_IASI_CHANNELS = range(1, 8462, 141)  # few, to keep the files small


def gain_with_height(pressure: np.ndarray) -> np.ndarray:
    """The wind at a pressure in Pa, as a multiple of the wind at 10 m."""
    return 1 + 1.2 * np.log(1e5 / pressure)


def sea_temperature(lat: np.ndarray, northward_wind: np.ndarray) -> np.ndarray:
    """In kelvins, at a latitude in degrees."""
    sine = np.sin(np.radians(lat))
    return 301 - 26 * sine**2 + _KELVINS_PER_WIND * np.tanh(5 * sine) * northward_wind


def _noise(winds: xr.Dataset, component: int = 0) -> np.ndarray:
    return winds[WIND[component]].values - winds[TRUTH.of(WIND[component])].values


def _lots(winds: xr.Dataset, digit: int) -> np.ndarray:
    """Numbers spread evenly from 0 to 1, from late digits of the position, so that they depend on the time alone."""
    return winds["lon"].values * 10.0**digit % 1


def _on_rows(values: np.ndarray, **attributes: Any) -> tuple:
    return DIMENSION, values, attributes


def _scatterometer(winds: xr.Dataset) -> xr.Dataset:
    return winds.drop_vars([f"{name}_{suffix}" for name in WIND for suffix in ("truth", "error")]).assign_attrs(
        height_m=10.0
    )


def _motion_vectors(winds: xr.Dataset) -> xr.Dataset:
    pressure = 15_000 + 80_000 * _lots(winds, 4)
    quality = np.floor(80 + 20 * _lots(winds, 6))
    aloft = {
        name: winds[name].copy(data=winds[TRUTH.of(name)].values * gain_with_height(pressure) + 3 * _noise(winds, part))
        for part, name in enumerate(WIND)
    }
    columns = {
        "pressure": _on_rows(pressure, units="Pa"),
        "priority": _on_rows(quality),
        "qiWithoutForecast": _on_rows(quality),
        "satelliteZenithAngle": _on_rows(70 * _lots(winds, 5), units="degree"),
        "satellite_identifier": _on_rows(np.full(len(quality), _METEOSAT_11)),
        # Cloud is tracked in the infrared low down, and in water vapour high up.
        "satellite_derived_wind_computation_method": _on_rows(np.where(pressure > 40_000, 1, 3)),
    }
    return xr.Dataset(aloft, attrs=winds.attrs).assign_coords(columns)


def _sounder(winds: xr.Dataset, wavenumbers: dict[int, float], cooling: float) -> xr.Dataset:
    """Channels by number, with their wavenumbers per metre. `cooling` is that of the thickest cloud, in kelvins."""
    lat, lon = winds["lat"].values, winds["lon"].values
    signal = sea_temperature(lat, 5 * winds[TRUTH.of(WIND[1])].values) - 288
    cloud = (np.sin(lat / 0.7 + np.sin(np.radians(60 * lon))) * np.sin(np.radians(64 * lon)) - 0.4).clip(0) / 0.6
    channels = {}
    for place, (channel, wavenumber) in enumerate(wavenumbers.items()):
        depth = 1 - place / len(wavenumbers)  # 1 for a channel that sees the surface, and 0 for one above all cloud
        kelvins = 215 + 62 * depth + signal * np.cos(4 * (1 - depth)) - cooling * cloud * max(2 * depth - 1, 0)
        kelvins += _noise(winds, place % 2)
        about = {"standard_name": "toa_brightness_temperature", "units": "K", WAVENUMBER: wavenumber}
        channels[with_channel("brightness_temperature", channel)] = _on_rows(kelvins, **about)
    return xr.Dataset(channels, winds.coords, winds.attrs | {"default_values": "raw"}).assign_coords(
        viewing_columns(winds)
    )


def _place_in_scan(winds: xr.Dataset, places: int) -> tuple:
    cells = len(cell_offsets(winds.attrs["grid_step_km"]))
    place = 1 + winds["source_index"].values % cells * places // cells
    return _on_rows(place, ioda_name="MetaData/sensorScanPosition")


def _microwave_sounder(winds: xr.Dataset) -> xr.Dataset:
    wavenumbers = {channel: 1e9 * ghz / SPEED_OF_LIGHT for channel, ghz in enumerate(_ATMS_GHZ, 1)}
    return _sounder(winds, wavenumbers, cooling=6).assign_coords(fieldOfViewNumber=_place_in_scan(winds, 96))


def _infrared_sounder(winds: xr.Dataset) -> xr.Dataset:
    scenes = _sounder(winds, {channel: 64_475.0 + 25 * channel for channel in _IASI_CHANNELS}, cooling=30)
    place = _place_in_scan(winds, 60)
    scenes = scenes.assign_coords(scan_position=place, fieldOfViewNumber=_on_rows(2 * place[1] - 2))
    return scenes.assign_attrs(outliers="below")


def _radiometer(winds: xr.Dataset) -> xr.Dataset:
    measured = sea_temperature(winds["lat"].values, winds[TRUTH.of(WIND[1])].values) + 0.6 * _noise(winds)
    variables = {
        SEA_TEMPERATURE: _on_rows(measured, standard_name=SEA_TEMPERATURE, units="K"),
        ERROR.of(SEA_TEMPERATURE): _on_rows(np.full(len(measured), 0.4), units="K"),
    }
    return xr.Dataset(variables, winds.coords, winds.attrs)


class _StandIn(NamedTuple):
    measure: Callable[[xr.Dataset], xr.Dataset]  # from simulated surface winds
    relative_step: float  # its grid step, as a multiple of the scatterometer's


PRODUCTS = {
    "ascat": _StandIn(_scatterometer, 1.0),
    "amv-bufr": _StandIn(_motion_vectors, 2.0),
    "atms": _StandIn(_microwave_sounder, 1.25),
    "iasi": _StandIn(_infrared_sounder, 2.0),
    "ghrsst": _StandIn(_radiometer, 0.32),
}


def simulate_product(product: str, *, grid_step: float = 25.0, **options: Any) -> xr.Dataset:
    """Synthetic observations that settings take for those of `ascat`, `amv-bufr`, `atms`, `iasi` or `ghrsst`.

    They have that product's variables and density, and the swath of `simulate`, whose arguments these are. Their
    platform is "synthetic".

    >>> list(simulate_product("ghrsst", duration="10s").data_vars)
    ['sea_surface_temperature', 'sea_surface_temperature_error']
    """
    if product not in PRODUCTS:
        raise UsageError(f"no stand-in for {product!r}; there are {', '.join(PRODUCTS)}")
    stand_in = PRODUCTS[product]
    winds = simulate(grid_step=grid_step * stand_in.relative_step, **options)
    return stand_in.measure(winds).assign_attrs(product=product, title=f"Synthetic stand-in for {product}")
