"""The thinning methods, and what each can do. A new method needs a module in `thinning.methods` and a row here."""

from typing import NamedTuple


class Method(NamedTuple):
    """One row of the table."""

    # "module:function". The function takes the points, the observations and the settings, and returns an object whose
    # `select` chooses the points. It is named, not imported, so that reading settings loads no compiler.
    prepare: str
    has_model: bool = False  # it fits a field, which `restore` evaluates; otherwise the nearest kept value stands
    averages: bool = False  # its points are means at new positions, not rows of the input
    holds_limits: bool = False  # it can hold a tolerance, a least spacing and a widest gap
    has_tube: bool = False  # the table `svr` applies to it, and an epsilon there sets the budget
    forecast_aware: bool = False  # unless told otherwise, it fits departures from a background and screens bad data


METHODS = {
    "lssvr": Method("thinning.methods.lssvr.planning:prepare", has_model=True, holds_limits=True, forecast_aware=True),
    "svr": Method("thinning.methods.svr:prepare", has_model=True, has_tube=True),
    "superob": Method("thinning.methods.baselines.averages:superob", averages=True),
    "box": Method("thinning.methods.baselines.picks:nearest_the_centre"),
    "poisson": Method("thinning.methods.baselines.picks:poisson_disc"),
    "random": Method("thinning.methods.baselines.picks:random_member"),
    "barnes": Method("thinning.methods.baselines.averages:barnes", averages=True),
}
