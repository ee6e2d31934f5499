"""A sounder's swath under made-up cloud, with the truth about each scene."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter


class Sky(NamedTuple):
    """The instrument and the weather. Sizes are in scenes, and temperatures in kelvins."""

    cover: float = 0.15
    cloud_size: float = 2.5  # 0 for cloud that is new in every scene
    cooling: tuple = (4, 2, 0.6, 0, 0, 0)  # of each channel, by the mean cloud
    other_cooling: tuple = ()  # by a second layer of cloud, with the same cover
    is_opaque: bool = False  # thick cloud all has the same temperature
    noise: float = 0.25
    forecast_error: float = 0.2
    bias: float = 0.0
    limb: float = 0.0  # what the edge of the scan adds, which the background knows
    coast: float = 0.0  # and likewise land, in the first channel
    shape: tuple = (300, 96)
    step_degrees: float = 0.16


class Swath(NamedTuple):
    observations: xr.Dataset
    is_cloudy: np.ndarray  # (scene,)
    departures: np.ndarray  # (scene, channel)
    forecast_errors: np.ndarray  # the departures without cloud, noise and bias


def swath_under(sky, seed=0, *, background=True):
    random = np.random.default_rng(seed)

    def field(size):
        smooth = gaussian_filter(random.normal(size=sky.shape), size).ravel()
        return smooth / smooth.std()

    line, spot = np.indices(sky.shape).reshape(2, -1)
    channels = len(sky.cooling)
    expected = np.linspace(260, 210, channels) + 2 * field(30)[:, None]
    expected += sky.limb * (2 * spot[:, None] / sky.shape[1] - 1) ** 4
    expected[:, 0] += sky.coast * (field(25) > 0.5)
    # A spectrum's channels see only a few independent layers.
    layers = np.stack([field(12) for _ in range(min(channels, 6))], axis=1)
    errors = sky.forecast_error * layers[:, np.arange(channels) * layers.shape[1] // channels]
    departures = errors + sky.bias + sky.noise * random.normal(size=expected.shape)
    is_cloudy = np.zeros(len(line), bool)
    for cooling in filter(len, (sky.cooling, sky.other_cooling)) if sky.cover else ():
        cloud = field(sky.cloud_size)
        cloud = (cloud - np.quantile(cloud, 1 - sky.cover)).clip(0, 0.3 if sky.is_opaque else None)
        departures -= np.outer(cloud / cloud[cloud > 0].mean(), cooling)
        is_cloudy |= cloud > 0

    variables = {}
    for place in range(channels):
        name = f"brightness_temperature_ch{place + 1}"
        variables[name] = ("obs", expected[:, place] + departures[:, place], {"units": "K"})
        variables |= {f"{name}_background": ("obs", expected[:, place], {"units": "K"})} if background else {}
    places = {"lat": (line - sky.shape[0] / 2) * sky.step_degrees, "lon": 150 + spot * sky.step_degrees}
    places["source_index"] = np.arange(len(line))
    names = " ".join(name for name in variables if not name.endswith("background"))
    coordinates = {name: ("obs", column) for name, column in places.items()}
    return Swath(xr.Dataset(variables, coordinates, {"channel_variables": names}), is_cloudy, departures, errors)


SKIES = {
    "15% cloud": Sky(),
    "no cloud": Sky(cover=0),
    "40% cloud": Sky(cover=0.4),
    "70% opaque cloud": Sky(cover=0.7, is_opaque=True, cooling=(15, 8, 2, 0, 0, 0)),
    "large clouds": Sky(cover=0.25, cloud_size=6),
    "broken cloud": Sky(cover=0.25, cloud_size=0),
    "thin cloud": Sky(cooling=(1.2, 0.8, 0.3, 0, 0, 0)),
    "two layers": Sky(other_cooling=(0, 0, 1, 3, 2, 0)),
    "one channel": Sky(cooling=(4,)),
    "poor forecast, biased": Sky(forecast_error=0.7, bias=0.8),
    "limb and coast": Sky(limb=-10, coast=12),
    "microwave, warmed": Sky(
        cooling=(-12, -15, -4, 0, 0, 0), noise=0.5, shape=(200, 30), step_degrees=0.45, cloud_size=1.2
    ),
    "spectrum": Sky(
        cover=0.5, cooling=tuple(np.linspace(-8, 12, 300).clip(0)), noise=0.4, shape=(92, 60), step_degrees=0.25
    ),
}
