"""The kinds of system in which tsvr is judged, and the rivals that it meets in each.

A centre tunes the errors that it states, so a rival has a few tunings, and is judged by its best.
"""

from typing import NamedTuple

from benchmarks.quality.cycling.experiment import Experiment


class Case(NamedTuple):
    title: str
    experiment: Experiment
    tunings: dict[str, tuple[float, ...]]  # of each rival


_FINE = {"superobs": (0.05, 0.2), "box thinning": (1,), "largest departure": (1, 3, 8)}
# What a model cannot resolve is an error to it, so the stated errors must be larger.
_COARSE = {"superobs": (0.1, 0.4, 1.2, 2.5, 6), "box thinning": (1, 4, 12), "largest departure": (4, 12, 36)}
_ENSEMBLE = {"superobs": (0.05, 0.2), "largest departure": (3, 8)}  # these runs are the dearest
_CLOUDY = dict.fromkeys(("superobs", "median", "70th percentile", "warmest pixel"), (0.1, 0.5)) | {
    "box thinning": (1,),
    "largest departure": (3,),
}
_NO_DEPARTURES = {"superobs": (0.05, 0.2), "box thinning": (1,)}

CASES = {
    "own": Case("3D-Var, model as fine as the truth", Experiment(), _FINE),
    "coarse": Case("3D-Var, 100 km model", Experiment(model_points=32), _COARSE),
    "hybrid": Case("Hybrid, 50 km model", Experiment(64, ensemble_share=0.5, given="members"), _ENSEMBLE),
    "ensemble": Case("Ensemble filter, 50 km model", Experiment(64, ensemble_share=1.0, given="members"), _ENSEMBLE),
    "mean-only": Case("Ensemble filter, given only its mean", Experiment(64, ensemble_share=1.0), _ENSEMBLE),
    "cloudy": Case("3D-Var, 50 km model, undetected cloud", Experiment(64, observed="cloudy temperatures"), _CLOUDY),
    "dirty": Case("Fine 3D-Var, 2% of the winds bad", Experiment(observed="dirty winds"), _FINE),
    "foreign": Case("Fine 3D-Var, another model's background", Experiment(given="foreign background"), _FINE),
    "none": Case("Fine 3D-Var, no background", Experiment(given="nothing"), _NO_DEPARTURES),
}
