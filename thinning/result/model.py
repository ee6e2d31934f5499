"""The fitted field: a kernel expansion per cell, how it is evaluated, and how it is stored in a thinned dataset."""

import itertools
import json
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import add_scaled, aligned_empty, padded
from kernelcore.kernels.basic import Kernel, KernelSpec, fill_gram
from thinning.points.geometry import curve_keys
from thinning.points.points import PART, numbers
from thinning.tessellation.cells import Cells

_CHUNK = 256  # points evaluated at once


class Fits(NamedTuple):
    """Cell by cell: bias + sum of weight * k(support - seed, x - seed), clipped to a range."""

    seed: np.ndarray  # (cell, 3), km
    length: np.ndarray  # (cell,): the kernel's, in km
    bias: np.ndarray  # (cell, variable)
    range: np.ndarray  # (cell, lowest and highest, variable)
    terms: np.ndarray  # (cell,): how many of the following belong to each cell
    support: np.ndarray  # (term,): rows of the thinned dataset
    weight: np.ndarray  # (term, variable)


class Model(NamedTuple):
    kernel: Kernel
    fits: Fits
    radius: np.ndarray  # (cell,): km from the seed within which the fit applies
    time_span: np.ndarray  # (cell, 2): that of the cell's sheet, in ms since 1970
    layer_row: np.ndarray  # (cell,): a row of the thinned dataset that is in the cell's layer and categories


# name: dimensions, units, description
_LAYOUT = {
    "seed": (("cell", "axis"), "km", "Earth-centred position of the seed of each Voronoi cell"),
    "length": (("cell",), "km", "length scale of the kernel"),
    "bias": (("cell", "variable"), None, "constant term of each fit"),
    "range": (("cell", "bound", "variable"), None, "lowest and highest value around each cell"),
    "terms": (("cell",), "1", "number of terms in each fit"),
    "support": (("term",), "1", "row of the support vector of each term"),
    "weight": (("term", "variable"), None, "weight of each term"),
    "radius": (("cell",), "km", "distance from the seed within which a fit applies"),
    "time_span": (("cell", "bound"), "ms", "first and last time that a fit stands for, since 1970"),
    "layer_row": (("cell",), "1", "a row in the same layer and categories as the cell"),
}
_WHOLE_NUMBERS = ("terms", "support", "layer_row")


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


def read_model(thinned: xr.Dataset) -> tuple[Model, list[str]]:
    """The model and its variables' names, checked so that a damaged file cannot send compiled code astray."""
    if "model_weight" not in thinned.variables:
        raise DataError("this holds thinned values but no model to restore from; use a granule's file")
    try:
        about = json.loads(thinned["model_weight"].attrs["model"])
        kernel, names, fingerprint = Kernel(**about["kernel"]), list(about["variables"]), about["positions_crc32"]
        arrays = {
            name: np.array(
                thinned.variables[f"model_{name}"].transpose(*(f"model_{d}" for d in dimensions)),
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
        or not all(np.isfinite(array).all() for array in arrays.values())
    ):
        raise DataError("the thinned data's model is damaged: its parts do not fit together")
    fits = Fits(*(arrays.pop(name) for name in Fits._fields))
    return Model(kernel, fits, **arrays), names


def evaluate(
    kernel: Kernel, fits: Fits, kept: np.ndarray, places: np.ndarray, cells: Cells
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some places at a time, and the field at them. `cells` sorts the places, and `kept` are the supports' own."""
    edges, terms = {*cells.starts.searchsorted(range(0, len(cells.members), PART)), len(fits.seed)}, slice(0, 0)
    for first, last in itertools.pairwise(sorted(edges)):
        terms = slice(terms.stop, terms.stop + fits.terms[first:last].sum())
        starts = cells.starts[first : last + 1]
        some = Fits._make([*(part[first:last] for part in fits[:5]), fits.support[terms], fits.weight[terms]])
        members = cells.members[starts[0] : starts[-1]]
        yield members, evaluate_cells(kernel.spec, some, kept, places, starts - starts[0], members)


@compiled
def evaluate_cells(
    kernel: KernelSpec, fits: Fits, kept: np.ndarray, places: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> np.ndarray:
    variables, first_term = fits.bias.shape[1], 0
    field = np.empty((len(members), variables))
    for cell in range(len(fits.seed)):
        if starts[cell] == starts[cell + 1]:
            first_term += fits.terms[cell]
            continue
        terms, seed = fits.terms[cell], fits.seed[cell]
        supports = np.empty((terms, 3))
        for term in range(terms):
            for axis in range(3):
                supports[term, axis] = kept[axis, fits.support[first_term + term]] - seed[axis]
        for first in range(starts[cell], starts[cell + 1], _CHUNK):
            chunk = members[first : min(first + _CHUNK, starts[cell + 1])]
            room = aligned_empty(terms + 4, padded(len(chunk)), places)
            sites, totals, gram = room[:3], room[3], room[4:]
            for axis in range(3):
                for i in range(len(totals)):
                    sites[axis, i] = places[axis, chunk[min(i, len(chunk) - 1)]] - seed[axis]
            fill_gram((kernel[0], fits.length[cell], kernel[2], kernel[3]), supports, sites, gram)
            for q in range(variables):
                totals[:] = 0
                for term in range(terms):
                    add_scaled(totals, fits.weight[first_term + term, q], gram[term])
                bias, low, high = fits.bias[cell, q], fits.range[cell, 0, q], fits.range[cell, 1, q]
                for i in range(len(chunk)):
                    field[first + i, q] = min(max(bias + totals[i], low), high)
        first_term += terms
    return field
