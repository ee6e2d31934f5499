"""The companions of a variable: the columns that say more about it and are not fitted, such as `sst_error`.

Reading, merging, averaging and writing go by the table `COMPANIONS`, so a new companion is a new row.
"""

from typing import NamedTuple

MEMBER = "member"  # the dimension along which an ensemble's members lie


class Companion(NamedTuple):
    """A kind of companion. It has the units of its variable, and its name is the variable's with a suffix.

    >>> ERROR.of("sst")
    'sst_error'
    """

    suffix: str  # one word, after an underscore
    meaning: str  # its long name, with {} for the variable
    is_difference: bool = False  # so a change of units scales it without shifting it: an error of 1 K is one of 1 °C
    is_forecast: bool = False  # so it is dropped when another forecast is given
    is_averaged: bool = False  # with its variable, by a method whose points are means of rows
    per_member: bool = False  # on (obs, member). Thinning reads it, and the thinned dataset does not have it.
    ioda_group: str | None = None  # None if IODA files leave it out
    cf_modifier: str | None = None  # what CF puts after the variable's standard name

    def of(self, name: str) -> str:
        """The name of this companion of the variable `name`."""
        return name + self.suffix


ERROR = Companion(
    "_error", "observation error of {}", is_difference=True, ioda_group="ObsError", cf_modifier="standard_error"
)
RAW = Companion("_raw", "measured {}", ioda_group="RawObsValue")
BACKGROUND = Companion(
    "_background", "background of {}", is_forecast=True, is_averaged=True, ioda_group="ProductBackground"
)
# Their mean is the background. A row that has fewer members than others has NaN for the rest.
MEMBERS = Companion("_members", "background of {} in each member of the ensemble", is_forecast=True, per_member=True)
TRUTH = Companion("_truth", "true {}", is_averaged=True)
MISFIT = Companion(
    "_misfit",
    "RMS misfit of the observations of {} that this point stands for",
    is_difference=True,
    ioda_group="ThinningMisfit",
)

COMPANIONS = (ERROR, RAW, BACKGROUND, MEMBERS, TRUTH, MISFIT)


def companion_names(name: str) -> list[str]:
    """The names that the companions of a variable would have."""
    return [companion.of(name) for companion in COMPANIONS]


def forecast_names(names: list[str]) -> list[str]:
    """The names of those companions of some variables that come from a forecast.

    >>> forecast_names(["sst"])
    ['sst_background', 'sst_members']
    """
    return [companion.of(name) for name in names for companion in COMPANIONS if companion.is_forecast]
