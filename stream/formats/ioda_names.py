"""The names that IODA has for our columns, for the reader and the writer alike."""

import re

TO_IODA = {
    "eastward_wind": "windEastward",
    "northward_wind": "windNorthward",
    "wind_speed": "windSpeed",
    "sea_surface_temperature": "seaSurfaceTemperature",
    "sea_surface_skin_temperature": "seaSurfaceSkinTemperature",
    "brightness_temperature": "brightnessTemperature",
    "swh_ku": "waveHeightSignificant",
    "ssha": "seaSurfaceHeightAnomaly",
    "satellite_identifier": "satelliteIdentifier",
    "satellite_zenith_angle": "sensorZenithAngle",
    "field_of_view_number": "sensorScanPosition",
    "satellite_derived_wind_computation_method": "windComputationMethod",
}
FROM_IODA = {theirs: ours for ours, theirs in TO_IODA.items()}
PRE_QC = "pre_qc"
WORST_USABLE_MARK = 3  # as in NCEP's quality marks, which many IODA files carry as PreQC


def with_channel(name: str, channel: int) -> str:
    return f"{name}_ch{channel}"


def split_channel(name: str) -> tuple[str, int | None]:
    parts = re.fullmatch(r"(.+)_ch(\d+)", name)
    return (parts[1], int(parts[2])) if parts else (name, None)
