"""What the parameters of the scikit-learn estimators may be. A name means the same in every estimator."""

import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from kernelcore.errors import UsageError

_RULES: list[tuple[set[str], str, Callable[[Any], bool]]] = [
    (
        {"C", "bandwidth", "length", "tol"},
        "a positive number",
        lambda value: isinstance(value, Real) and 0 < float(value) < math.inf,
    ),
    (
        {"epsilon", "penalty", "tolerance"},
        "a number from 0",
        lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf,
    ),
    (
        {"max_candidates", "max_features", "max_iter", "n_features_to_select", "n_support", "rank"},
        "a whole number from 1",
        lambda value: isinstance(value, Integral) and int(value) >= 1,
    ),
    ({"leave_out"}, "a whole number from 0", lambda value: isinstance(value, Integral) and int(value) >= 0),
    ({"warm_up"}, "a whole number from 2", lambda value: isinstance(value, Integral) and int(value) >= 2),
    ({"fit_intercept", "pairs"}, "True or False", lambda value: isinstance(value, bool | np.bool_)),
]


def check_parameters(estimator: BaseEstimator) -> None:
    """Refuse a parameter that breaks its rule. One whose default is None may also be None."""
    for name, parameter in inspect.signature(type(estimator)).parameters.items():
        value = getattr(estimator, name)
        for names, wanted, allows in _RULES:
            if name in names and not (allows(value) or value is parameter.default):
                raise UsageError(f"{name} of {type(estimator).__name__} must be {wanted}, not {value!r}")
