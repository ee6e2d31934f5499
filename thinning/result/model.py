"""How the fitted field is stored in a thinned dataset."""

import json
import zlib
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.kernels.basic import Kernel
from thinning.observations import LARGEST_VALUE
from thinning.points.geometry import curve_keys
from thinning.points.points import numbers
from thinning.result.field import Fits


class Model(NamedTuple):
    """The fits, and where and when each applies."""

    kernel: Kernel
    fits: Fits
    radius: np.ndarray  # (cell,): km from the seed within which the fit applies
    time_span: np.ndarray  # (cell, 2): that of the cell's sheet, in ms since 1970
    layer_row: np.ndarray  # (cell,): a row of the thinned dataset that is in the cell's layer and categories


# name: dimensions, units, description
_LAYOUT = {
    "seed": (("cell", "axis"), "km", "Earth-centred position of the seed of each Voronoi cell"),
    "length": (("cell",), "km", "length scale of the kernel"),
    "tail": (("cell",), "1", "share of the kernel that is four times as long"),
    "rotation": (("cell",), "1", "share of the kernel that is a flow with no divergence"),
    "departs": (("cell",), "1", "whether the fit is of departures from a background"),
    "bias": (("cell", "variable"), None, "constant term of each fit"),
    "range": (("cell", "bound", "variable"), None, "lowest and highest fitted value around each cell"),
    "limits": (("cell", "bound", "variable"), None, "lowest and highest observed value around each cell"),
    "terms": (("cell",), "1", "number of terms in each fit"),
    "support": (("term",), "1", "row of the support vector of each term"),
    "weight": (("term", "variable"), None, "weight of each term"),
    "radius": (("cell",), "km", "distance from the seed within which a fit applies"),
    "time_span": (("cell", "bound"), "ms", "first and last time that a fit stands for, since 1970"),
    "layer_row": (("cell",), "1", "a row in the same layer and categories as the cell"),
}
_WHOLE_NUMBERS = ("departs", "terms", "support", "layer_row")


def _fingerprint(lat: np.ndarray, lon: np.ndarray) -> int:
    return zlib.crc32(curve_keys(lat.astype(np.float64), lon.astype(np.float64)).astype("<i8").tobytes())


def model_variables(model: Model, names: list[str], lat: np.ndarray, lon: np.ndarray) -> dict[str, xr.Variable]:
    arrays, variables = model.fits._asdict() | model._asdict(), {}
    for name, (dimensions, units, description) in _LAYOUT.items():
        attributes = {"long_name": description} | ({"units": units} if units else {})
        variables[f"model_{name}"] = xr.Variable([f"model_{d}" for d in dimensions], arrays[name], attributes)
    kernel = {"name": model.kernel.name, "degree": model.kernel.degree, "offset": model.kernel.offset}
    about = {"kernel": kernel, "variables": names, "positions_crc32": _fingerprint(lat, lon)}
    variables["model_weight"].attrs["model"] = json.dumps(about)
    return variables


def read_model(thinned: xr.Dataset, departs: bool) -> tuple[Model, list[str]]:
    """The model and its variables' names, checked so that a damaged file cannot send compiled code astray.

    `departs` says whether the settings fitted departures, which is all that a file of format 1 tells.
    """
    if "model_weight" not in thinned.variables:
        raise DataError("this holds thinned values but no model to restore from; use a granule's file")
    try:
        about = json.loads(thinned["model_weight"].attrs["model"])
        kernel, names, fingerprint = Kernel(**about["kernel"]), list(about["variables"]), about["positions_crc32"]
        stored = _absent_in_format_1(thinned, departs) | dict(thinned.variables)
        arrays = {
            name: np.array(
                stored[f"model_{name}"].transpose(*(f"model_{d}" for d in dimensions)),
                np.int64 if name in _WHOLE_NUMBERS else np.float64,
                order="C",
            )
            for name, (dimensions, _, _) in _LAYOUT.items()
        }
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"the thinned data's model is damaged: {error}") from None
    if fingerprint != _fingerprint(numbers(thinned, "lat"), numbers(thinned, "lon")):
        raise DataError("rows were moved, dropped or reordered after thinning, so the model no longer fits them")
    rows = np.r_[arrays["support"], arrays["layer_row"]]
    sizes = [thinned.sizes[f"model_{d}"] for d in ("axis", "bound", "variable", "term")]
    if (
        sizes != [3, 2, len(names), arrays["terms"].sum()]
        or not ((rows >= 0) & (rows < thinned["lat"].size)).all()
        or not ((arrays["terms"] >= 0) & (arrays["terms"] <= sizes[-1]) & (arrays["length"] > 0)).all()
        or (arrays["rotation"].any() and len(names) != 2)
        or not all(np.isfinite(array).all() for array in arrays.values())
    ):
        raise DataError("the thinned data's model is damaged: its parts do not fit together")
    fits = Fits(*(arrays.pop(name) for name in Fits._fields))
    return Model(kernel, fits, **arrays), names


def _absent_in_format_1(thinned: xr.Dataset, departs: bool) -> dict:
    """The parts of the model that came later, at the values with which they change nothing."""
    if "model_limits" in thinned.variables:
        return {}
    zeros = thinned.variables["model_length"] * 0
    unbounded = xr.Variable("model_bound", [-LARGEST_VALUE, LARGEST_VALUE]) + thinned.variables["model_range"] * 0
    return {"model_tail": zeros, "model_rotation": zeros, "model_departs": zeros + departs, "model_limits": unbounded}
